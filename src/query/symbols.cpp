#include "query/symbols.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "profile/format.h"
#include "query/dispatch.h"

namespace locus::query {
namespace {

using profile::FrameKind;
using profile::kNone;

bool is_generated(FrameKind kind) { return kind == FrameKind::managed || kind == FrameKind::jit; }

}  // namespace

std::string_view name_of(FrameKind kind, std::string_view language) {
  constexpr std::array<std::string_view, 6> kNames = {"native", "kernel", "managed",
                                                      "jit",    "anon",   "unknown"};
  if (kind == FrameKind::managed && language == profile::kFirstLanguage) return profile::kFirstLanguage;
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
  for (const std::string& language : profile.languages)
    language_homes_.push_back(fmt::format("[{}]", language.empty() ? "managed" : language));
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

  absl::flat_hash_map<std::tuple<std::string_view, profile::ImageId, FrameKind, uint64_t, profile::LanguageId,
                                 std::string_view, uint32_t>,
                      SymbolId>
      known;
  known[{"", kNone, FrameKind::unknown, kSeveral, 0, "", 0}] = kNowhere;
  const auto intern = [&](const Symbol& symbol) {
    const auto [entry, is_new] = known.try_emplace(
        {symbol.name, symbol.image, symbol.kind, symbol.start ? symbol.start->value : kSeveral,
         symbol.language, symbol.file, symbol.first_line},
        symbols_.size());
    if (is_new) symbols_.push_back(symbol);
    return entry->second;
  };
  const auto symbol_of = [&](const profile::Function& function, const profile::Location& location) {
    const FrameKind kind = location.kind;
    const std::string_view name = profile.strings[function.name];
    if (is_generated(kind)) return Symbol{.name = name, .kind = kind, .language = location.language};
    const profile::ImageId image = canonical(function.image);
    const bool has_namesake = function.start && starts.at({image, name}) == kSeveral;
    return Symbol{name, image,         kind, function.synthetic, has_namesake ? function.start : std::nullopt,
                  0,    function.start};
  };

  // For each name in a script: its one first line, or kSeveral.
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, uint64_t> first_lines;
  const auto script_key = [&](const profile::SourceFrame& frame) {
    return std::pair<std::string_view, std::string_view>(
        profile.strings[profile.functions[frame.function].name], profile.strings[frame.file]);
  };
  for (const profile::Location& location : profile.locations) {
    if (!is_script_frame(profile, location)) continue;
    for (const profile::SourceFrame& frame : profile.frames_of(location)) {
      const uint32_t line = profile.functions[frame.function].first_line;
      if (line == 0) continue;
      uint64_t& only = first_lines.try_emplace(script_key(frame), line).first->second;
      if (only != line) only = kSeveral;
    }
  }
  const auto script_symbol = [&](const profile::SourceFrame& frame, const profile::Location& location) {
    const auto key = script_key(frame);
    const uint32_t line = profile.functions[frame.function].first_line;
    return Symbol{.name = key.first,
                  .kind = location.kind,
                  .language = location.language,
                  .file = key.second,
                  .first_line = line != 0 && first_lines.at(key) == kSeveral ? line : 0};
  };

  std::vector<SymbolId> of_function(profile.functions.size(), kNone);
  for (const profile::Location& location : profile.locations) {
    first_.push_back(ids_.size());
    if (location.frame_count == 0)
      ids_.push_back(
          intern({.image = canonical(location.image), .kind = location.kind, .language = location.language}));
    for (const profile::SourceFrame& frame : profile.frames_of(location)) {
      if (is_script_frame(profile, location)) {
        ids_.push_back(intern(script_symbol(frame, location)));
        continue;
      }
      SymbolId& id = of_function[frame.function];
      if (id == kNone || symbols_[id].kind != location.kind || symbols_[id].language != location.language) {
        id = intern(symbol_of(profile.functions[frame.function], location));
      }
      ids_.push_back(id);
    }
  }
  first_.push_back(ids_.size());
}

std::string Symbols::label(SymbolId id) const {
  const Symbol& symbol = symbols_[id];
  if (symbol.name.empty()) return "[unknown]";
  if (symbol.first_line != 0) return fmt::format("{}:{}", symbol.name, symbol.first_line);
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
  if (!symbol.file.empty()) return symbol.file;
  if (symbol.kind == FrameKind::managed) return language_homes_[symbol.language];
  return symbol.kind == FrameKind::jit ? "[jit]" : "[unknown]";
}

std::string Symbols::qualified_label(SymbolId id) const {
  return fmt::format("{}:{}", short_image_name(home(id)), label(id));
}

std::string_view Symbols::kind_name(SymbolId id) const {
  return name_of(symbols_[id].kind, profile_.languages[symbols_[id].language]);
}

}  // namespace locus::query
