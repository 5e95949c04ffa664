#include "capture/counting/counters.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "host/machine.h"
#include "host/permissions.h"
#include "process/cgroups.h"
#include "process/existing.h"

namespace locus::capture {
namespace {

perf_event_attr counting_attributes(const host::EventSpec& event, bool kernel_allowed) {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  host::select_event(event, kernel_allowed, attr);
  attr.disabled = 1;
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  return attr;
}

bool is_refusal(int code) { return code == EACCES || code == EPERM || code == ENOSYS; }

bool is_listed(const std::vector<int>& numbers, int number) {
  return std::find(numbers.begin(), numbers.end(), number) != numbers.end();
}

Availability unsupported(const host::EventSpec& event, const Error& error) {
  if (error.code == ENOENT && (event.is_generic_hardware() || event.type == PERF_TYPE_RAW))
    return {Support::not_supported,
            "this machine has no such hardware counter; virtual machines often have none"};
  return {Support::not_supported, error.message};
}

}  // namespace

Availability probe_event(const host::EventSpec& event, bool whole_cpus) {
  if (event.uncore && !whole_cpus)
    return {Support::not_supported, "its PMU cannot tell tasks apart; count it with -a"};
  const int cpu = !whole_cpus ? -1 : event.cpus.empty() ? host::online_cpus().front() : event.cpus.front();
  const auto attempt = [&](bool kernel_allowed) {
    return open_event(counting_attributes(event, kernel_allowed), {.tid = whole_cpus ? -1 : 0}, cpu);
  };
  const auto denied = [&](host::PerfAccess wanted, int code) {
    return Availability{Support::not_permitted,
                        host::explain_denial(host::Permissions::current(),
                                             whole_cpus ? host::PerfAccess::whole_cpus : wanted, code)};
  };
  const auto whole = attempt(true);
  if (whole) return {};
  if (!is_refusal(whole.error().code)) return unsupported(event, whole.error());
  if (event.kernel || event.is_only_in_kernel())
    return denied(host::PerfAccess::kernel_code, whole.error().code);

  const auto user = attempt(false);
  if (user) return {.user_only = true};
  if (is_refusal(user.error().code)) return denied(host::PerfAccess::own_user_code, user.error().code);
  if (user.error().code == ENOENT) return unsupported(event, user.error());
  // Its PMU cannot leave the kernel out.
  return denied(host::PerfAccess::kernel_code, whole.error().code);
}

Result<Counters> Counters::open(const Target& target, const std::vector<int>& cpus,
                                const std::vector<host::EventSpec>& events, const Warn& warn) {
  LOCUS_TRY(host::raise_descriptor_limit(0));
  Counters counters;
  counters.core_types_ = host::hybrid_core_types();
  counters.starts_at_exec_ = target.command != nullptr;
  for (const host::EventSpec& event : events)
    counters.counted_.push_back({event, probe_event(event, target.all || !target.cgroup.empty())});
  const auto first_with = [&](Support support) {
    return std::find_if(counters.counted_.begin(), counters.counted_.end(),
                        [&](const Counted& each) { return each.availability.support == support; });
  };
  const auto denied = first_with(Support::not_permitted);
  if (denied != counters.counted_.end() && first_with(Support::available) == counters.counted_.end())
    return fail("cannot count {}: {}", denied->event.name, denied->availability.reason);

  if (target.command != nullptr) {
    LOCUS_TRY(counters.add_thread(target.command->pid()));
  } else if (!target.pids.empty()) {
    LOCUS_TRY(counters.add_processes(target.pids, warn));
  } else if (target.all) {
    LOCUS_TRY(counters.add_cpus({}, cpus));
  } else {
    LOCUS_ASSIGN(const UniqueFd cgroup, process::open_cgroup(target.cgroup));
    LOCUS_TRY(counters.add_cpus({.cgroup_fd = cgroup.get()}, cpus));
  }
  return counters;
}

Result<std::vector<UniqueFd>> Counters::open_counter(const Counted& counted, Scope scope, int cpu,
                                                     Leaders& leaders) const {
  const host::EventSpec& event = counted.event;
  using Place = std::pair<const host::CoreType*, int>;
  const auto open_on = [&](const std::vector<Place>& places) -> Result<std::vector<UniqueFd>> {
    std::vector<UniqueFd> fds;
    Leaders with_these = leaders;
    for (const auto& [core_type, on_cpu] : places) {
      // A group cannot span PMUs.
      const uint32_t pmu = !event.cpus.empty() && !core_types_.empty() ? event.type
                           : core_type != nullptr                      ? core_type->pmu_type
                                                                       : 0;
      const std::tuple key(event.group, on_cpu, pmu);
      const int leader = leaders.contains(key) ? leaders[key] : -1;
      perf_event_attr attr = counting_attributes(event, !counted.availability.user_only);
      attr.inherit = scope.is_task();
      // A member runs whenever its leader does.
      attr.disabled = leader < 0;
      attr.enable_on_exec = starts_at_exec_ && leader < 0;
      LOCUS_ASSIGN(UniqueFd fd, open_core_event(attr, core_type, scope, on_cpu, leader));
      if (event.group != 0) with_these.try_emplace(key, fd.get());
      fds.push_back(std::move(fd));
    }
    leaders = std::move(with_these);
    return fds;
  };
  if (!event.is_for_any_core() || core_types_.empty()) return open_on({{nullptr, cpu}});
  if (cpu >= 0) return open_on({{host::core_type_of(cpu, core_types_), cpu}});

  std::vector<Place> by_type;
  std::vector<Place> by_cpu;
  for (const host::CoreType& type : core_types_) {
    if (!type.cpus.empty()) by_type.emplace_back(&type, -1);
    for (const int each : type.cpus) by_cpu.emplace_back(nullptr, each);
  }
  // A kernel that takes no type gives a thread's event to one PMU, unless it is bound to a CPU.
  return open_on(by_type).or_else([&](const Error&) { return open_on(by_cpu); });
}

Result<void> Counters::add(Counted& counted, Scope scope, int cpu, Leaders& leaders) {
  if (counted.availability.support != Support::available) return {};
  auto fds = open_counter(counted, scope, cpu, leaders);
  if (fds) {
    counted.counters.push_back({cpu, std::move(*fds)});
    return {};
  }
  const int code = fds.error().code;
  if (code == ESRCH) return {};  // the thread has ended
  if (code == EMFILE)
    return fail(
        "too many open files: each event needs one for each thread or CPU\nRaise RLIMIT_NOFILE (ulimit -Hn)");
  if (is_refusal(code)) return Failure(fds.error());
  // A count of part of the target would pass for the whole. Its descriptors stay, since they may lead groups.
  counted.availability = code == EINVAL && counted.event.group != 0
                             ? Availability{Support::not_supported,
                                            "its group needs more counters than there are, or several PMUs"}
                             : unsupported(counted.event, fds.error());
  return {};
}

Result<void> Counters::add_cpus(Scope scope, const std::vector<int>& cpus) {
  for (const int cpu : cpus) {
    Leaders leaders;
    for (Counted& counted : counted_) {
      if (counted.event.cpus.empty() || is_listed(counted.event.cpus, cpu))
        LOCUS_TRY(add(counted, scope, cpu, leaders));
    }
  }
  for (Counted& counted : counted_) {
    if (counted.counters.empty() && counted.availability.support == Support::available)
      counted.availability = {Support::not_supported, "its PMU is not on these CPUs"};
  }
  return {};
}

Result<void> Counters::add_thread(int32_t tid) {
  Leaders leaders;
  for (Counted& counted : counted_) LOCUS_TRY(add(counted, {.tid = tid}, -1, leaders));
  return {};
}

Result<void> Counters::add_processes(std::vector<int32_t> pids, const Warn& warn) {
  for (int32_t& pid : pids) {
    const auto status = process::read_status(pid);
    if (!status) return fail("there is no process {}\n'ps -e' lists those that are running", pid);
    pid = status->tgid;
  }
  // All are listed before any counter is opened: a later thread may have inherited one, and would count
  // twice.
  std::vector<std::pair<int32_t, std::vector<int32_t>>> processes;
  for (const int32_t pid : process::with_descendants(pids))
    processes.emplace_back(pid, process::list_threads(pid));
  for (const auto& [pid, threads] : processes) {
    for (const int32_t tid : threads) {
      Result<void> added = add_thread(tid);
      if (added) continue;
      if (!is_refusal(added.error().code)) return added;
      const Failure refusal =
          fail("this user may not count the events of process {}\nRun locus as its owner or as root", pid);
      if (is_listed(pids, pid)) return refusal;
      warn(refusal.value().message);
      break;
    }
  }
  return {};
}

void Counters::start() {
  if (starts_at_exec_) return;
  for (const Counted& counted : counted_) {
    for (const Counter& counter : counted.counters) {
      for (const UniqueFd& fd : counter.fds) ioctl(fd.get(), PERF_EVENT_IOC_ENABLE, 0);
    }
  }
}

void Counters::read() {
  for (Counted& counted : counted_) {
    for (Counter& counter : counted.counters) {
      CounterReading sum;
      for (const UniqueFd& fd : counter.fds) {
        CounterReading part;
        if (::read(fd.get(), &part, sizeof part) != sizeof part) continue;
        // A thread runs on one kind of core at a time.
        sum = {sum.value + part.value, std::max(sum.enabled_ns, part.enabled_ns),
               sum.running_ns + part.running_ns};
      }
      // Its time on other kinds of core is no turn that this event missed. On ARM a PMU lists its CPUs
      // even if it is the only one.
      if (counter.cpu < 0 && !counted.event.cpus.empty() && !core_types_.empty())
        sum.enabled_ns = sum.running_ns;
      counter.previous = counter.latest;
      counter.latest = {std::max(sum.value, counter.previous.value),
                        std::max(sum.enabled_ns, counter.previous.enabled_ns),
                        std::max(sum.running_ns, counter.previous.running_ns)};
    }
  }
}

std::vector<Count> Counters::counts(bool per_cpu, bool since_previous) const {
  std::vector<Count> counts;
  for (const Counted& counted : counted_) {
    std::vector<CounterReading> readings;
    const bool available = counted.availability.support == Support::available;
    for (const Counter& counter : available ? std::span(counted.counters) : std::span<const Counter>()) {
      const CounterReading from = since_previous ? counter.previous : CounterReading{};
      readings.push_back({counter.latest.value - from.value, counter.latest.enabled_ns - from.enabled_ns,
                          counter.latest.running_ns - from.running_ns});
      if (per_cpu)
        counts.push_back({counted.event, counted.availability, counter.cpu, estimate({&readings.back(), 1})});
    }
    if (per_cpu && !readings.empty()) continue;
    counts.push_back(
        {counted.event, counted.availability, std::nullopt, available ? estimate(readings) : Estimate{}});
  }
  return counts;
}

}  // namespace locus::capture
