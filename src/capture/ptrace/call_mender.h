// Makes system calls end as they would have if their threads were not traced. All of it runs on the tracer's
// thread.
#pragma once

#include <map>

#include "capture/ptrace/resumed_call.h"
#include "capture/ptrace/tracee.h"

namespace locus::capture {

class CallMender {
 public:
  // For a stop that the program knows nothing of. `was_blocked` says that it was asked for during a wait.
  void on_trap(Tracee& tracee, StoppedThread& thread, bool was_blocked);
  // A tracee is woken even by the signals that it ignores.
  void on_signal(Tracee& tracee, int signal);
  // For what cuts a call short in any case, as job control does.
  void abandon(int32_t tid);
  // For a stop of PTRACE_SYSCALL.
  bool is_at_exit(int32_t tid) const;
  void on_call_stop(Tracee& tracee, const std::optional<StoppedThread>& thread);
  void forget(int32_t tid) { calls_.erase(tid); }

  // The request that continues the thread.
  int continuation(int32_t tid) const;
  // Interrupts the calls whose time is up. Returns when the next one's is.
  uint64_t time_out_calls();
  // Before the tracees are let go of: has each transfer return what it has so far.
  void cut_transfers();
  // True while a thread cannot be let go of.
  bool is_busy() const;

 private:
  struct Followed {
    ResumedCall call;
    bool is_interrupted = false;
  };

  void mend(Tracee& tracee, StoppedThread& thread, int signal);

  std::map<int32_t, Followed> calls_;  // by TID
  bool is_letting_go_ = false;
};

}  // namespace locus::capture
