#include "capi/mapping_index.h"

#include <algorithm>
#include <tuple>

namespace locus::capi {

void MappingIndex::add(uint64_t owner, const profile::Mapping& mapping) {
  if (mapping.length == 0) return;
  for (const auto& [image, start] :
       {std::pair(profile::kNone, mapping.start.value), {mapping.image, mapping.offset.value}}) {
    const uint64_t last = start + std::min(mapping.length - 1, UINT64_MAX - start);
    ranges_.push_back({{owner, image}, start, last, &mapping});
  }
}

MappingIndex::MappingIndex(const profile::Profile& profile)
    : profile_(profile), count_(static_cast<uint32_t>(profile.mappings.size())) {
  for (const profile::Mapping& mapping : profile.mappings) add(mapping.process, mapping);
  for (size_t set = 0; set < profile.mapping_sets.size(); ++set) {
    for (const profile::Mapping& mapping : profile.mapping_sets[set])
      add(profile.processes.size() + set, mapping);
  }
  for (profile::ProcessId process = 0; process < profile.processes.size(); ++process) {
    const uint32_t set = profile.processes[process].mapping_set;
    if (set == profile::kNone || profile.mapping_sets[set].size() >= UINT32_MAX - count_) continue;
    sharers_.emplace_back(count_, process);
    count_ += static_cast<uint32_t>(profile.mapping_sets[set].size());
  }
  std::sort(ranges_.begin(), ranges_.end(), [](const Range& a, const Range& b) {
    return std::tie(a.space, a.start) < std::tie(b.space, b.start);
  });
  for (size_t at = 1; at < ranges_.size(); ++at) {
    if (ranges_[at].space == ranges_[at - 1].space)
      ranges_[at].reach = std::max(ranges_[at].reach, ranges_[at - 1].reach);
  }
}

profile::Mapping MappingIndex::at(uint32_t index) const {
  if (index < profile_.mappings.size()) return profile_.mappings[index];
  const auto [first, process] =
      *std::prev(std::ranges::upper_bound(sharers_, std::pair(index, profile::kNone)));
  profile::Mapping mapping = profile_.mapping_sets[profile_.processes[process].mapping_set][index - first];
  mapping.process = process;
  mapping.start_ns = profile_.processes[process].start_ns;
  return mapping;
}

const profile::Mapping* MappingIndex::find(profile::ProcessId process, uint64_t time_ns,
                                           RuntimeAddress address) const {
  return find_in(process, profile::kNone, time_ns, address.value);
}

const profile::Mapping* MappingIndex::find(profile::ProcessId process, uint64_t time_ns,
                                           profile::ImageId image, FileOffset offset) const {
  return find_in(process, image, time_ns, offset.value);
}

const profile::Mapping* MappingIndex::find_in(profile::ProcessId process, profile::ImageId image,
                                              uint64_t time_ns, uint64_t point) const {
  const uint32_t set = profile_.processes[process].mapping_set;
  if (set != profile::kNone && time_ns < profile_.processes[process].start_ns) return nullptr;
  const Space space(set == profile::kNone ? process : profile_.processes.size() + set, image);
  auto at = std::partition_point(ranges_.begin(), ranges_.end(), [&](const Range& range) {
    return std::tie(range.space, range.start) <= std::tie(space, point);
  });
  const profile::Mapping* newest = nullptr;
  while (at != ranges_.begin()) {
    --at;
    if (at->space != space || at->reach < point) break;
    const profile::Mapping* mapping = at->mapping;
    if (point - at->start >= mapping->length || time_ns < mapping->start_ns) continue;
    if (mapping->end_ns != profile::kForever && time_ns >= mapping->end_ns) continue;
    if (newest == nullptr || std::tie(mapping->start_ns, mapping) > std::tie(newest->start_ns, newest))
      newest = mapping;
  }
  return newest;
}

}  // namespace locus::capi
