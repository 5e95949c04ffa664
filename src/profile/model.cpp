#include "profile/model.h"

#include <algorithm>
#include <limits>

namespace locus::profile {

std::optional<LanguageId> Profile::intern_language(std::string_view language) {
  const auto id =
      static_cast<size_t>(std::find(languages.begin(), languages.end(), language) - languages.begin());
  if (id > std::numeric_limits<LanguageId>::max()) return std::nullopt;
  if (id == languages.size()) languages.emplace_back(language);
  return static_cast<LanguageId>(id);
}

}  // namespace locus::profile
