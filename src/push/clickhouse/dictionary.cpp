#include "push/clickhouse/dictionary.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "clickhouse/row_binary.h"

namespace locus::push {
namespace {

template <typename T>
uint64_t hash_of(T value, uint64_t seed = 0) {
  std::string bytes;
  clickhouse::append(bytes, value);
  return stable_hash(bytes, seed);
}

}  // namespace

uint64_t stable_hash(std::string_view bytes, uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed);
}

Dictionary::Dictionary(const profile::Profile& profile)
    : profile_(profile), generated_image_(add_image({.kind = profile::ImageKind::anon, .path = "[anon]"})) {
  for (const profile::Image& image : profile.images) image_ids_.push_back(add_image(image));
  for (profile::LocationId id = 0; id < profile.locations.size(); ++id)
    locations_[location_ids_.emplace_back(hash_of(make_location(profile.locations[id])))] = id;
  for (const auto& [caller, location] : profile.stacks)
    node_hashes_.push_back(
        hash_of(location_ids_[location], caller == profile::kNone ? 0 : node_hashes_[caller]));
}

uint64_t Dictionary::add_image(const profile::Image& image) {
  clickhouse::ImageRow row{0,
                           0,
                           static_cast<uint8_t>(image.kind),
                           image.path,
                           image.build_id,
                           image.content_id,
                           image.arch,
                           image.problem};
  for (const Segment& each : image.segments)
    row.segments.insert(row.segments.end(),
                        {each.offset.value, each.vma.value, each.file_size, each.memory_size, each.flags});
  row.id = hash_of(row);
  return images_.try_emplace(row.id, row).first->first;
}

clickhouse::LocationRow Dictionary::make_location(const profile::Location& location) const {
  clickhouse::LocationRow row{.kind = static_cast<uint8_t>(location.kind),
                              .is_dispatch = location.is_dispatch,
                              .language = profile_.languages[location.language]};
  // Named generated code lies elsewhere in each process, which would make each of its stacks a new one.
  const bool goes_by_name = location.frame_count > 0 && (location.kind == profile::FrameKind::managed ||
                                                         location.kind == profile::FrameKind::jit);
  if (location.image != profile::kNone)
    row.image = goes_by_name ? generated_image_ : image_ids_[location.image];
  if (!goes_by_name) {
    row.file_offset = location.offset.value;
    row.is_return_address = location.is_return_address ? 1 : 0;
  }
  for (const profile::SourceFrame& frame : profile_.frames_of(location)) {
    const profile::Function& function = profile_.functions[frame.function];
    row.functions.push_back(profile_.strings[function.name]);
    row.files.push_back(profile_.strings[frame.file]);
    row.lines.push_back(frame.line);
    row.first_lines.push_back(function.first_line);
    row.executions.push_back(static_cast<uint8_t>(frame.execution));
    row.is_synthetic = function.synthetic ? 1 : 0;
    row.function_start = function.start && !goes_by_name ? function.start->value + 1 : 0;
  }
  return row;
}

uint64_t Dictionary::stack_id(const profile::Sample& sample) {
  const auto how =
      static_cast<uint16_t>(static_cast<unsigned>(sample.end) << 8U | static_cast<unsigned>(sample.cut));
  return stacks_
      .try_emplace(hash_of(how, sample.stack == profile::kNone ? 0 : node_hashes_[sample.stack]), sample)
      .first->first;
}

clickhouse::StackRow Dictionary::stack(uint64_t id) const {
  const profile::Sample& sample = stacks_.at(id);
  clickhouse::StackRow row{0, id, static_cast<uint8_t>(sample.end), static_cast<uint8_t>(sample.cut)};
  for (profile::StackId at = sample.stack; at != profile::kNone; at = profile_.stacks[at].caller)
    row.locations.push_back(location_ids_[profile_.stacks[at].location]);
  std::ranges::reverse(row.locations);
  return row;
}

clickhouse::LocationRow Dictionary::location(uint64_t id) const {
  clickhouse::LocationRow row = make_location(profile_.locations[locations_.at(id)]);
  row.id = id;
  return row;
}

}  // namespace locus::push
