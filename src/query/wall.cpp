#include "query/wall.h"

#include <absl/container/flat_hash_map.h>

#include "query/metric.h"
#include "query/waits.h"

namespace locus::query {
namespace {

using profile::WaitReason;

// By event: whether it is part of wall time. If the wall event is there already, it is all of that.
std::vector<bool> find_wall_parts(const profile::Profile& profile) {
  const MetricTable table = find_metrics(profile);
  const auto sampled = [&](const auto& is_wanted) {
    return std::ranges::find_if(
        table.metrics, [&](const Metric& metric) { return metric.amount.samples > 0 && is_wanted(metric); });
  };
  const auto wall = sampled([](const Metric& metric) { return metric.name == kWallEvent; });
  const auto clock = sampled(std::mem_fn(&Metric::is_clock));
  std::vector<bool> parts;
  for (const uint32_t id : table.of_event) {
    const auto metric = table.metrics.begin() + static_cast<std::ptrdiff_t>(id);
    parts.push_back(wall != table.metrics.end() ? metric == wall : metric == clock || metric->is_interval);
  }
  return parts;
}

bool is_wait_for_work(const profile::Profile& profile, const profile::Sample& sample,
                      const profile::Wait& wait) {
  const profile::Process& process = profile.processes[profile.threads[sample.thread].process];
  const profile::Recording& recording = profile.recordings[process.recording];
  // A command that polls and then ends has been waiting for an answer.
  const bool is_whole_command =
      process.end_ns != profile::kForever && profile.threads[sample.thread].tid == process.pid;
  if (wait.reason == WaitReason::condition || (wait.reason == WaitReason::poll && !is_whole_command))
    return true;
  // The exit of its process ends such a wait too.
  const bool is_unanswered = wait.waker == profile::WakerKind::unknown ||
                             (wait.waker == profile::WakerKind::thread &&
                              profile.threads[profile.details[sample.details].second_thread].process ==
                                  profile.threads[sample.thread].process);
  const bool never_ends = is_unanswered && wait.length_ns >= recording.counters.duration_ns / 10 * 9;
  return never_ends && !is_whole_command && wait.reason != WaitReason::lock &&
         wait.reason != WaitReason::disk && wait.reason != WaitReason::cpu;
}

// The server knows their time, but not their number.
std::vector<bool> known_idle_threads(const profile::Profile& profile, const std::vector<bool>& parts,
                                     IdleThreads& idle) {
  std::vector<bool> is_idle;
  for (const profile::Thread& thread : profile.threads) is_idle.push_back(thread.is_idle);
  for (const profile::Sample& sample : profile.samples) {
    const profile::Wait* wait = wait_of(profile, sample);
    if (parts[sample.event] && is_idle[sample.thread] && (wait == nullptr || wait->reason != WaitReason::cpu))
      idle.time_ns += sample.period;
  }
  return is_idle;
}

// By thread. Less than a hundredth of an idle one's time is anything but waiting for work.
std::vector<bool> find_idle_threads(const profile::Profile& profile, const std::vector<bool>& parts,
                                    const std::vector<int64_t>& pids, IdleThreads& idle) {
  if (profile.is_summed_by_server()) return known_idle_threads(profile, parts, idle);
  struct Times {
    uint64_t all = 0;
    uint64_t busy = 0;
    bool is_idle() const { return busy < all / 100; }
  };
  const auto key_of = [](const profile::Thread& thread) { return std::pair(thread.process, thread.tid); };
  absl::flat_hash_map<std::pair<profile::ProcessId, int32_t>, Times> threads;
  for (const profile::Sample& sample : profile.samples) {
    const profile::Thread& thread = profile.threads[sample.thread];
    if (!parts[sample.event] ||
        (!pids.empty() && std::ranges::count(pids, profile.processes[thread.process].pid) == 0))
      continue;
    const profile::Wait* wait = wait_of(profile, sample);
    // To lack a CPU is no sign of work.
    const bool is_busy =
        wait == nullptr || (wait->reason != WaitReason::cpu && !is_wait_for_work(profile, sample, *wait));
    Times& times = threads[key_of(thread)];
    if (wait == nullptr || wait->reason != WaitReason::cpu) times.all += sample.period;
    if (is_busy) times.busy += sample.period;
  }
  std::vector<bool> is_idle(profile.threads.size());
  if (std::ranges::all_of(threads,
                          [](const auto& entry) { return entry.second.is_idle() || entry.second.all == 0; }))
    return is_idle;
  for (const auto& [key, times] : threads) {
    if (times.is_idle()) idle += {1, times.all};
  }
  for (size_t id = 0; id < is_idle.size(); ++id) is_idle[id] = threads[key_of(profile.threads[id])].is_idle();
  return is_idle;
}

}  // namespace

std::vector<bool> find_idle_threads(const profile::Profile& profile) {
  IdleThreads idle;
  return has_waits(profile) ? find_idle_threads(profile, find_wall_parts(profile), {}, idle)
                            : std::vector<bool>(profile.threads.size());
}

IdleThreads add_wall_event(profile::Profile& profile, bool keeps_idle, const std::vector<int64_t>& pids) {
  IdleThreads idle;
  if (!has_waits(profile) || profile.events.size() > UINT16_MAX) return idle;
  const std::vector<bool> parts = find_wall_parts(profile);
  const std::vector<bool> is_idle =
      keeps_idle ? std::vector<bool>(profile.threads.size()) : find_idle_threads(profile, parts, pids, idle);
  const auto event = static_cast<uint16_t>(profile.events.size());
  profile.events.push_back({.name = std::string(kWallEvent),
                            .period = 1,
                            .unit = profile::Unit::nanoseconds,
                            .is_interval = true});
  for (size_t index = 0, count = profile.samples.size(); index < count; ++index) {
    profile::Sample sample = profile.samples[index];
    if (!parts[sample.event] || is_idle[sample.thread]) continue;
    if (!profile.events[sample.event].is_interval) sample.time_ns -= std::min(sample.time_ns, sample.period);
    sample.event = event;
    profile.samples.push_back(sample);
  }
  return idle;
}

std::optional<WallShares> find_wall_shares(const profile::Profile& profile, bool keeps_idle) {
  if (!has_waits(profile)) return std::nullopt;
  WallShares shares;
  const std::vector<bool> parts = find_wall_parts(profile);
  const std::vector<bool> is_idle = keeps_idle ? std::vector<bool>(profile.threads.size())
                                               : find_idle_threads(profile, parts, {}, shares.idle);
  for (const profile::Sample& sample : profile.samples) {
    if (!parts[sample.event] || is_idle[sample.thread]) continue;
    const profile::Wait* wait = wait_of(profile, sample);
    shares.times[wait != nullptr ? name_of(wait->reason) : "running"] += sample.period;
  }
  return shares;
}

}  // namespace locus::query
