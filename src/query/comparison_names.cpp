#include "query/comparison_names.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace locus::query {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdef";

// "f" of "f.isra.0.cold", and "f(int)" of "f(int) [clone .isra.0]".
std::string_view without_clone_suffix(std::string_view name) {
  name = name.substr(0, name.find(" [clone ."));
  for (const std::string_view mark :
       {".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm.", ".__uniq.", ".specialized.", ".cold."}) {
    const size_t at = name.find(mark);
    if (at == std::string_view::npos || name.find_first_of(kDigits, at) != at + mark.size()) continue;
    name = name.substr(0, at);
  }
  if (name.ends_with(".cold")) name.remove_suffix(5);
  // Rust's older mangling ends in a hash that changes with the compiler and its flags.
  const size_t hash = name.rfind("::h");
  const bool has_hash = hash != std::string_view::npos && name.size() - hash == 19 &&
                        name.find_first_not_of(kHexDigits, hash + 3) == std::string_view::npos;
  return has_hash ? name.substr(0, hash) : name;
}

// Removes `mark`, but for its first `kept` bytes, with the digits that follow it.
void erase_number(std::string& name, std::string_view mark, size_t kept, std::string_view digits) {
  const size_t at = name.find(mark);
  if (at == std::string::npos) return;
  const size_t end = std::min(name.find_first_not_of(digits, at + mark.size()), name.size());
  name.erase(at + kept, end - at - kept);
}

// The JVM names a generated class for its address and for the order of its making: "A$$Lambda$14/0x7f0.run".
std::string without_class_numbers(std::string name) {
  for (const std::string_view mark : {"/0x", ".0x", "+0x"}) erase_number(name, mark, 0, kHexDigits);
  erase_number(name, "$$Lambda$", 8, kDigits);
  erase_number(name, "/", 0, kDigits);
  return name;
}

// V8 writes "JS:*parse file.js:12:5": a mark for the tier of the code, and a place that any edit moves.
std::string without_tier_and_line(std::string name) {
  const size_t colon = name.find(':');
  if (colon == std::string::npos) return name;
  const std::string_view tag = std::string_view(name).substr(0, colon);
  if (tag != "JS" && tag != "LazyCompile" && tag != "Function" && tag != "Script") return name;
  name.erase(0, std::min(name.find_first_not_of("*~^+'", colon + 1), name.size()));
  // Only its place tells one anonymous function from another.
  for (int i = 0; i < 2 && !name.starts_with(' '); ++i) {
    const size_t last = name.find_last_not_of(kDigits);
    if (last != std::string::npos && name[last] == ':') name.erase(last);
  }
  return "JS:" + name;
}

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

std::string lasting_name(std::string_view name, profile::FrameKind kind) {
  if (kind == profile::FrameKind::managed) return without_class_numbers(std::string(name));
  if (kind == profile::FrameKind::jit) return without_tier_and_line(std::string(name));
  return std::string(without_clone_suffix(name));
}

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
