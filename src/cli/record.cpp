// locus record
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/capture_arguments.h"
#include "cli/input.h"

namespace locus::cli {
namespace {

// One line on the terminal that is written over, and cleared before anything else is printed.
class LiveCount {
 public:
  void show(const record::Tally& tally, uint64_t elapsed_ns) {
    // Short commands get none, and nor does a job in the background.
    if (elapsed_ns < kSecond / 2 || tcgetpgrp(STDERR_FILENO) != getpgrp()) return;
    const std::string lost =
        tally.counters.lost == 0 ? "" : fmt::format(", {} lost", with_commas(tally.counters.lost));
    // The cursor goes back to the start, so that the command's own output replaces the line.
    std::ignore =
        write_all(STDERR_FILENO, fmt::format("\r\033[Klocus: {} samples{} in {} s\r",
                                             with_commas(tally.samples), lost, elapsed_ns / kSecond));
    shown_ = true;
  }
  void clear() {
    if (shown_) std::ignore = write_all(STDERR_FILENO, "\r\033[K");
    shown_ = false;
  }

 private:
  bool shown_ = false;
};

std::string recording_summary(const record::RecordOutcome& outcome) {
  const record::Tally& tally = outcome.tally;
  std::string text = fmt::format("{} sample{} in {}", with_commas(tally.samples),
                                 tally.samples == 1 ? "" : "s", format_duration(tally.counters.duration_ns));
  for (size_t event = 0; event < tally.stacks.size(); ++event) {
    const auto [unwound, whole] = tally.stacks[event];
    if (unwound == 0) continue;
    // Rounded down, so that 100% means all.
    const int tenths = whole == unwound ? 1000
                                        : std::min(999, static_cast<int>(1000.0 * static_cast<double>(whole) /
                                                                         static_cast<double>(unwound)));
    text += fmt::format(", {}.{}% whole stacks", tenths / 10, tenths % 10);
    if (outcome.event_names.size() > 1) text += " in " + outcome.event_names[event];
  }
  text += fmt::format(", {} lost", with_commas(tally.counters.lost));
  if (tally.counters.unsampled_ns > std::max(10 * kMillisecond, tally.counters.duration_ns / 20)) {
    text += fmt::format(", {} unsampled", format_duration(tally.counters.unsampled_ns));
  }
  const std::string files = outcome.file_count == 1 ? "" : with_commas(outcome.file_count) + " files to ";
  return text + fmt::format("; wrote {}{} ({})", files, outcome.path, format_size(outcome.file_size));
}

// "10m" is an age and "10M" a size. A bare number could be either, or a count of files.
Result<void> add_keep_limit(std::string_view text, record::KeepLimits& limits) {
  const bool has_unit = !text.empty() && std::isalpha(static_cast<unsigned char>(text.back())) != 0;
  std::string_view size_text = text;
  for (const std::string_view suffix : {"B", "i"})
    size_text.remove_suffix(size_text.ends_with(suffix) ? 1 : 0);
  const uint64_t age = parse_duration(text).value_or(0);
  const uint64_t size = parse_size(size_text).value_or(0);
  if (!has_unit || (age == 0 && size == 0))
    return usage_error(
        fmt::format("--keep: '{}' is neither an age, as in 30m or 7d, nor a size, as in 500M", text));
  std::optional<uint64_t>& limit = age != 0 ? limits.age_ns : limits.bytes;
  limit = age != 0 ? age : size;
  return {};
}

class RecordCommand final : public Command {
 public:
  std::vector<Option> options() override {
    return joined_options(
        {target_.options(),
         {
             {"-o,--output", &options_.output, "FILE",
              "The profile; %h is the host, %p the PID, %q{VAR} a variable"},
             {"--delay", &delay_, "DURATION", "Start sampling after this long"},
             {"--rotate", &rotate_, "DURATION", "Begin a new file this often; -o then names a directory"},
             {"--keep", &keep_, "AGE|SIZE", "With --rotate, delete the oldest files beyond this: 7d, 2G"},
             {"--label", &labels_, "KEY=VALUE", "Tag the recording; may be repeated"},
             {"--embed", &options_.embed, "", "Store the sampled functions' code and source, for annotate"},
             {"--off-cpu", &options_.sampling.off_cpu, "",
              "Also record the time that threads wait, as the event off-cpu"},
             {"--wall", &options_.sampling.wall, "",
              "As --off-cpu, with who ended each wait and the addresses of locks"},
             {.names = "--alloc",
              .target = &alloc_,
              .help = "Also sample allocations, one for each 512K bytes, or with --alloc=MEAN for each MEAN",
              .implied_value = "512K"},
         },
         sampling_.options()});
  }

  Result<int> run() override {
    LOCUS_TRY(target_.read("record"));
    LOCUS_TRY(sampling_.read());
    if (options_.output.empty() || options_.output == "-") return usage_error("-o: give the name of a file");
    if (!delay_.empty()) {
      LOCUS_ASSIGN(options_.delay_ns, option_value("--delay", parse_duration(delay_)));
    }
    options_.sampling.off_cpu |= options_.sampling.wall;
    LOCUS_TRY(read_alloc());
    LOCUS_TRY(read_rotation());
    LOCUS_TRY(read_labels());
    LiveCount live_count;
    options_.warn = [&](const std::string& message) {
      live_count.clear();
      print_warning(message);
    };
    options_.on_progress = [&](const record::Tally& tally, uint64_t elapsed_ns) {
      live_count.show(tally, elapsed_ns);
    };
    const auto outcome = record::record(options_);
    live_count.clear();
    if (!outcome) return Failure(outcome.error());

    if (!outcome->launch_error) print_message(recording_summary(*outcome));
    return see_command_out(*outcome);
  }

 private:
  Result<void> read_alloc() {
    if (alloc_.empty()) return {};
    std::string_view mean = alloc_;
    for (const std::string_view suffix : {"B", "i"}) mean.remove_suffix(mean.ends_with(suffix) ? 1 : 0);
    LOCUS_ASSIGN(options_.sampling.alloc_mean, option_value("--alloc", parse_size(mean)));
    if (options_.sampling.alloc_mean == 0 || options_.sampling.alloc_mean > uint64_t{1} << 30U)
      return usage_error("--alloc: give a mean from 1 byte to 1G");
    if (options_.sampling.call_graph != capture::CallGraph::dwarf)
      return usage_error("--alloc always unwinds: leave out --call-graph");
    return {};
  }

  Result<void> read_rotation() {
    if (rotate_.empty()) return keep_.empty() ? Result<void>() : usage_error("--keep goes with --rotate");
    LOCUS_ASSIGN(options_.rotate_ns, option_value("--rotate", parse_duration(rotate_)));
    if (options_.rotate_ns < 100 * kMillisecond) return usage_error("--rotate: give 100ms or more");
    if (options_.output == kDefaultProfile) return usage_error("--rotate needs a directory: give -o DIR");
    for (const std::string& list : keep_) {
      if (split(list, ',').empty()) return usage_error("--keep: an age or a size is missing");
      for (const std::string_view limit : split(list, ',')) LOCUS_TRY(add_keep_limit(limit, options_.keep));
    }
    return {};
  }

  Result<void> read_labels() {
    for (const std::string& text : labels_) {
      LOCUS_ASSIGN(profile::Label label, parse_label(text));
      for (const profile::Label& earlier : options_.labels) {
        if (earlier.key == label.key)
          return usage_error(fmt::format("--label: {} is given twice", label.key));
      }
      options_.labels.push_back(std::move(label));
    }
    return {};
  }

  record::RecordOptions options_{.output = kDefaultProfile};
  TargetArguments target_{options_};
  SamplingArguments sampling_{options_};
  std::string alloc_;
  std::string delay_;
  std::string rotate_;
  std::vector<std::string> keep_;
  std::vector<std::string> labels_;
};

const Registration kRecordCommand({
    .name = "record",
    .position = 0,
    .summary = "Profile a command, running processes, a container or the whole system",
    .details = R"(Examples:
  locus record -- g++ -O2 -c big.cpp         a command, with all that it starts
  locus record -p 1234 -d 30                 a running process, for 30 seconds
  locus record --container 3f2a9c -d 1m      a container
  sudo locus record -a -- make               the whole system, while make runs
  sudo locus record --wall -- ./program      where the wall time goes, and whose fault it is
  locus record --alloc -- ./program          who allocates, what is live at the peak, what leaks
  sudo locus record -e uprobe:libc:write -- ./program     who calls a function, and how often
  locus record -e cycles:u -e page-faults -- ./program
  sudo locus record -a -F 19 --rotate 1m --keep 7d -o profiles    always on

--alloc preloads a small library into the command.
'locus events' lists the events. Add :u to one for user code only, or :k for the kernel only.

Ctrl-C, SIGTERM and -d finish the profile. locus sends the command no signal of its own, so it may run on.
locus waits for it then if it reads the terminal, or if locus is PID 1.
An earlier FILE is kept as FILE.old. The exit status is the command's.)",
    .create = [] { return std::make_unique<RecordCommand>(); },
    .takes_command_line = true,
});

}  // namespace
}  // namespace locus::cli
