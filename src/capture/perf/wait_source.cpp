#include "capture/perf/wait_source.h"

#include "base/clock.h"
#include "capture/perf/blocked_threads.h"
#include "host/machine.h"
#include "process/existing.h"
#include "process/proc_fs.h"

namespace locus::capture {
namespace {

// A wait is announced once it has lasted for one to two of these. That is early if it costs little, since a
// process that exits after its wait takes the names of its script's functions along.
constexpr uint64_t kLeastPatience = 20 * kMillisecond;
constexpr uint64_t kMostPatience = 250 * kMillisecond;
constexpr uint64_t kPatiencePerListingTime = 200;
constexpr uint64_t kPatiencePerSleeper = 10 * kMillisecond;
constexpr size_t kSleepersAtOnce = 256;

int32_t tid_at(Bytes fields, const host::Tracepoint& tracepoint) {
  ByteReader reader(fields);
  reader.seek(tracepoint.field_offset);
  return reader.read<int32_t>();
}

}  // namespace

WaitSource::WaitSource(const Sampling& sampling, KernelWalker* walker, const Warn& warn)
    : sampling_(sampling), walker_(walker) {
  if (!sampling.wall || walker != nullptr) return;
  const auto switching = host::find_tracepoint("sched/sched_switch", "prev_pid");
  const auto waking = host::find_tracepoint("sched/sched_waking", "pid");
  if (!switching || !waking) {
    warn("waits will have no waker and no time in the queue: " +
         (switching ? waking : switching).error().message);
    return;
  }
  switching_ = *switching;
  waking_ = *waking;
}

std::vector<perf_event_attr> WaitSource::attributes(const KernelFeatures& kernel) const {
  if (!sampling_.off_cpu) return {};
  if (is_timed_in_kernel()) {
    // It only runs a program. The kernel would walk a call chain first, if the event asked for one.
    perf_event_attr bare = switch_attributes({.call_graph = CallGraph::none}, kernel);
    bare.context_switch = 0;
    return {bare};
  }
  perf_event_attr switches = switching_ ? tracepoint_attributes(switching_->id, sampling_, kernel)
                                        : switch_attributes(sampling_, kernel);
  switches.context_switch = 1;
  if (!waking_) return {switches};
  perf_event_attr anywhere = tracepoint_attributes(waking_->id, {.call_graph = CallGraph::fp}, kernel);
  anywhere.exclude_callchain_user = 1;
  return {switches, tracepoint_attributes(waking_->id, sampling_, kernel), anywhere};
}

void WaitSource::start(std::vector<int32_t> pids, uint64_t time, bool is_before_exec) {
  started_at_ = time;
  if (is_timed_in_kernel()) {
    walker_->set_timing_waits(true);
    announced_until_ = time + 1;
    // At once, so that no wait that ends meanwhile is missed.
    for (const int32_t pid : pids) walker_->first_sleepers(pid, time);
    const bool is_family = walker_->switch_program() < 0;
    // A process that is known brings its new children along, so a second round finds the rest.
    if (is_family) pids = process::with_descendants(pids);
    for (const int32_t pid : is_family ? pids : std::vector<int32_t>()) walker_->first_sleepers(pid, time);
  }
  if (!is_before_exec) first_pids_ = std::move(pids);
}

void WaitSource::stop() {
  if (is_timed_in_kernel()) walker_->set_timing_waits(false);
}

void WaitSource::announce_first(const FollowedProcesses& followed, events::Sink& sink) {
  for (const int32_t pid : std::exchange(first_pids_, {})) {
    if (walker_ != nullptr) {
      announce([&] { return walker_->first_sleepers(pid, started_at_); }, followed, sink);
    } else {
      announce_blocked_threads(pid, started_at_, sampling_, followed, sink);
      if (!waking_ || host::in_child_pid_namespace()) continue;
      for (const int32_t tid : process::list_threads(pid)) our_tids_[tid] = tid;
    }
  }
}

void WaitSource::announce_long(uint64_t drained_until, const FollowedProcesses& followed,
                               events::Sink& sink) {
  const uint64_t patience = std::clamp(wanted_patience_, kLeastPatience, kMostPatience);
  const uint64_t until = drained_until - patience;
  if (until - patience > announced_until_) announce_until(until, followed, sink);
}

void WaitSource::announce_last(const FollowedProcesses& followed, events::Sink& sink) {
  if (announced_until_ != UINT64_MAX) announce_until(UINT64_MAX, followed, sink);
}

void WaitSource::announce_until(uint64_t time, const FollowedProcesses& followed, events::Sink& sink) {
  const auto list = [&] {
    const uint64_t began = now_ns(CLOCK_THREAD_CPUTIME_ID);
    std::vector<KernelWalker::Sleeper> sleepers = walker_->sleepers(announced_until_, time);
    wanted_patience_ = std::max((now_ns(CLOCK_THREAD_CPUTIME_ID) - began) * kPatiencePerListingTime,
                                sleepers.size() * kPatiencePerSleeper);
    return sleepers;
  };
  announce(list, followed, sink);
  announced_until_ = time;
}

// A thread may run while its memory is read. So a second list follows, and must show the same.
void WaitSource::announce(const Lister& list, const FollowedProcesses& followed, events::Sink& sink) const {
  const std::vector<KernelWalker::Sleeper> sleepers = list();
  for (size_t first = 0; first < sleepers.size(); first += kSleepersAtOnce) {
    const auto batch = std::span(sleepers).subspan(first, std::min(kSleepersAtOnce, sleepers.size() - first));
    std::vector<BlockedStack> stacks;
    for (const KernelWalker::Sleeper& sleeper : batch) {
      stacks.emplace_back();
      if (sleeper.arch != nullptr)
        stacks.back().read({0, sleeper.pid, sleeper.tid}, *sleeper.arch, sleeper.registers, sampling_,
                           followed);
    }
    absl::flat_hash_map<int32_t, uint64_t> switches;
    for (const KernelWalker::Sleeper& sleeper : list()) {
      if (!sleeper.kernel_chain.empty()) switches[sleeper.tid] = sleeper.switches + 1;
    }
    for (size_t i = 0; i < batch.size(); ++i) {
      const KernelWalker::Sleeper& sleeper = batch[i];
      const bool has_stood_still = switches[sleeper.tid] == sleeper.switches + 1;
      // Under --wall its end brings the stack, unless the recording has stopped.
      if (!has_stood_still && !is_timed_in_kernel()) continue;
      events::Sample sample{{sleeper.since, sleeper.pid, sleeper.tid}, sampling_.off_cpu_event()};
      sample.begins_wait = true;
      sample.is_announced_late = is_timed_in_kernel();
      sample.in_kernel = !sleeper.kernel_chain.empty();
      sample.kernel_chain = sleeper.kernel_chain;
      sample.ip = RuntimeAddress(sample.in_kernel ? sleeper.kernel_chain[0] : 0);
      if (has_stood_still) stacks[i].add_to(sample);
      sink.on_sample(sample);
    }
  }
}

void WaitSource::note_switch(Bytes fields, int32_t tid) {
  if (switching_) our_tids_[tid_at(fields, *switching_)] = tid;
}

bool WaitSource::read_waker(Bytes fields, events::Sample& sample) const {
  const auto found = our_tids_.find(waking_ ? tid_at(fields, *waking_) : 0);
  if (found != our_tids_.end()) sample.woken_tid = found->second;
  return found != our_tids_.end();
}

}  // namespace locus::capture
