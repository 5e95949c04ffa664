// Wall time: running and waiting as one event.
#pragma once

#include <map>

#include "profile/model.h"

namespace locus::query {

inline constexpr std::string_view kWallEvent = "wall";

struct IdleThreads {
  uint64_t count = 0;
  uint64_t time_ns = 0;

  IdleThreads& operator+=(const IdleThreads& other) {
    count += other.count;
    time_ns += other.time_ns;
    return *this;
  }
};

// Adds the event, with a copy of each wait and of each sample of the first clock, which becomes the interval
// before it. A profile with no waits gets none. Idle threads stay if all of `pids`, or of the profile, are
// idle.
IdleThreads add_wall_event(profile::Profile& profile, bool keeps_idle, const std::vector<int64_t>& pids = {});

// By thread.
std::vector<bool> find_idle_threads(const profile::Profile& profile);

// The time of each reason, and of "running".
struct WallShares {
  std::map<std::string_view, uint64_t> times;
  IdleThreads idle;
};

// Empty if there are no waits.
std::optional<WallShares> find_wall_shares(const profile::Profile& profile, bool keeps_idle);

}  // namespace locus::query
