#include "query/symbols.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace locus::query {
namespace {

using profile::FrameKind;
using profile::kNone;

bool is_generated(FrameKind kind) { return kind == FrameKind::managed || kind == FrameKind::jit; }

// "ns::f" of "ns::f(int) const".
std::string_view without_parameters(std::string_view name) {
  int depth = 0;
  for (size_t at = name.rfind(')') + 1; at-- > 0;) {
    if (name[at] == ')') ++depth;
    if (name[at] == '(' && --depth == 0) return name.substr(0, at);
  }
  return name;
}

bool matches_unscoped(std::string_view name, std::string_view text) {
  name = without_parameters(name);
  if (!name.ends_with(text) || name.size() == text.size()) return false;
  return std::string_view(":. ").find(name[name.size() - text.size() - 1]) != std::string_view::npos;
}

}  // namespace

std::string_view name_of(FrameKind kind) {
  constexpr std::array<std::string_view, 6> kNames = {"native", "kernel", "java", "jit", "anon", "unknown"};
  return kNames[static_cast<size_t>(kind)];
}

std::string identity_of(const profile::Image& image) {
  if (image.kind == profile::ImageKind::anon) return "";
  // A kernel's offsets do not count from where those of its file do, so the kind is part of it.
  const auto kind = static_cast<int>(image.kind);
  if (!image.build_id.empty()) return fmt::format("{} build {}", kind, image.build_id);
  if (!image.content_id.empty()) return fmt::format("{} content {}", kind, image.content_id);
  return fmt::format("{} {} path {}", kind, image.arch, image.path);
}

std::string_view short_image_name(std::string_view path) {
  return path.starts_with('[') ? path : base_name(path);
}

Symbols::Symbols(const profile::Profile& profile) : profile_(profile), symbols_(1) {
  absl::flat_hash_map<std::pair<std::string, std::string_view>, profile::ImageId> images;
  for (const profile::Image& image : profile.images) {
    const auto id = static_cast<profile::ImageId>(canonical_.size());
    const std::string identity = identity_of(image);
    canonical_.push_back(identity.empty() ? id
                                          : images.try_emplace({identity, image.path}, id).first->second);
  }

  // For each name in an image: its one start, or kSeveral.
  constexpr uint64_t kSeveral = UINT64_MAX;
  absl::flat_hash_map<std::pair<profile::ImageId, std::string_view>, uint64_t> starts;
  for (const profile::Function& function : profile.functions) {
    if (!function.start) continue;
    const auto entry =
        starts.try_emplace({canonical(function.image), profile.strings[function.name]}, function.start->value)
            .first;
    if (entry->second != function.start->value) entry->second = kSeveral;
  }

  absl::flat_hash_map<std::tuple<std::string_view, profile::ImageId, FrameKind, uint64_t>, SymbolId> known;
  known[{"", kNone, FrameKind::unknown, kSeveral}] = kNowhere;
  const auto intern = [&](const Symbol& symbol) {
    const auto [entry, is_new] = known.try_emplace(
        {symbol.name, symbol.image, symbol.kind, symbol.start ? symbol.start->value : kSeveral},
        symbols_.size());
    if (is_new) symbols_.push_back(symbol);
    return entry->second;
  };
  const auto symbol_of = [&](const profile::Function& function, FrameKind kind) {
    const std::string_view name = profile.strings[function.name];
    if (is_generated(kind)) return Symbol{name, kNone, kind};
    const profile::ImageId image = canonical(function.image);
    const bool has_namesake = function.start && starts.at({image, name}) == kSeveral;
    return Symbol{name, image, kind, function.synthetic, has_namesake ? function.start : std::nullopt};
  };

  std::vector<SymbolId> of_function(profile.functions.size(), kNone);
  for (const profile::Location& location : profile.locations) {
    first_.push_back(ids_.size());
    if (location.frame_count == 0) ids_.push_back(intern({"", canonical(location.image), location.kind}));
    for (const profile::SourceFrame& frame : profile.frames_of(location)) {
      SymbolId& id = of_function[frame.function];
      if (id == kNone || symbols_[id].kind != location.kind) {
        id = intern(symbol_of(profile.functions[frame.function], location.kind));
      }
      ids_.push_back(id);
    }
  }
  first_.push_back(ids_.size());
}

std::string Symbols::label(SymbolId id) const {
  const Symbol& symbol = symbols_[id];
  if (symbol.name.empty()) return "[unknown]";
  return symbol.start ? fmt::format("{}@{:#x}", symbol.name, symbol.start->value) : std::string(symbol.name);
}

std::string Symbols::standalone_label(SymbolId id) const {
  if (!symbols_[id].name.empty()) return std::string(symbols_[id].name);
  const std::string_view image = short_image_name(home(id));
  return image.starts_with('[') ? std::string(image) : fmt::format("[{}]", image);
}

std::string_view Symbols::home(SymbolId id) const {
  const Symbol& symbol = symbols_[id];
  if (symbol.image != kNone) return profile_.images[symbol.image].path;
  if (symbol.kind == FrameKind::managed) return "[java]";
  return symbol.kind == FrameKind::jit ? "[jit]" : "[unknown]";
}

Result<std::vector<SymbolId>> Symbols::find(std::string_view text) const {
  const auto qualified = [this](SymbolId id) {
    return fmt::format("{}:{}", short_image_name(home(id)), label(id));
  };
  const std::array<std::function<bool(SymbolId, std::string_view)>, 4> matchers = {
      [this](SymbolId id, std::string_view name) { return symbols_[id].name == name || label(id) == name; },
      [this](SymbolId id, std::string_view name) { return without_parameters(symbols_[id].name) == name; },
      [this](SymbolId id, std::string_view name) { return matches_unscoped(symbols_[id].name, name); },
      [this](SymbolId id, std::string_view name) {
        return symbols_[id].name.find(name) != std::string_view::npos;
      },
  };
  for (const auto& matches : matchers) {
    std::vector<SymbolId> found;
    for (SymbolId id = 0; id < symbols_.size(); ++id) {
      const std::string_view image = short_image_name(home(id));
      const bool in_image = text.starts_with(image) && text.substr(image.size()).starts_with(':');
      if (matches(id, text) || (in_image && matches(id, text.substr(image.size() + 1)))) found.push_back(id);
    }
    if (found.empty()) continue;
    const auto is_first = [&](SymbolId id) { return symbols_[id].name == symbols_[found[0]].name; };
    if (std::all_of(found.begin(), found.end(), is_first)) return found;
    constexpr size_t kListed = 10;
    std::string list;
    for (size_t i = 0; i < std::min(found.size(), kListed); ++i)
      list += "\n" + printable(qualified(found[i]));
    return fail("'{}' could be any of {} functions; give one in full:{}{}", text, found.size(), list,
                found.size() > kListed ? "\n..." : "");
  }
  return fail("no function in the profile matches '{}'; 'locus report --limit 0' lists them all", text);
}

}  // namespace locus::query
