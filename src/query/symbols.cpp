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
  return std::string_view(":.# ").find(name[name.size() - text.size() - 1]) != std::string_view::npos;
}

bool fits(const Symbol& symbol, std::string_view text, Fit fit) {
  switch (fit) {
    case Fit::whole:
      if (symbol.name.empty()) return text.empty() || text == "[unknown]";
      if (!text.starts_with(symbol.name)) return false;
      text.remove_prefix(symbol.name.size());
      if (symbol.first_line != 0 && text == fmt::format(":{}", symbol.first_line)) return true;
      return text.empty() || (symbol.known_start && text == fmt::format("@{:#x}", symbol.known_start->value));
    case Fit::without_parameters:
      return without_parameters(symbol.name) == text;
    case Fit::without_scope:
      return matches_unscoped(symbol.name, text);
    default:
      return symbol.name.find(text) != std::string_view::npos;
  }
}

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
  for (const profile::SourceFrame& frame : profile.source_frames) {
    const uint32_t line = profile.functions[frame.function].first_line;
    if (line == 0) continue;
    uint64_t& only = first_lines.try_emplace(script_key(frame), line).first->second;
    if (only != line) only = kSeveral;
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

SymbolMatch Symbols::match(std::string_view text) const {
  for (const Fit fit : {Fit::whole, Fit::without_parameters, Fit::without_scope, Fit::part}) {
    std::vector<SymbolId> found;
    for (SymbolId id = 0; id < symbols_.size(); ++id) {
      const std::string_view image = short_image_name(home(id));
      const bool in_image = text.starts_with(image) && text.substr(image.size()).starts_with(':');
      if (fits(symbols_[id], text, fit) ||
          (in_image && fits(symbols_[id], text.substr(image.size() + 1), fit)))
        found.push_back(id);
    }
    if (!found.empty()) return {fit, std::move(found)};
  }
  return {};
}

Result<std::vector<SymbolId>> Symbols::find(std::string_view text) const {
  SymbolMatch found = match(text);
  std::set<std::pair<std::string, std::string>> candidates;
  for (const SymbolId id : found.symbols) candidates.emplace(symbols_[id].name, qualified_label(id));
  LOCUS_TRY(check_unambiguous(text, candidates));
  return std::move(found.symbols);
}

Result<void> check_unambiguous(std::string_view text,
                               const std::set<std::pair<std::string, std::string>>& candidates) {
  if (candidates.empty())
    return fail("no function in the profile matches '{}'; 'locus report --limit 0' lists them all", text);
  if (candidates.begin()->first == candidates.rbegin()->first) return {};
  constexpr size_t kListed = 10;
  std::string list;
  auto candidate = candidates.begin();
  for (size_t i = 0; i < std::min(candidates.size(), kListed); ++i, ++candidate)
    list += "\n" + printable(candidate->second);
  return fail("'{}' could be any of {} functions; give one in full:{}{}", text, candidates.size(), list,
              candidates.size() > kListed ? "\n..." : "");
}

}  // namespace locus::query
