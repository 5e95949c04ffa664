// The staleness check. A runtime's memory is read some milliseconds after a sample was taken, and by then
// it may have freed a method or its code and reused the address. A Sighting says when an object was seen at
// its address, and so for which samples it is valid. Times are those of samples: CLOCK_MONOTONIC.
#pragma once

#include <cstdint>

#include "base/clock.h"

namespace locus::runtime {

struct Sighting {
  uint64_t first = 0;
  uint64_t last = 0;
  uint64_t predecessor = 0;     // when something else was last seen there; 0 if nothing was
  bool amid_unloading = false;  // the runtime had recently been unloading code

  // If not, it must be read again. So each thing is read once for a whole batch of samples.
  bool checked_since(uint64_t sample_time) const { return last >= sample_time; }

  // Between `predecessor` and `first` the address was reused, at an unknown time. A sample from that
  // span is given to the new object only if it lies at the very end: the old one had long been idle.
  bool covers(uint64_t sample_time) const {
    constexpr uint64_t kOdds = 4;
    // When the recorder falls behind, whole classes can come and go unseen.
    constexpr uint64_t kLongestDelay = 12 * kMillisecond;
    if (sample_time >= first) return true;
    if (amid_unloading && first - sample_time > kLongestDelay) return false;
    if (predecessor == 0) return true;
    return sample_time > predecessor && (first - sample_time) * kOdds < sample_time - predecessor;
  }
};

}  // namespace locus::runtime
