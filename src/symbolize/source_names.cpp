#include "symbolize/source_names.h"

#include <elf.h>

#include <algorithm>

#include "symbolize/demangle.h"

namespace locus::symbolize {
namespace {

constexpr std::string_view kGlibcInternal = "__GI_";
constexpr std::string_view kAdaMain = "_ada_";

std::string_view outermost_ada_unit(std::string_view symbol) {
  if (symbol.starts_with(kAdaMain)) symbol.remove_prefix(kAdaMain.size());
  return symbol.substr(0, std::min(symbol.find("__"), symbol.find_first_of("-.")));
}

bool is_compiler_clone(std::string_view symbol) {
  const std::array<std::string_view, 5> marks = {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv."};
  return std::any_of(marks.begin(), marks.end(),
                     [&](std::string_view mark) { return symbol.find(mark) != symbol.npos; });
}

bool is_mangled(const Alias& alias) { return demangle(alias.name) != alias.name; }

// Nothing marks a second name that the programmer gave. C libraries make theirs weak, reserved or versioned.
bool is_deliberate(const Alias& alias) {
  if (alias.type != STT_FUNC || alias.name.find('@') != std::string_view::npos) return true;
  return (alias.binding == STB_WEAK || alias.name.starts_with('_')) && !is_mangled(alias);
}

}  // namespace

const SourceNames::Survey& SourceNames::survey() {
  if (survey_) return *survey_;
  Survey& found = survey_.emplace(Survey{});
  symbols_.for_each_symbol([&](const elf::Symbol& symbol, std::string_view name) {
    found.has_gnat |= name.starts_with("__gnat_");
    found.has_gccgo |= name.starts_with("__go_");
    if (name.starts_with(kGlibcInternal) && symbol.type == STT_FUNC) found.glibc_internals[name] = symbol.vma;
    // GNAT gives each unit a flag for its elaboration.
    if (name.ends_with("_E")) found.ada_units.insert(outermost_ada_unit(name.substr(0, name.size() - 2)));
    if (name.starts_with(kAdaMain) || name.ends_with(".adb"))
      found.ada_units.insert(outermost_ada_unit(name));
  });
  return found;
}

std::string SourceNames::decode(std::string_view symbol) {
  if (symbol.starts_with(kGlibcInternal)) {
    const auto known = survey().glibc_internals.find(symbol);
    const auto best =
        known != survey().glibc_internals.end() ? symbols_.covering(known->second) : std::nullopt;
    if (best) symbol = best->name;
    return std::string(symbol.substr(symbol.starts_with(kGlibcInternal) ? kGlibcInternal.size() : 0));
  }
  std::string name = demangle(symbol);
  if (name != symbol) return name;
  const bool may_be_ada = symbol.starts_with(kAdaMain) || symbol.find("__", 1) != std::string_view::npos;
  if (may_be_ada && survey().has_gnat && survey().ada_units.contains(outermost_ada_unit(symbol)))
    return demangle_ada(symbol);
  const bool may_be_go = symbol.find('.') != std::string_view::npos && !is_compiler_clone(symbol);
  return may_be_go && survey().has_gccgo ? demangle_gccgo(symbol) : name;
}

std::string SourceNames::of(std::string_view symbol) {
  constexpr size_t kMaxKept = 14'000;
  if (last_ != nullptr && last_->first == symbol) return last_->second;
  if (decoded_.size() == kMaxKept) decoded_.clear();
  const auto [entry, is_new] = decoded_.try_emplace(absl::string_view(symbol.data(), symbol.size()));
  if (is_new) entry->second = decode(symbol);
  last_ = &*entry;
  return entry->second;
}

std::optional<std::string> SourceNames::of_folded(Vma vma) {
  constexpr size_t kMostShown = 4;
  const std::vector<Alias> aliases = symbols_.aliases_covering(vma);
  const auto is_other = [&](const Alias& alias) { return alias.name != aliases[0].name; };
  if (std::none_of(aliases.begin(), aliases.end(), is_other)) return std::nullopt;
  // One deliberate alias shows that the other C names are deliberate too, as cfree is beside __libc_free.
  const bool has_c_aliases = std::any_of(aliases.begin(), aliases.end(), is_deliberate);
  std::vector<std::string> names;
  for (const Alias& alias : aliases) {
    if (is_deliberate(alias) || (has_c_aliases && !is_mangled(alias))) continue;
    const bool has_suffix = !alias.name.starts_with("caml");
    names.push_back(of(alias.name.substr(0, has_suffix ? alias.name.find('.') : std::string_view::npos)));
  }
  std::sort(names.begin(), names.end());
  // As "open" and "open64" are, or "preadv2" and "preadv64v2".
  // This also drops a constructor's several symbols.
  const auto is_variant = [](const std::string& first, const std::string& next) {
    const size_t width = next.rfind("64");
    if (width == std::string::npos || first.size() + 2 > next.size()) return next == first;
    return first.starts_with(next.substr(0, width)) && first.ends_with(next.substr(width + 2));
  };
  names.erase(std::unique(names.begin(), names.end(), is_variant), names.end());
  if (names.size() < 2) return std::nullopt;
  std::string text = names[0];
  for (size_t index = 1; index < std::min(names.size(), kMostShown); ++index) text += " | " + names[index];
  return text + (names.size() > kMostShown ? " | ... [folded]" : " [folded]");
}

}  // namespace locus::symbolize
