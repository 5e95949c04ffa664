// Plain facts about this machine and our place in it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace locus::host {

struct Machine {
  std::string name;
  std::string kernel_release;
  std::string kernel_arch;  // as `uname -m` prints it for a 64-bit program
};

Machine this_machine();

// "0-3,8" as numbers.
std::vector<int> parse_cpu_list(std::string_view text);
std::vector<int> online_cpus();
// Since boot, in nanoseconds.
std::map<int, uint64_t> busy_time_by_cpu();

// A number in /proc/sys, by a name such as "kernel/perf_event_paranoid".
std::optional<int64_t> read_sysctl(std::string_view name);

bool in_child_pid_namespace();
// False in a PID namespace that still has its parent's /proc, where our PIDs name strangers.
bool proc_is_ours();

// Raises the limit on open files as far as we may. Fails if that is too few to work with: a file that cannot
// be opened later would pass for one that is gone.
Result<void> raise_descriptor_limit(size_t for_events);

}  // namespace locus::host
