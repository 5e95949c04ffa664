// The signals that end a recording, and the end of its command, as a descriptor to wait on. As PID 1, locus
// also does an init's work here: it passes signals on to the command, and reaps orphans.
#pragma once

#include <csignal>

#include "base/file.h"

namespace locus::record {

class StopSignals {
 public:
  // Blocks them for this thread and those that it starts. From then on, one of them also ends a write to a
  // pipe that nothing reads.
  static Result<StopSignals> take_over();

  int fd() const { return fd_.get(); }
  // The mask from before, for a launched command.
  const sigset_t& original_mask() const { return original_mask_; }
  void set_command(int32_t pid) { command_pid_ = pid; }

  struct Received {
    bool stop = false;
    // By a signal that was meant for locus alone, unlike those of a terminal's keys.
    bool terminate = false;
    bool child = false;
  };
  Received read() const;
  // From now on SIGCHLD stays blocked but is not read, so that another thread can wait for it.
  void leave_child_signal();

 private:
  void reap_orphans() const;

  UniqueFd fd_;
  sigset_t taken_{};
  sigset_t original_mask_{};
  int32_t command_pid_ = 0;
};

}  // namespace locus::record
