// locus stat
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/output_file.h"
#include "base/text.h"
#include "cli/capture_arguments.h"
#include "host/machine.h"
#include "output/report/counts.h"
#include "record/counting.h"

namespace locus::cli {
namespace {

output::CountRow count_row(const capture::Count& count) {
  const capture::Support support = count.availability.support;
  const bool is_clock = count.event.is_clock();
  return {.event = count.event.name,
          .cpu = count.cpu,
          .status = support != capture::Support::available
                        ? capture::kSupportNames[static_cast<size_t>(support)]
                    : count.estimate.count ? "counted"
                                           : "not_counted",
          .reason = count.availability.reason,
          .count = count.estimate.count,
          .scale = count.event.scale,
          .unit = is_clock ? "ns" : count.event.unit,
          .raw = count.estimate.sum.value,
          .enabled_ns = count.estimate.sum.enabled_ns,
          .running_ns = count.estimate.sum.running_ns,
          // A clock counts the time in the kernel all the same.
          .user_only = count.availability.user_only && !is_clock};
}

class StatCommand final : public Command {
 public:
  std::vector<Option> options() override {
    return joined_options(
        {target_.options(),
         {{"-C,--cpu", &cpu_list_, "LIST", "Only these CPUs, as in 0-3,8; implies -a"},
          {"--per-cpu", &counting_.per_cpu, "", "A count for each CPU"},
          {"-e,--event", &events_, "EVENT", "What to count; may be repeated"},
          {"-I,--interval", &interval_, "DURATION", "Also print the counts of each interval: 1, 100ms"},
          {"--format", &format_, "", "How to print the counts", {"text", "json", "csv"}},
          {"-o,--output", &path_, "FILE", "Write them here, apart from the command's output"}}});
  }

  Result<int> run() override {
    LOCUS_TRY(read_arguments());
    UniqueFd file;
    if (!path_.empty() && path_ != "-") {
      LOCUS_ASSIGN(OutputFile output, OutputFile::prepare(path_, OutputFile::Use::growing, 0666));
      LOCUS_TRY(output.put_in_place());
      file = output.take_descriptor();
    }
    output::Sink out(file ? file.get() : STDOUT_FILENO, file ? path_ : "the output");
    subject_.warn = print_warning;
    counting_.on_reading = [&](const record::CountReading& reading) { return print(reading, out); };
    LOCUS_ASSIGN(const record::RecordOutcome outcome, record::count_events(subject_, counting_));
    return see_command_out(outcome);
  }

 private:
  Result<void> read_arguments() {
    const bool in_cgroup = !subject_.cgroup.empty() || !subject_.container.empty();
    subject_.all |= !cpu_list_.empty() && !in_cgroup;
    LOCUS_TRY(target_.read("count"));
    if (counting_.per_cpu && !subject_.all && !in_cgroup)
      return usage_error("--per-cpu goes with -a, -C, --cgroup or --container");
    LOCUS_TRY(read_cpus());
    if (!interval_.empty()) {
      LOCUS_ASSIGN(counting_.interval_ns, option_value("-I", parse_duration(interval_)));
      if (counting_.interval_ns < kMillisecond) return usage_error("-I: the shortest interval is 1ms");
    }
    if (events_.empty()) {
      events_ = {subject_.all ? "cpu-clock" : "task-clock",
                 "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"};
    }
    LOCUS_ASSIGN(counting_.events, option_value("-e", host::parse_events(events_)));
    return {};
  }

  Result<void> read_cpus() {
    counting_.cpus = host::online_cpus();
    if (cpu_list_.empty()) return {};
    std::vector<int> chosen;
    for (const std::string_view range : split(cpu_list_, ',')) {
      const std::vector<int> cpus = host::parse_cpu_list(range);
      if (cpus.empty()) return usage_error(fmt::format("-C: '{}' is not a CPU or a range of them", range));
      for (const int cpu : cpus) {
        if (std::count(counting_.cpus.begin(), counting_.cpus.end(), cpu) == 0)
          return usage_error(fmt::format("-C: CPU {} is not online", cpu));
        if (std::count(chosen.begin(), chosen.end(), cpu) == 0) chosen.push_back(cpu);
      }
    }
    if (chosen.empty()) return usage_error("-C: a CPU is missing");
    counting_.cpus = chosen;
    return {};
  }

  Result<void> print(const record::CountReading& reading, output::Sink& out) {
    output::CountTable table{.target = record::describe_target(subject_),
                             .is_first = !has_printed_,
                             .is_total = reading.is_total,
                             .time_ns = reading.time_ns,
                             .duration_ns = reading.duration_ns};
    has_printed_ = true;
    if (!cpu_list_.empty()) table.target = (subject_.all ? "CPU " : table.target + " on CPU ") + cpu_list_;
    for (const capture::Count& count : reading.counts) table.rows.push_back(count_row(count));
    if (format_ == "text") output::write_counts_text(table, out);
    if (format_ == "json") output::write_counts_json(table, out);
    if (format_ == "csv") output::write_counts_csv(table, out);
    return out.finish();
  }

  record::RecordOptions subject_;
  record::CountOptions counting_;
  TargetArguments target_{subject_};
  std::vector<std::string> events_;
  std::string cpu_list_;
  std::string interval_;
  std::string format_ = "text";
  std::string path_;
  bool has_printed_ = false;
};

const Registration kStatCommand({
    .name = "stat",
    .position = 12,
    .summary = "Count events for a command, running processes or CPUs",
    .details = R"(Examples:
  locus stat -- make                                time, switches, faults, cycles and branches
  locus stat -e cache-misses,cache-references -p 1234 -d 10
  sudo locus stat -a -I 1 --format csv              the whole system, second by second
  sudo locus stat -e 'syscalls:sys_enter_read*' -- ./program

'locus events' lists the events. A count that had a hardware counter for only part of the time is
scaled up, and says so. The exit status is the command's.)",
    .create = [] { return std::make_unique<StatCommand>(); },
    .takes_command_line = true,
});

}  // namespace
}  // namespace locus::cli
