// Where the perf and bpf engines learn of waits from.
//
//   --off-cpu          a sample at each switch, and a record when the thread runs again
//   --wall, perf       the same from sched_switch, and a sample at each sched_waking
//   --wall, bpf        a sample at the end of a wait, and one of its waker; see capture/bpf/waits.bpf.h
//
// A wait that has no event yet is read from outside: one that began before the recording, or on bpf one that
// lasts long.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "capture/chain_reader.h"
#include "capture/perf/event_attributes.h"
#include "capture/perf/kernel_walker.h"
#include "host/tracefs.h"

namespace locus::capture {

// Holds a reference to `sampling`.
class WaitSource {
 public:
  // `walker` may be null.
  WaitSource(const Sampling& sampling, KernelWalker* walker, const Warn& warn);

  bool is_timed_in_kernel() const { return sampling_.wall && walker_ != nullptr; }
  // Of the event for switches. With tracepoints two more follow: for the wake-ups that the target makes, and,
  // with no user stack, for all of the machine's.
  std::vector<perf_event_attr> attributes(const KernelFeatures& kernel) const;

  // `is_before_exec` says that the process is a launched command, and still a copy of locus.
  void start(std::vector<int32_t> pids, uint64_t time, bool is_before_exec);
  void stop();
  void announce_first(const FollowedProcesses& followed, events::Sink& sink);
  // All records up to `drained_until` have been sent.
  void announce_long(uint64_t drained_until, const FollowedProcesses& followed, events::Sink& sink);
  void announce_last(const FollowedProcesses& followed, events::Sink& sink);

  // These take a tracepoint's raw data.
  void note_switch(Bytes fields, int32_t tid);
  // False if the thread that is woken is not known.
  bool read_waker(Bytes fields, events::Sample& sample) const;

 private:
  using Lister = std::function<std::vector<KernelWalker::Sleeper>()>;
  void announce(const Lister& list, const FollowedProcesses& followed, events::Sink& sink) const;
  void announce_until(uint64_t time, const FollowedProcesses& followed, events::Sink& sink);

  const Sampling& sampling_;
  KernelWalker* walker_;
  std::optional<host::Tracepoint> switching_;
  std::optional<host::Tracepoint> waking_;
  // The threads that have waited, by the TIDs of the first PID namespace, which tracepoints give.
  absl::flat_hash_map<int32_t, int32_t> our_tids_;
  std::vector<int32_t> first_pids_;
  uint64_t started_at_ = 0;
  uint64_t announced_until_ = UINT64_MAX;
  uint64_t wanted_patience_ = 0;  // by the cost of the last announcement
};

}  // namespace locus::capture
