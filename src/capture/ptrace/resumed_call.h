// A system call that has returned early only because its thread is traced: for a stop of ours, or for a
// signal that the program ignores. The thread is set to make the rest of the call, and is followed to its
// end, where it gets the registers and the result that one call would have given. Only x86 leaves a tracer
// enough to do that.
#pragma once

#include <deque>

#include "capture/ptrace/stopped_thread.h"

namespace locus::capture {

struct CallForm;

class ResumedCall {
 public:
  // For a transfer that is partly done, or a wait with a timeout that has failed with EINTR. `asleep_since`
  // is a time at which the thread was seen in the wait, or `now`. It changes nothing yet.
  static std::optional<ResumedCall> find(const StoppedThread& thread, uint64_t now, uint64_t asleep_since);

  // Sets the thread to make the call. It must be continued with PTRACE_SYSCALL from now on.
  void start();
  // False at the stop on its entry, true at the one on its exit.
  bool is_inside() const { return is_inside_; }
  void on_entry() { is_inside_ = true; }
  // Returns false if the call is over.
  bool on_exit(const StoppedThread& thread, uint64_t now);
  // Before the entry: lets the call return what it has so far.
  void abandon();

  // It may be a newer call than the one that was seen, unless something has woken the thread.
  void count_time_asleep() { deadline_ -= std::exchange(time_asleep_, 0); }
  // When the thread must be interrupted, for its call to time out. The call's own timeout has started again.
  uint64_t deadline() const { return deadline_; }
  void end_at_next_stop() { deadline_ = 0; }
  // The thread's registers are not the program's, so it must not be let go of.
  bool is_transfer() const { return !pieces_.empty(); }

  struct Piece {
    uint64_t address = 0;
    uint64_t size = 0;
  };

 private:
  ResumedCall(const StoppedThread& thread, const CallForm& form) : original_(thread), form_(&form) {}

  void skip_bytes(uint64_t size);

  StoppedThread original_;  // with the result so far
  const CallForm* form_;
  bool is_inside_ = false;
  std::deque<Piece> pieces_;  // still to transfer
  uint64_t deadline_ = UINT64_MAX;
  uint64_t time_asleep_ = 0;
};

}  // namespace locus::capture
