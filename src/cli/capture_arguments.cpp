#include "cli/capture_arguments.h"

#include <unistd.h>

#include <set>

#include "base/text.h"
#include "record/running_command.h"

namespace locus::cli {
namespace {

Result<uint64_t> positive_number(std::string_view option, const std::string& text) {
  const auto number = parse_number<int64_t>(text);
  if (!number || *number <= 0)
    return usage_error(fmt::format("{}: '{}' is not a positive number", option, text));
  return static_cast<uint64_t>(*number);
}

}  // namespace

std::vector<Option> TargetArguments::options() {
  return {
      {"COMMAND", &options_.command, "", "The command to run, with its arguments"},
      {"-p,--pid", &pids_, "PID[,PID...]", "Running processes, with their descendants"},
      {"--cgroup", &options_.cgroup, "DIR", "A cgroup and those below it"},
      {"--container", &options_.container, "ID", "A container, given the start of its ID"},
      {"-a,--all", &options_.all, "", "The whole system"},
      {"-d,--duration", &duration_, "DURATION", "Stop after this long: 10, 500ms, 2m"},
  };
}

bool TargetArguments::empty() const {
  return options_.command.empty() && pids_.empty() && options_.cgroup.empty() && options_.container.empty() &&
         !options_.all;
}

Result<void> TargetArguments::read(std::string_view verb) const {
  for (const std::string& list : pids_) {
    if (split(list, ',').empty()) return usage_error("-p: a PID is missing");
    for (const std::string_view text : split(list, ',')) {
      const int32_t pid = parse_number<int32_t>(trim(text)).value_or(0);
      if (pid <= 0) return usage_error(fmt::format("-p: '{}' is not a PID", text));
      options_.pids.push_back(pid);
    }
  }
  const int targets = !pids_.empty() + !options_.cgroup.empty() + !options_.container.empty() + options_.all;
  if (targets > 1) return usage_error("give only one of -p, --cgroup, --container and -a");
  if (targets == 0 && options_.command.empty()) {
    return usage_error(fmt::format(
        "nothing to {}: give a command after --, or one of -p, --cgroup, --container and -a", verb));
  }
  if (!duration_.empty()) {
    LOCUS_ASSIGN(options_.duration_ns, option_value("-d", parse_duration(duration_)));
    if (options_.duration_ns == 0) return usage_error("-d: the duration must be above zero");
  }
  return {};
}

std::vector<Option> SamplingArguments::options() {
  return {
      {"-e,--event", &events_, "EVENT", "What to sample (cpu-clock); may be repeated"},
      {"-F,--frequency", &frequency_, "HZ", "Samples a second for each running thread (999)"},
      {"-c,--period", &period_, "PERIOD", "Events between samples; nanoseconds for a clock"},
      {"--engine", &options_.engine, "ENGINE", "How samples are taken", {"auto", "perf", "bpf", "ptrace"}},
      {"--call-graph",
       &call_graph_,
       "METHOD",
       "Unwind stacks, follow frame pointers, or keep leaves",
       {"dwarf", "fp", "none"}},
      {"--stack-size", &stack_size_, "SIZE", "How much of each stack to copy, up to 64K"},
      {"--idle", &options_.sampling.include_idle, "", "With -a, sample idle CPUs too"},
      {"--child-cgroup", &options_.in_child_cgroup, "",
       "Run the command in a cgroup of its own, so that the perf engine samples its short tasks too"},
      {"--vmlinux", &options_.vmlinux, "FILE", "The running kernel with debug data, for its lines"},
      {"--debug-dir", &options_.debug_dirs, "DIR", "Look here too for debug files"},
  };
}

Result<void> SamplingArguments::read() {
  if (options_.sampling.include_idle && !options_.all) return usage_error("--idle goes with -a");
  const bool has_other_target =
      options_.all || !options_.pids.empty() || !options_.cgroup.empty() || !options_.container.empty();
  if (options_.in_child_cgroup && has_other_target)
    return usage_error("--child-cgroup goes with a command, and no other target");
  capture::Sampling& sampling = options_.sampling;
  if (events_.empty()) events_.emplace_back("cpu-clock");
  LOCUS_ASSIGN(sampling.events, option_value("-e", host::parse_events(events_)));
  // Two groups may both count an event, but it is sampled once.
  std::set<std::string> seen;
  std::erase_if(sampling.events,
                [&](const host::EventSpec& event) { return !seen.insert(event.name).second; });
  if (!frequency_.empty() && !period_.empty()) return usage_error("give -F or -c, not both");
  if (!frequency_.empty()) {
    LOCUS_ASSIGN(sampling.frequency, positive_number("-F", frequency_));
  }
  if (!period_.empty()) {
    LOCUS_ASSIGN(sampling.period, positive_number("-c", period_));
    for (host::EventSpec& event : sampling.events) event.period = 0;
  }
  const auto& names = capture::kCallGraphNames;
  sampling.call_graph =
      static_cast<capture::CallGraph>(std::find(names.begin(), names.end(), call_graph_) - names.begin());

  LOCUS_ASSIGN(const uint64_t stack_size, option_value("--stack-size", parse_size(stack_size_)));
  if (stack_size < 8 || stack_size > 64 << 10)
    return usage_error("--stack-size: the kernel copies from 8 bytes to 64K");
  sampling.stack_size = std::min(static_cast<uint32_t>(stack_size) & ~7U, capture::kMaxStackSize);
  return {};
}

Result<int> see_command_out(const record::RecordOutcome& outcome) {
  if (outcome.launch_error) print_message(outcome.launch_error->message);
  const int32_t pid = outcome.running_pid;
  if (pid == 0) return outcome.command_status.value_or(0);
  if ((!outcome.was_terminated || getpid() == 1) && record::depends_on_us(pid, outcome.has_terminal_input)) {
    print_message(fmt::format("waiting for the command, process {}, to end", pid));
    LOCUS_ASSIGN(const std::optional<int> status, record::wait_for_command(pid, false));
    if (status) return *status;
  }
  print_message(fmt::format("the command runs on, as process {}", pid));
  return 0;
}

std::vector<Option> joined_options(std::initializer_list<std::vector<Option>> lists) {
  std::vector<Option> all;
  for (const std::vector<Option>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

}  // namespace locus::cli
