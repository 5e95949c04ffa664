#include "capture/perf/cpu_watch.h"

#include <unistd.h>

#include <array>

#include "base/clock.h"
#include "capture/perf/event_attributes.h"
#include "host/machine.h"

namespace locus::capture {
namespace {

// Looking takes at most this part of one CPU, however many there are.
constexpr uint64_t kLookCostFactor = 2000;

uint64_t enabled_time(const UniqueFd& sentinel) {
  std::array<uint64_t, 2> count_and_time{};
  return read(sentinel.get(), count_and_time.data(), sizeof count_and_time) > 0 ? count_and_time[1] : 0;
}

}  // namespace

CpuWatch::CpuWatch(const std::vector<int>& cpus, bool has_whole_cpu_events, uint64_t interval_ns)
    : has_whole_cpu_events_(has_whole_cpu_events),
      interval_ns_(interval_ns),
      last_look_(now_ns()),
      next_look_(last_look_ + interval_ns) {
  std::map<int, uint64_t> busy = has_whole_cpu_events ? host::busy_time_by_cpu() : std::map<int, uint64_t>();
  for (const int cpu : cpus) watched_[cpu] = watch(cpu, busy[cpu]);
}

CpuWatch::Watched CpuWatch::watch(int cpu, uint64_t busy_ns) const {
  Watched watched{.busy_ns = busy_ns};
  if (!has_whole_cpu_events_) return watched;
  auto sentinel = open_event(sentinel_attributes(), {}, cpu);
  watched.is_in_transit = !sentinel && sentinel.error().code == ENODEV;
  if (sentinel) watched.sentinel = std::move(*sentinel);
  return watched;
}

std::vector<CpuWatch::Arrival> CpuWatch::find_arrivals(bool at_once) {
  const uint64_t now = now_ns();
  if (now < next_look_ && !at_once) return {};
  const uint64_t cpu_before = now_ns(CLOCK_THREAD_CPUTIME_ID);
  const uint64_t elapsed = now - std::exchange(last_look_, now);
  std::map<int, uint64_t> busy = has_whole_cpu_events_ ? host::busy_time_by_cpu() : std::map<int, uint64_t>();
  std::vector<Arrival> arrivals;
  for (const int cpu : host::online_cpus()) {
    const auto [entry, is_new] = watched_.try_emplace(cpu);
    Watched& known = entry->second;
    const uint64_t enabled_ns = enabled_time(known.sentinel);
    const uint64_t covered = enabled_ns - std::min(enabled_ns, std::exchange(known.enabled_ns, enabled_ns));
    const uint64_t was_busy = busy[cpu] - std::min(busy[cpu], std::exchange(known.busy_ns, busy[cpu]));
    const uint64_t uncovered = elapsed - std::min(elapsed, covered);
    const bool has_stopped =
        known.sentinel && uncovered > 20 * kMillisecond && enabled_time(known.sentinel) == enabled_ns;
    if (!is_new && !has_stopped && !known.is_in_transit) continue;
    known = watch(cpu, busy[cpu]);
    if (!known.is_in_transit) arrivals.push_back({cpu, std::min(was_busy, uncovered)});
  }
  const uint64_t cost = now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
  next_look_ = now + std::clamp(cost * kLookCostFactor, interval_ns_, 4 * interval_ns_);
  return arrivals;
}

}  // namespace locus::capture
