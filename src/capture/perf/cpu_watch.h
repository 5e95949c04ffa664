// Notices CPUs that come online. When a CPU goes offline, as all but one do when the machine sleeps, the
// kernel turns off the events that cover the whole of it, tells nobody, and never turns them on again.
#pragma once

#include <map>
#include <vector>

#include "base/file.h"

namespace locus::capture {

class CpuWatch {
 public:
  struct Arrival {
    int cpu = 0;
    uint64_t missed_ns = 0;  // for which it has been busy without events, by the kernel's ticks
  };

  CpuWatch(const std::vector<int>& cpus, bool has_whole_cpu_events, uint64_t interval_ns);

  // The CPUs that need their events opened. It looks only once an interval, unless `at_once`.
  std::vector<Arrival> find_arrivals(bool at_once);

 private:
  struct Watched {
    UniqueFd sentinel;  // an event that does nothing, and is turned off with the others
    uint64_t enabled_ns = 0;
    uint64_t busy_ns = 0;
    bool is_in_transit = false;  // listed as online, but on its way up or down
  };

  Watched watch(int cpu, uint64_t busy_ns) const;

  bool has_whole_cpu_events_;
  uint64_t interval_ns_;
  std::map<int, Watched> watched_;
  uint64_t last_look_;
  uint64_t next_look_;
};

}  // namespace locus::capture
