// Follows threads through their forks, execs, signals and exits. The kernel ties tracees to one thread,
// so all of this runs on one, which does nothing that takes long. When that thread ends, the kernel
// lets go of the tracees without waking those that are blocked.
#pragma once

#include <atomic>
#include <map>

#include "capture/ptrace/call_mender.h"
#include "capture/ptrace/sampler.h"
#include "capture/ptrace/stop_reader.h"

namespace locus::capture {

class Tracer {
 public:
  struct Ending {
    int wait_status = 0;
    uint64_t cpu_time_ns = 0;
  };

  Tracer(const Sampling& sampling, EventQueue& queue) : queue_(queue), sampler_(sampling, queue) {}

  Result<void> attach(const Target& target);
  // Returns after ask_to_finish(). SIGCHLD must be blocked in every thread, and taken by no other.
  void run();

  // The rest is for other threads. A request is noticed at the next SIGCHLD.
  void ask_to_sample() { may_sample_ = true; }
  void ask_to_finish() { must_finish_ = true; }
  bool has_tracees() const { return has_tracees_; }
  std::optional<Ending> command_ending() const {
    return has_command_ended_ ? std::optional(command_ending_) : std::nullopt;
  }
  const Sampler& sampler() const { return sampler_; }

 private:
  Result<void> attach_process(int32_t pid);
  // Null if the task is gone. `parent_tid` is 0 if unknown.
  Tracee* adopt(int32_t tid, int32_t parent_tid);
  Tracee* find(int32_t tid);
  void begin_sampling();
  void settle(uint64_t deadline);
  // Returns whether more may be waiting.
  bool serve_stops();
  void on_stop(Tracee& tracee, int event, int signal);
  void on_trap(Tracee& tracee);
  void on_call_stop(Tracee& tracee);
  void on_exec(int32_t pid);
  Tracee& begin_program(int32_t pid);
  void on_exit(Tracee& tracee);
  void remove(int32_t tid);

  EventQueue& queue_;
  Sampler sampler_;
  CallMender calls_;
  StopReader stops_;
  std::map<int32_t, Tracee> tracees_;
  int32_t command_pid_ = 0;
  bool before_exec_ = false;  // the launched command is still a copy of locus
  bool is_sampling_ = false;
  uint64_t earlier_children_ns_ = 0;
  Ending command_ending_;
  std::atomic<bool> has_command_ended_ = false;
  std::atomic<bool> has_tracees_ = true;
  std::atomic<bool> may_sample_ = false;
  std::atomic<bool> must_finish_ = false;
};

}  // namespace locus::capture
