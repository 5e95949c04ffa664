// locus top
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "cli/capture_arguments.h"
#include "cli/operation_options.h"
#include "cli/top_display.h"
#include "process/existing.h"

namespace locus::cli {
namespace {

// While this lives, /dev/null stands in for the terminal. A command that is forked meanwhile can
// neither take the keys nor write over the screen.
class HiddenTerminal {
 public:
  HiddenTerminal() {
    const auto null = open_file("/dev/null", O_RDWR);
    for (int fd = 0; null && fd <= STDERR_FILENO; ++fd) {
      if (isatty(fd) == 0) continue;
      hidden_.emplace_back(fd, fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
      dup2(null->get(), fd);
    }
  }
  ~HiddenTerminal() {
    for (const auto& [fd, copy] : hidden_) dup2(copy.get(), fd);
  }
  HiddenTerminal(const HiddenTerminal&) = delete;
  HiddenTerminal& operator=(const HiddenTerminal&) = delete;

 private:
  std::vector<std::pair<int, UniqueFd>> hidden_;
};

class TopCommand final : public Command {
 public:
  std::vector<Option> options() override {
    return joined_options({target_.options(),
                           {{"--by", &by_, "", "The first view", {"function", "process"}},
                            {"--window", &window_, "DURATION", "Show the samples of this much recent time"},
                            {"--max-tables", &max_tables_, "SIZE",
                             "Start afresh when the known stacks and names take this much"}},
                           sampling_.options(),
                           operation_options_.choosing_options(),
                           operation_options_.reshaping_options()});
  }

  Result<int> run() override {
    options_.all |= target_.empty();
    LOCUS_TRY(target_.read("watch"));
    LOCUS_TRY(sampling_.read());
    LOCUS_ASSIGN(operations_, operation_options_.parse());
    LOCUS_ASSIGN(window_ns_, option_value("--window", parse_duration(window_)));
    if (window_ns_ == 0) return usage_error("--window: the duration must be above zero");
    LOCUS_ASSIGN(table_limit_, option_value("--max-tables", parse_size(max_tables_)));
    options_.warn = [this](const std::string& message) { keep_warning(message); };

    if (output::Terminal::is_usable()) hidden_.emplace();
    const Result<record::RecordOutcome> outcome = watch();
    hidden_.reset();
    const Result<void> closed = outcome && display_ ? display_->close() : Result<void>();
    display_.reset();
    for (const std::string& warning : warnings_) print_warning(warning);
    if (!outcome) return Failure(outcome.error());
    LOCUS_TRY(closed);
    return see_command_out(*outcome);
  }

 private:
  // Stacks and names only accumulate, so memory is bounded by starting a new recording now and then.
  Result<record::RecordOutcome> watch() {
    while (true) {
      const UniqueFd file(memfd_create("locus-top", MFD_CLOEXEC));
      if (!file) return fail_errno("cannot create a file in memory");
      options_.output_fd = file.get();
      following_ = false;
      options_.on_progress = [this](const record::Tally&, uint64_t) { show_progress(); };
      bool stopped_by_display = false;
      options_.should_stop = [&] {
        stopped_by_display = display_->wants_stop();
        return stopped_by_display || earlier_command_has_ended();
      };
      auto outcome = record::record(options_);
      LOCUS_ASSIGN(const bool is_full, following_ ? display_->finish_profile() : Result<bool>(false));
      // It may have ended between two recordings.
      if (!outcome && earlier_command_has_ended()) outcome = record::RecordOutcome{};
      if (!outcome) return outcome;
      if (earlier_command_ != 0) reap_earlier_command(*outcome);
      if (!is_full || !stopped_by_display || outcome->command_status) return outcome;
      if (options_.duration_ns) {
        *options_.duration_ns -= std::min(*options_.duration_ns, outcome->tally.counters.duration_ns);
        if (options_.duration_ns == 0) return outcome;
      }
      if (std::erase_if(options_.pids, process::has_exited) > 0 && options_.pids.empty()) return outcome;
      earlier_command_ = outcome->running_pid;
      options_.command.clear();
      options_.in_child_cgroup = false;
      if (target_.empty()) options_.pids = {earlier_command_};
    }
  }

  void show_progress() {
    if (!display_) {
      hidden_.reset();
      display_.emplace(
          output::LiveView(record::describe_target(options_), window_ns_, by_ == "process", operations_),
          table_limit_);
      if (!warnings_.empty()) display_->set_notice(warnings_.back());
    }
    if (!following_) {
      following_ = true;
      display_->follow(options_.output_fd);
    }
    display_->notice_growth();
  }

  // The screen has room for one line of one; all are printed at the end.
  void keep_warning(const std::string& message) {
    constexpr size_t kMostWarnings = 50;
    if (std::find(warnings_.begin(), warnings_.end(), message) != warnings_.end()) return;
    if (warnings_.size() < kMostWarnings) warnings_.push_back(message);
    if (display_) display_->set_notice(message);
  }

  bool earlier_command_has_ended() const {
    return earlier_command_ != 0 && process::has_exited(earlier_command_);
  }

  void reap_earlier_command(record::RecordOutcome& outcome) const {
    int status = 0;
    const pid_t reaped = waitpid(earlier_command_, &status, WNOHANG);
    if (reaped == 0) {
      outcome.running_pid = earlier_command_;
    } else {
      outcome.command_status = process::exit_status_of(status);
    }
  }

  record::RecordOptions options_{.output = "the live profile"};
  TargetArguments target_{options_};
  SamplingArguments sampling_{options_};
  OperationOptions operation_options_;
  query::Operations operations_;
  std::string by_ = "function";
  std::string window_ = "5s";
  std::string max_tables_ = "32M";
  uint64_t window_ns_ = 0;
  uint64_t table_limit_ = 0;

  std::optional<HiddenTerminal> hidden_;
  std::optional<TopDisplay> display_;
  bool following_ = false;
  std::vector<std::string> warnings_;
  int32_t earlier_command_ = 0;  // launched by a recording before this one
};

const Registration kTopCommand({
    .name = "top",
    .position = 10,
    .summary = "Watch the hottest functions or processes, live",
    .details = R"(Examples:
  sudo locus top                      the whole system
  locus top -p 1234                   a running process
  locus top --by process -- make      a command, whose own output is hidden

Keys: up and down select; c or Enter shows a function's callers, or a process's functions; Esc goes
back; f lists functions and p processes; t sorts by total or self; e takes the next event; space
pauses; q quits. Without a terminal, a table is printed every second.)",
    .create = [] { return std::make_unique<TopCommand>(); },
    .takes_command_line = true,
});

}  // namespace
}  // namespace locus::cli
