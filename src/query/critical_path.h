// The chain of work and waits that decided when something ended.
//
// The walk goes back in time. While the thread in hand ran, that is on the path. At a wait that another
// thread ended, the path passes to that thread, as of the wake-up; any other wait is on the path itself.
#pragma once

#include "query/filter.h"

namespace locus::query {

// A thread's share of the path.
struct PathStep {
  profile::ThreadId thread = 0;  // under the last name and program that it had there
  uint64_t first_ns = 0;
  uint64_t running_ns = 0;
  uint64_t waiting_ns = 0;
  std::string_view main_reason;  // of its waits; empty if it has none
};

// Replaces the samples by the path's, in the event "wall". The filter's threads and times say where the path
// ends; by default that is the end of the command. The steps are in order of time.
Result<std::vector<PathStep>> keep_critical_path(profile::Profile& profile, const Filter& filter);

}  // namespace locus::query
