#include "record/counting.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "host/machine.h"
#include "process/existing.h"
#include "record/stop_signals.h"

namespace locus::record {
namespace {

constexpr uint64_t kExitCheckInterval = 50 * kMillisecond;
// Ctrl-C reaches the command too, whose last work and status belong to the result.
constexpr uint64_t kCommandGrace = 500 * kMillisecond;

class CountingRun {
 public:
  CountingRun(const RecordOptions& subject, const CountOptions& options, StopSignals signals)
      : subject_(subject), options_(options), signals_(std::move(signals)) {}

  Result<RecordOutcome> run() {
    if (!subject_.command.empty()) {
      LOCUS_ASSIGN(command_, process::LaunchedCommand::prepare(subject_.command, signals_.original_mask(),
                                                               STDOUT_FILENO));
      signals_.set_command(command_->pid());
    }
    LOCUS_ASSIGN(const capture::Target target, resolve_target(subject_, command_ ? &*command_ : nullptr));
    LOCUS_ASSIGN(counters_, capture::Counters::open(target, options_.cpus, options_.events, subject_.warn));
    counters_.start();
    start_ = last_reading_ = now_ns();
    RecordOutcome outcome;
    if (command_) {
      command_->release();
      if (const auto started = command_->wait_for_exec(); !started) outcome.launch_error = started.error();
    }
    if (!outcome.launch_error) LOCUS_TRY(count_until_done());
    if (command_) outcome.take_state_of(*command_);
    outcome.was_terminated = was_terminated_;
    return outcome;
  }

 private:
  Result<void> count_until_done() {
    const uint64_t interval = options_.interval_ns;
    if (subject_.duration_ns) deadline_ = start_ + *subject_.duration_ns;
    while (true) {
      // Intervals keep to a grid, so that a late one does not delay the rest.
      const uint64_t next =
          interval == 0 ? UINT64_MAX : last_reading_ + interval - (last_reading_ - start_) % interval;
      if (wait_until(std::min(next, deadline_)) || now_ns() >= deadline_) break;
      if (now_ns() >= next) LOCUS_TRY(take_reading());
    }
    LOCUS_TRY(take_reading());
    const uint64_t elapsed = last_reading_ - start_;
    return options_.on_reading({true, elapsed, elapsed, counters_.total(options_.per_cpu)});
  }

  Result<void> take_reading() {
    counters_.read();
    const uint64_t previous = std::exchange(last_reading_, now_ns());
    if (options_.interval_ns == 0) return {};
    return options_.on_reading(
        {false, last_reading_ - start_, last_reading_ - previous, counters_.interval(options_.per_cpu)});
  }

  // May return sooner. True if the target has ended.
  bool wait_until(uint64_t time) {
    const bool watches_pids = !command_ && !subject_.pids.empty();
    const uint64_t wait =
        std::min(time - std::min(time, now_ns()), watches_pids ? kExitCheckInterval : 3600 * kSecond);
    const timespec timeout{static_cast<time_t>(wait / kSecond), static_cast<long>(wait % kSecond)};
    pollfd signalled{.fd = signals_.fd(), .events = POLLIN};
    ppoll(&signalled, 1, &timeout, nullptr);
    const StopSignals::Received received = signals_.read();
    was_terminated_ |= received.terminate;
    if (received.stop) {
      deadline_ = std::min(deadline_, now_ns() + (command_ && !stop_asked_ ? kCommandGrace : 0));
      stop_asked_ = true;
    }
    if (command_) return command_->reap(false);
    return watches_pids && std::all_of(subject_.pids.begin(), subject_.pids.end(), process::has_exited);
  }

  const RecordOptions& subject_;
  const CountOptions& options_;
  StopSignals signals_;
  std::optional<process::LaunchedCommand> command_;
  capture::Counters counters_;
  uint64_t start_ = 0;
  uint64_t last_reading_ = 0;
  uint64_t deadline_ = UINT64_MAX;
  bool stop_asked_ = false;
  bool was_terminated_ = false;
};

}  // namespace

Result<RecordOutcome> count_events(const RecordOptions& subject, const CountOptions& options) {
  if (!subject.pids.empty() && !host::proc_is_ours())
    return fail("-p needs a /proc that shows our own PID namespace\nMount it: mount -t proc proc /proc");
  LOCUS_ASSIGN(StopSignals signals, StopSignals::take_over());
  return CountingRun(subject, options, std::move(signals)).run();
}

}  // namespace locus::record
