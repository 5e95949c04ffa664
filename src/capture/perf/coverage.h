// Puts events on a target, and keeps all of it covered.
//
// Every thread gets events that its children inherit. But an inherited event starts its period afresh in each
// task, and so misses short ones. So a launched command is sampled by events on whole CPUs where there is a
// way to keep the rest of the machine out: the bpf engine's filter or, on request, a cgroup of its own.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "capture/perf/event_set.h"
#include "process/cgroups.h"

namespace locus::capture {

class Coverage {
 public:
  Coverage(Target target, EventSet& events, Warn warn)
      : target_(std::move(target)), events_(events), warn_(std::move(warn)) {}

  Result<void> open();
  void announce(events::Sink& sink);
  std::vector<int32_t> present_processes() const;
  // Closes the events and removes the child cgroup.
  void close();

  // Some thread may have two sets of events.
  bool may_have_duplicates() const { return !attached_threads_.empty(); }
  bool target_is_gone();
  // Of a cgroup that is the target, since it was made.
  std::optional<uint64_t> cgroup_cpu_time() const;

  Result<void> cover_cpu(int cpu);
  // And to those that they start.
  Result<void> add_to_threads(int32_t pid, unsigned kinds);
  // From now on there are records of when the process and its future descendants stop running, and run again.
  Result<void> watch_switches(int32_t pid);
  // For a process whose events the kernel has removed at an exec. It is announced as of `time`.
  Result<void> attach_again(int32_t pid, uint64_t time, events::Sink& sink);

  void on_process_started(int32_t pid, int32_t parent_pid, uint64_t time);
  void on_exec() {
    next_escape_check_ = std::min(next_escape_check_, last_escape_check_ + kEscapeCheckAfterExec);
  }
  // Attaches to processes that have moved out of the child cgroup, as container runtimes make them.
  void follow_escapes(uint64_t now);

 private:
  static constexpr uint64_t kEscapeCheckAfterExec = 5'000'000;

  Result<void> open_command();
  Result<void> open_processes();
  Result<void> open_whole_cpus();
  // Returns how many threads were new.
  Result<size_t> attach_threads(int32_t pid, unsigned kinds);

  Target target_;
  EventSet& events_;
  Warn warn_;
  // The kinds of event that follow tasks, and those that are on whole CPUs.
  unsigned task_kinds_ = 0;
  unsigned cpu_kinds_ = 0;
  UniqueFd cgroup_;
  std::optional<process::ChildCgroup> child_cgroup_;
  absl::flat_hash_set<int32_t> attached_threads_;
  // The processes that may still run, for a command in a child cgroup and for -p.
  absl::flat_hash_set<int32_t> processes_;
  absl::flat_hash_set<int32_t> escaped_;
  absl::flat_hash_map<int32_t, uint64_t> switches_watched_;  // by PID, since when
  uint64_t last_escape_check_ = 0;
  uint64_t next_escape_check_ = 0;
};

}  // namespace locus::capture
