#include "host/machine.h"

#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <numeric>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

namespace locus::host {

Machine this_machine() {
  // Under the 32-bit personality, uname() names the 32-bit architecture.
  const auto persona = static_cast<unsigned>(personality(0xffffffff));
  const bool disguised = (persona & PER_MASK) == PER_LINUX32;
  if (disguised) personality(persona & ~unsigned{PER_MASK});
  utsname names{};
  uname(&names);
  if (disguised) personality(persona);
  return {names.nodename, names.release, names.machine};
}

std::vector<int> parse_cpu_list(std::string_view text) {
  std::vector<int> cpus;
  for (const std::string_view range : split(trim(text), ',')) {
    const size_t dash = range.find('-');
    const auto first = parse_number<uint16_t>(range.substr(0, dash));
    const auto last = parse_number<uint16_t>(range.substr(dash + 1));
    if (!first || !last) continue;
    for (int cpu = *first; cpu <= *last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<int> online_cpus() {
  std::vector<int> cpus = parse_cpu_list(read_file("/sys/devices/system/cpu/online").value_or(""));
  if (cpus.empty()) {  // no /sys
    cpus.resize(static_cast<size_t>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN))));
    std::iota(cpus.begin(), cpus.end(), 0);
  }
  return cpus;
}

std::map<int, uint64_t> busy_time_by_cpu() {
  enum { kIdle = 3, kWaitingForDisk = 4, kStolen = 7 };  // the columns of a line, after its name
  std::map<int, uint64_t> busy;
  const std::string text = read_file("/proc/stat").value_or("");
  for (std::string_view line : split(text, '\n')) {
    const std::string_view name = take_word(line);
    const auto cpu = name.starts_with("cpu") ? parse_number<int>(name.substr(3)) : std::nullopt;
    for (int column = 0; cpu && column < kStolen; ++column) {
      const uint64_t ticks = parse_number(take_word(line)).value_or(0);
      if (column != kIdle && column != kWaitingForDisk) busy[*cpu] += ticks_to_ns(ticks);
    }
  }
  return busy;
}

std::optional<int64_t> read_sysctl(std::string_view name) {
  return parse_number<int64_t>(trim(read_file(fmt::format("/proc/sys/{}", name)).value_or("")));
}

bool in_child_pid_namespace() {
  constexpr ino_t kInitialNamespace = 0xEFFFFFFC;  // the kernel's PROC_PID_INIT_INO
  struct stat status {};
  return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != kInitialNamespace;
}

bool proc_is_ours() { return read_link("/proc/self").value_or("") == std::to_string(getpid()); }

Result<void> raise_descriptor_limit(size_t for_events) {
  constexpr size_t kForFiles = 32;
  const auto most = static_cast<rlim_t>(read_sysctl("fs/nr_open").value_or(1 << 20));
  rlimit limit{most, most};
  if (setrlimit(RLIMIT_NOFILE, &limit) == 0 || getrlimit(RLIMIT_NOFILE, &limit) != 0) return {};
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max >= kForFiles + for_events) return {};
  return Failure(Error{fmt::format("too many open files: RLIMIT_NOFILE allows {}, and this needs {}\n"
                                   "Raise the hard limit with 'ulimit -n'",
                                   limit.rlim_max, kForFiles + for_events),
                       EMFILE});
}

}  // namespace locus::host
