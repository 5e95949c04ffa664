#include "query/comparison_names.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "query/function_names.h"

namespace locus::query {
namespace {

// The file names under which the profile has more than one build.
absl::flat_hash_set<std::string_view> rebuilt_images(const profile::Profile& profile) {
  absl::flat_hash_map<std::string_view, std::string> first_build;
  absl::flat_hash_set<std::string_view> rebuilt;
  for (const profile::Image& image : profile.images) {
    const std::string_view name = short_image_name(image.path);
    const std::string build = identity_of(image);
    if (first_build.try_emplace(name, build).first->second != build) rebuilt.insert(name);
  }
  return rebuilt;
}

}  // namespace

CommonNames find_common_names(const profile::Profile& profile, const Symbols& symbols) {
  const absl::flat_hash_set<std::string_view> rebuilt = rebuilt_images(profile);
  const auto name_for = [&](SymbolId id) -> std::string {
    const Symbol& symbol = symbols[id];
    if (symbol.kind == profile::FrameKind::anon) return "[anon]";
    if (symbol.name.empty()) return symbols.standalone_label(id);
    // A name that is made of an offset means nothing in another build.
    const std::string_view image = short_image_name(symbols.home(id));
    if (symbol.synthetic && rebuilt.contains(image)) return fmt::format("[{}]", image);
    return lasting_name(symbol.name, symbol.kind);
  };

  CommonNames names;
  absl::flat_hash_map<std::tuple<std::string, bool, std::string_view>, uint32_t> ids;
  for (SymbolId id = 0; id < symbols.size(); ++id) {
    const auto [entry, is_new] = ids.try_emplace(
        {name_for(id), symbols[id].kind == profile::FrameKind::kernel, short_image_name(symbols[id].file)},
        names.functions.size());
    if (is_new) names.functions.push_back({std::get<0>(entry->first), id});
    names.of_symbol.push_back(entry->second);
  }
  return names;
}

}  // namespace locus::query
