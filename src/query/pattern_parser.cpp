// The one file that needs RE2, so that liblocus does without it.
#include <re2/re2.h>

#include <algorithm>
#include <memory>

#include "base/text.h"
#include "query/pattern.h"

namespace locus::query {

Result<Pattern> parse_pattern(const std::string& text) {
  using Kind = Pattern::Kind;
  if (text.starts_with("image=")) return Pattern{text, Kind::image};
  if (text.starts_with("language=")) return Pattern{text, Kind::language};
  if (text.starts_with("kind=")) {
    constexpr std::string_view kKinds = "native kernel managed java jit anon unknown";
    if (std::ranges::count(split(kKinds, ' '), text.substr(text.find('=') + 1)) == 0)
      return fail("'{}' names no kind of frame; the kinds are: {}", text, kKinds);
    return Pattern{text, Kind::frame_kind};
  }
  if (text.size() < 3 || !text.starts_with('/') || !text.ends_with('/')) return Pattern{text};
  const auto expression = std::make_shared<const RE2>(text.substr(1, text.size() - 2), RE2::Quiet);
  if (!expression->ok()) return fail("{} is not a regular expression: {}", text, expression->error());
  return Pattern{text, Kind::expression,
                 [expression](std::string_view name) { return RE2::PartialMatch(name, *expression); }};
}

}  // namespace locus::query
