// The options that record, top and stat have in common. They fill in a RecordOptions.
#pragma once

#include "cli/command.h"
#include "record/recorder.h"

namespace locus::cli {

// What to watch, and for how long.
class TargetArguments {
 public:
  explicit TargetArguments(record::RecordOptions& options) : options_(options) {}

  std::vector<Option> options();
  // Neither a command nor another target was given.
  bool empty() const;
  // `verb` is for messages: "record".
  Result<void> read(std::string_view verb) const;

 private:
  record::RecordOptions& options_;
  std::vector<std::string> pids_;
  std::string duration_;
};

// How samples are taken and named.
class SamplingArguments {
 public:
  explicit SamplingArguments(record::RecordOptions& options) : options_(options) {}

  std::vector<Option> options();
  Result<void> read();

 private:
  record::RecordOptions& options_;
  std::vector<std::string> events_;
  std::string frequency_;
  std::string period_;
  std::string call_graph_ = "dwarf";
  std::string stack_size_ = "64K";
};

// Returns the exit status. It waits for a command that depends on locus, and says so if it could not be run
// or runs on.
Result<int> see_command_out(const record::RecordOutcome& outcome);

std::vector<Option> joined_options(std::initializer_list<std::vector<Option>> lists);

}  // namespace locus::cli
