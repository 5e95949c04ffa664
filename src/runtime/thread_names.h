// Remembers the names of a script's threads. A thread is often named just after it starts, and seldom later.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <string>

#include "base/clock.h"
#include "events/events.h"

namespace locus::runtime {

class ThreadNames {
 public:
  // `read_name` gets the runtime's record of the thread, and gives "" if it finds no name.
  template <typename ReadName>
  std::string_view of(const events::Sample& sample, ReadName read_name) {
    constexpr size_t kMostThreads = 4096;
    const uint64_t thread = sample.runtime_chain ? sample.runtime_chain->head.thread : 0;
    if (known_.size() == kMostThreads) known_.clear();
    Known& known = known_[sample.tid];
    if (thread != 0 && (thread != known.thread || sample.time >= known.read_again_at)) {
      known.interval = thread != known.thread ? kMillisecond : std::min(known.interval * 4, kSecond);
      known.thread = thread;
      known.read_again_at = now_ns() + known.interval;
      // One that has ended by now has left its runtime's tables.
      if (std::string name = read_name(thread); !name.empty()) known.name = std::move(name);
    }
    return known.name;
  }

 private:
  struct Known {
    uint64_t thread = 0;
    uint64_t interval = 0;
    uint64_t read_again_at = 0;
    std::string name;
  };
  absl::flat_hash_map<int32_t, Known> known_;
};

}  // namespace locus::runtime
