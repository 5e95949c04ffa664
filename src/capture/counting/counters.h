// Counts events for a command, running processes, a cgroup or CPUs.
#pragma once

#include <map>

#include "capture/counting/estimate.h"
#include "capture/perf/event_attributes.h"

namespace locus::capture {

enum class Support : uint8_t { available, not_supported, not_permitted };
inline constexpr std::array<std::string_view, 3> kSupportNames = {"available", "not_supported",
                                                                  "not_permitted"};

struct Availability {
  Support support = Support::available;
  std::string reason;  // if it is not available
  // The kernel's share is left out, for want of permission.
  bool user_only = false;
};

// Tries the event on this process or, with `whole_cpus`, on a CPU.
Availability probe_event(const host::EventSpec& event, bool whole_cpus);

struct Count {
  host::EventSpec event;
  Availability availability;
  std::optional<int> cpu;  // empty for a sum
  Estimate estimate;
};

class Counters {
 public:
  // `cpus` are those to count on, for a cgroup or the whole system. An event that is not available
  // is no error, unless that is for want of permission and leaves nothing to count.
  static Result<Counters> open(const Target& target, const std::vector<int>& cpus,
                               const std::vector<host::EventSpec>& events, const Warn& warn);

  // A launched command's counters start by themselves, at its exec.
  void start();
  void read();
  // Between the last two reads, and up to the last.
  std::vector<Count> interval(bool per_cpu) const { return counts(per_cpu, true); }
  std::vector<Count> total(bool per_cpu) const { return counts(per_cpu, false); }

 private:
  // One event on one thread or CPU.
  struct Counter {
    int cpu = -1;
    std::vector<UniqueFd> fds;  // for a thread on a hybrid CPU, one for each kind of core or for each CPU
    CounterReading previous;
    CounterReading latest;
  };
  struct Counted {
    host::EventSpec event;
    Availability availability;
    std::vector<Counter> counters;
  };

  // The first events of the groups on one thread or CPU: by group, CPU, and the PMU's type if there are
  // several.
  using Leaders = std::map<std::tuple<uint32_t, int, uint32_t>, int>;

  Result<void> add(Counted& counted, Scope scope, int cpu, Leaders& leaders);
  Result<std::vector<UniqueFd>> open_counter(const Counted& counted, Scope scope, int cpu,
                                             Leaders& leaders) const;
  Result<void> add_cpus(Scope scope, const std::vector<int>& cpus);
  Result<void> add_thread(int32_t tid);
  Result<void> add_processes(std::vector<int32_t> pids, const Warn& warn);
  std::vector<Count> counts(bool per_cpu, bool since_previous) const;

  std::vector<Counted> counted_;
  std::vector<host::CoreType> core_types_;
  bool starts_at_exec_ = false;
};

}  // namespace locus::capture
