// How much a sample counts, and how much of it lies in a range of time. Every report, export, page and push
// takes both from here.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <string_view>

#include "profile/model.h"

namespace locus::query {

// A number of samples, and the sum of their periods. That stops at UINT64_MAX, so no part exceeds its whole.
struct Amount {
  uint64_t samples = 0;
  uint64_t weight = 0;

  Amount& operator+=(const Amount& other) {
    samples += other.samples;
    if (__builtin_add_overflow(weight, other.weight, &weight)) weight = UINT64_MAX;
    return *this;
  }
};

inline Amount amount_of(const profile::Sample& sample) { return {sample.count, sample.period}; }
// The same, but a sample with no period weighs 1, so that it still has a share.
inline Amount nonzero_amount_of(const profile::Sample& sample) {
  return {sample.count, std::max<uint64_t>(sample.period, sample.count)};
}
// An estimated number of things, which a damaged file may have made vast.
inline uint64_t whole_count(double estimate) {
  return static_cast<uint64_t>(std::round(std::min(estimate, 1e18)));
}
uint64_t count_samples(const profile::Profile& profile);

// `automatic` counts the samples of a clock, and sums the periods of any other event.
enum class Weighting : uint8_t { automatic, samples, period };

// "count", "nanoseconds" or "bytes", as pprof spells them.
std::string_view name_of(profile::Unit unit);

// The sample's time, or the end of its interval.
uint64_t end_of(const profile::Profile& profile, const profile::Sample& sample);
// Shortens an interval to its part from `from_ns` up to `to_ns`. False if the sample lies wholly outside.
bool clip(const profile::Profile& profile, profile::Sample& sample, uint64_t from_ns, uint64_t to_ns);

// Removes the samples for which `keeps` is false. It may change the others.
template <typename Keeps>
void keep_samples(profile::Profile& profile, Keeps keeps) {
  size_t kept = 0;
  for (profile::Sample sample : profile.samples) {
    if (keeps(sample)) profile.samples[kept++] = sample;
  }
  profile.samples.resize(kept);
}

// A small file can claim many waits of a year each. Past this many cuts, and one for each sample, intervals
// stay whole.
inline constexpr uint64_t kMostCuts = 4'000'000;

// The profile's samples, with each interval cut at the boundaries that it crosses. Only its first piece
// counts as a sample. `next_boundary` gives the first one after a sample's time, or kForever.
std::vector<profile::Sample> split_intervals(
    const profile::Profile& profile, const std::function<uint64_t(const profile::Sample&)>& next_boundary);

}  // namespace locus::query
