#include "query/wall_window.h"

#include <algorithm>

#include "query/metric.h"

namespace locus::query {

std::optional<WallWindow> wall_span(const profile::Profile& profile) {
  WallWindow span{profile::kForever, 0};
  for (const profile::Recording& recording : profile.recordings) {
    if (recording.start_unix_ns == 0) return std::nullopt;
    const uint64_t begin = recording.start_unix_ns + recording.begin_ns;
    span = {std::min(span.begin, begin), std::max(span.end, begin + recording.counters.duration_ns)};
  }
  return span;
}

bool cut_to_window(profile::Profile& profile, const WallWindow& window) {
  keep_samples(profile, [&](profile::Sample& sample) {
    const uint64_t zero = profile.recordings[recording_of(profile, sample.thread)].start_unix_ns;
    return clip(profile, sample, std::max(window.begin, zero) - zero, std::max(window.end, zero) - zero);
  });
  bool reaches_in = !profile.samples.empty();
  for (profile::Recording& recording : profile.recordings) {
    const uint64_t begin = recording.start_unix_ns + recording.begin_ns;
    const uint64_t new_begin = std::max(begin, window.begin);
    const uint64_t new_end = std::min(begin + recording.counters.duration_ns, window.end);
    recording.begin_ns = new_begin - recording.start_unix_ns;
    recording.counters.duration_ns = new_end - std::min(new_end, new_begin);
    reaches_in = reaches_in || new_begin < new_end;
  }
  return reaches_in;
}

}  // namespace locus::query
