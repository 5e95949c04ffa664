#include "query/weight.h"

#include <algorithm>
#include <array>

namespace locus::query {

uint64_t count_samples(const profile::Profile& profile) {
  uint64_t count = 0;
  for (const profile::Sample& sample : profile.samples) count += sample.count;
  return count;
}

std::string_view name_of(profile::Unit unit) {
  constexpr std::array<std::string_view, 3> kNames = {"count", "nanoseconds", "bytes"};
  return kNames[static_cast<size_t>(unit)];
}

uint64_t end_of(const profile::Profile& profile, const profile::Sample& sample) {
  if (!profile.events[sample.event].is_interval) return sample.time_ns;
  return sample.time_ns + std::min(sample.period, profile::kForever - sample.time_ns);
}

bool clip(const profile::Profile& profile, profile::Sample& sample, uint64_t from_ns, uint64_t to_ns) {
  const uint64_t end_ns = end_of(profile, sample);
  if (end_ns == sample.time_ns) return sample.time_ns >= from_ns && sample.time_ns < to_ns;
  const uint64_t new_begin = std::max(sample.time_ns, from_ns);
  const uint64_t new_end = std::min(end_ns, to_ns);
  if (new_end <= new_begin) return false;
  sample.time_ns = new_begin;
  sample.period = new_end - new_begin;
  return true;
}

std::vector<profile::Sample> split_intervals(
    const profile::Profile& profile, const std::function<uint64_t(const profile::Sample&)>& next_boundary) {
  uint64_t cuts_left = profile.samples.size() + kMostCuts;
  std::vector<profile::Sample> pieces;
  pieces.reserve(profile.samples.size());
  for (profile::Sample rest : profile.samples) {
    const uint64_t end_ns = end_of(profile, rest);
    for (; rest.time_ns < end_ns && cuts_left > 0; --cuts_left) {
      const uint64_t boundary = next_boundary(rest);
      if (boundary >= end_ns || boundary <= rest.time_ns) break;
      clip(profile, pieces.emplace_back(rest), 0, boundary);
      clip(profile, rest, boundary, profile::kForever);
      rest.count = 0;
    }
    pieces.push_back(rest);
  }
  return pieces;
}

}  // namespace locus::query
