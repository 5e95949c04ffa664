// A command that locus starts. It is forked first and held before its exec, so that an engine can
// get ready for it.
#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

struct rusage;

namespace locus::process {

// User and system time together.
uint64_t cpu_time_ns(const rusage& usage);
// As a shell gives it: the exit status, or 128 plus the signal that killed it.
int exit_status_of(int wait_status);
// The error of a fork or a new thread that failed with EAGAIN.
Failure out_of_tasks(std::string_view what);

class LaunchedCommand {
 public:
  // Call this before any thread is started. The command gets `signal_mask`, `output` as its stdout, and
  // the NAME=VALUE of `environment` over ours.
  static Result<LaunchedCommand> prepare(const std::vector<std::string>& arguments,
                                         const sigset_t& signal_mask, int output,
                                         std::vector<std::string> environment = {});
  LaunchedCommand(LaunchedCommand&&) = default;
  LaunchedCommand& operator=(LaunchedCommand&&) = default;
  // A command that was never released ends without having run. One that was, runs on.
  ~LaunchedCommand();

  int32_t pid() const { return pid_; }
  const std::string& program() const { return program_; }
  bool has_terminal_input() const { return has_terminal_input_; }

  // Lets it exec, and returns at once.
  void release();
  // Waits for the exec. On an error, status() is 127 or 126, as in a shell.
  Result<void> wait_for_exec();

  // Whether it has ended. With `block`, waits until it has.
  bool reap(bool block);
  // While an engine does the waiting, reap() does none: it would take the stops of a traced command.
  void leave_waiting_to_engine(bool leave) { engine_waits_ = leave; }
  // For such an engine: what wait4() gave for the command's end.
  void set_ended(int wait_status, uint64_t cpu_time_ns);

  // Its exit status, or 128 plus the signal that killed it. Empty while it runs.
  std::optional<int> status() const { return status_; }
  // Once it has ended: its CPU time, with that of the children that it waited for.
  uint64_t cpu_time_ns() const { return cpu_time_ns_; }

 private:
  LaunchedCommand() = default;

  std::string program_;
  int32_t pid_ = 0;
  UniqueFd gate_;        // a byte lets it go on; an end of file makes it exit
  UniqueFd exec_error_;  // gives the errno of a failed exec, and an end of file otherwise
  std::optional<int> status_;
  uint64_t cpu_time_ns_ = 0;
  bool engine_waits_ = false;
  bool has_terminal_input_ = false;
};

}  // namespace locus::process
