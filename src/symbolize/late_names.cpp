#include "symbolize/late_names.h"

#include <absl/container/flat_hash_map.h>

#include <tuple>

#include "symbolize/image_files.h"

namespace locus::symbolize {
namespace {

// Adds names to a profile's tables, reusing the strings and functions that are there.
class NameTables {
 public:
  explicit NameTables(profile::Profile& profile) : profile_(profile) {
    for (uint32_t id = 0; id < profile.strings.size(); ++id) strings_.emplace(profile.strings[id], id);
    for (uint32_t id = 0; id < profile.functions.size(); ++id)
      functions_.emplace(key_of(profile.functions[id]), id);
  }

  void assign(profile::Location& location, const profile::Names& names) {
    location.kind = names.kind;
    location.first_frame = static_cast<uint32_t>(profile_.source_frames.size());
    location.frame_count = static_cast<uint32_t>(names.frames.size());
    for (const profile::NamedFrame& frame : names.frames) {
      const bool is_outer = &frame == &names.frames.back();
      const profile::Function function{string_id(frame.function), location.image, is_outer && names.synthetic,
                                       is_outer ? names.function_start : std::nullopt, frame.first_line};
      const auto [known, is_new] = functions_.try_emplace(key_of(function), profile_.functions.size());
      if (is_new) profile_.functions.push_back(function);
      profile_.source_frames.push_back({known->second, string_id(frame.file), frame.line});
    }
  }

 private:
  using FunctionKey = std::tuple<profile::StringId, profile::ImageId, uint64_t, uint32_t>;
  static FunctionKey key_of(const profile::Function& function) {
    return {function.name, function.image, function.start ? function.start->value : UINT64_MAX,
            function.first_line};
  }

  profile::StringId string_id(const std::string& text) {
    const auto [known, is_new] = strings_.try_emplace(text, profile_.strings.size());
    if (is_new) profile_.strings.push_back(text);
    return known->second;
  }

  profile::Profile& profile_;
  absl::flat_hash_map<std::string, profile::StringId> strings_;
  absl::flat_hash_map<FunctionKey, profile::FunctionId> functions_;
};

Knowledge recorded_knowledge(const profile::Profile& profile, const profile::Location& location) {
  const auto frames = profile.frames_of(location);
  if (frames.empty()) return Knowledge::nothing;
  return knowledge_of(profile.functions[frames.back().function].synthetic, frames.back().line);
}

}  // namespace

Result<size_t> add_late_names(profile::Profile& profile, const LateSearch& search, const Warn& warn) {
  LOCUS_ASSIGN(const ImageFinder finder, ImageFinder::create(search, profile));
  std::vector<std::vector<profile::Location*>> wanting(profile.images.size());
  for (profile::Location& location : profile.locations) {
    if (location.image != profile::kNone && recorded_knowledge(profile, location) != Knowledge::line) {
      wanting[location.image].push_back(&location);
    }
  }
  NameTables tables(profile);
  size_t changed = 0;
  for (size_t id = 0; id < wanting.size(); ++id) {
    const auto found = wanting[id].empty() ? std::nullopt : finder.find(profile.images[id], warn);
    if (!found) continue;
    profile::Image& image = profile.images[id];
    image.segments = found->segments;
    image.problem.clear();
    if (image.arch.empty() && found->file->arch() != nullptr) image.arch = found->file->arch()->name;
    for (profile::Location* location : wanting[id]) {
      const profile::Names names = found->namer->name(location->offset, location->is_return_address, warn);
      if (knowledge_of(names) <= recorded_knowledge(profile, *location)) continue;
      tables.assign(*location, names);
      ++changed;
    }
  }
  return changed;
}

}  // namespace locus::symbolize
