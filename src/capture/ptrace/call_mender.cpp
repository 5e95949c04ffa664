#include "capture/ptrace/call_mender.h"

#include <sys/ptrace.h>

#include <algorithm>

#include "base/clock.h"

namespace locus::capture {
namespace {

// If it does not, the signal is ignored or ends the process.
bool has_handler(int32_t tid, int signal) {
  const auto status = process::read_status(tid);
  return !status || (status->caught_signals >> static_cast<unsigned>(signal - 1) & 1U) != 0;
}

// The thread has got a CPU once since it was seen asleep, which was for this stop.
uint64_t asleep_since(Tracee& tracee, uint64_t now) {
  const auto times = tracee.files.times();
  return times && tracee.asleep && times->runs == tracee.asleep->runs + 1 ? tracee.asleep->since : now;
}

}  // namespace

// `signal` is 0 for a trap.
void CallMender::mend(Tracee& tracee, StoppedThread& thread, int signal) {
  const uint64_t now = now_ns();
  const bool has_failed = thread.call_number() && thread.result() == -EINTR;
  auto call = is_letting_go_ ? std::nullopt
                             : ResumedCall::find(thread, now, has_failed ? asleep_since(tracee, now) : now);
  if (!call) return thread.restart_interrupted_call();
  if (signal != 0 && has_handler(tracee.tid, signal)) return;
  call->start();
  calls_.emplace(tracee.tid, Followed{std::move(*call)});
}

void CallMender::on_trap(Tracee& tracee, StoppedThread& thread, bool was_blocked) {
  if (!calls_.contains(tracee.tid)) mend(tracee, thread, 0);
  const auto followed = calls_.find(tracee.tid);
  if (followed == calls_.end()) return;
  followed->second.is_interrupted = false;
  if (was_blocked) followed->second.call.count_time_asleep();
}

void CallMender::on_signal(Tracee& tracee, int signal) {
  if (!calls_.contains(tracee.tid)) {
    if (auto thread = StoppedThread::read(tracee.tid)) mend(tracee, *thread, signal);
  } else if (has_handler(tracee.tid, signal)) {
    abandon(tracee.tid);
  }
  const auto followed = calls_.find(tracee.tid);
  if (followed == calls_.end()) return;
  followed->second.is_interrupted = false;
  followed->second.call.count_time_asleep();
}

void CallMender::abandon(int32_t tid) {
  if (auto followed = calls_.extract(tid)) followed.mapped().call.abandon();
}

bool CallMender::is_at_exit(int32_t tid) const {
  const auto followed = calls_.find(tid);
  return followed != calls_.end() && followed->second.call.is_inside();
}

void CallMender::on_call_stop(Tracee& tracee, const std::optional<StoppedThread>& thread) {
  const auto followed = calls_.find(tracee.tid);
  if (followed == calls_.end()) return;
  // Any stop takes the place of one that was asked for.
  followed->second.is_interrupted = false;
  ResumedCall& call = followed->second.call;
  if (!call.is_inside()) {
    call.on_entry();
    // It runs once more, within the same wait.
    if (tracee.wait) ++tracee.wait->runs;
  } else if (!thread || !call.on_exit(*thread, now_ns())) {
    calls_.erase(followed);
  }
}

int CallMender::continuation(int32_t tid) const {
  return calls_.contains(tid) ? PTRACE_SYSCALL : PTRACE_CONT;
}

uint64_t CallMender::time_out_calls() {
  const uint64_t now = calls_.empty() ? 0 : now_ns();
  uint64_t next = UINT64_MAX;
  for (auto& [tid, followed] : calls_) {
    if (followed.is_interrupted || !followed.call.is_inside()) continue;
    if (followed.call.deadline() > now) {
      next = std::min(next, followed.call.deadline());
    } else {
      followed.is_interrupted = true;
      trace_request(PTRACE_INTERRUPT, tid);
    }
  }
  return next;
}

void CallMender::cut_transfers() {
  is_letting_go_ = true;
  for (auto& [tid, followed] : calls_) {
    if (followed.call.is_transfer()) followed.call.end_at_next_stop();
  }
}

bool CallMender::is_busy() const {
  return std::ranges::any_of(calls_, [](const auto& entry) {
    return entry.second.call.is_transfer() || entry.second.is_interrupted;
  });
}

}  // namespace locus::capture
