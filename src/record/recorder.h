// One live recording, from the choice of an engine to the finished file.
#pragma once

#include <functional>
#include <optional>

#include "capture/engine.h"
#include "record/files/retention.h"
#include "record/pipeline/pipeline.h"

namespace locus::record {

struct RecordOptions {
  std::string output;  // may hold %h, %p and %q{VARIABLE}
  // If set, the profile is written here, and `output` only names it in messages.
  int output_fd = -1;
  std::string engine = "auto";
  capture::Sampling sampling;
  // Without another target the command is recorded; with one, it only sets the duration.
  std::vector<std::string> command;
  std::vector<int32_t> pids;
  std::string cgroup;
  std::string container;
  bool all = false;
  bool in_child_cgroup = false;
  uint64_t delay_ns = 0;
  std::optional<uint64_t> duration_ns;
  std::string vmlinux;
  std::vector<std::string> debug_dirs;
  bool embed = false;
  std::vector<profile::Label> labels;
  // If set, `output` is a directory, which gets a new file this often.
  std::optional<uint64_t> rotate_ns;
  KeepLimits keep;

  Warn warn;
  // Called once sampling is set up, and then a few times a second.
  std::function<void(const Tally& tally, uint64_t elapsed_ns)> on_progress;
  // If set, it is asked as often, and ends the recording by returning true.
  std::function<bool()> should_stop;
};

struct RecordOutcome {
  std::string path;
  Tally tally;
  std::vector<std::string> event_names;
  uint64_t file_size = 0;  // of all files
  uint32_t file_count = 1;
  // Set if the command has ended, or could not be run.
  std::optional<int> command_status;
  // Set if the command outlives the recording.
  int32_t running_pid = 0;
  // Its stdin is our terminal.
  bool has_terminal_input = false;
  // SIGTERM or SIGHUP has come.
  bool was_terminated = false;
  // The command could not be run, and nothing was recorded.
  std::optional<Error> launch_error;

  void take_state_of(process::LaunchedCommand& command);
};

// For people: a command line, "PID 7", "all CPUs".
std::string describe_target(const RecordOptions& options);
Result<capture::Target> resolve_target(const RecordOptions& options, process::LaunchedCommand* command);

// Takes over SIGINT, SIGQUIT, SIGTERM and SIGHUP, which end the recording. Call it before any thread is
// started.
Result<RecordOutcome> record(const RecordOptions& options);

}  // namespace locus::record
