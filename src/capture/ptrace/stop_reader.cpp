#include "capture/ptrace/stop_reader.h"

#include <sys/wait.h>

#include <algorithm>

#include "base/clock.h"

namespace locus::capture {
namespace {

constexpr size_t kManyTracees = 256;
constexpr size_t kMostExpected = 4;
constexpr unsigned kSweepsInBurst = 8;
// A stop whose signal has merged with another's may wait this long, for each tracee that there is.
constexpr uint64_t kSweepIntervalPerTracee = 4000;
constexpr int kWaitOptions = WNOHANG | __WALL | __WNOTHREAD;

}  // namespace

bool StopReader::take_signal(uint64_t deadline) {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  const uint64_t left = deadline - std::min(deadline, now_ns());
  const timespec timeout{static_cast<time_t>(left / kSecond), static_cast<long>(left % kSecond)};
  siginfo_t info{};
  if (sigtimedwait(&child, &info, &timeout) != SIGCHLD) return errno != EAGAIN;
  if (info.si_code > 0) expect(info.si_pid);
  untried_ = expected_.size();
  owes_sweep_ = true;
  return true;
}

bool StopReader::wait(Sampler::Pause pause) {
  const uint64_t until = owes_sweep_ ? std::min(pause.until, next_sweep_) : pause.until;
  while (pause.spins && now_ns() < until) {
    if (take_signal(0)) return true;
  }
  return take_signal(until) || until < pause.until;
}

void StopReader::expect(int32_t tid) {
  std::erase(expected_, tid);
  if (expected_.size() == kMostExpected) expected_.pop_front();
  expected_.push_back(tid);
  untried_ = expected_.size();
}

std::optional<StopReader::Stop> StopReader::next(const std::map<int32_t, Tracee>& tracees) {
  Stop stop;
  const bool is_crowded = tracees.size() >= kManyTracees;
  while (is_crowded && untried_ > 0) {
    stop.tid = waitpid(expected_[--untried_], &stop.status, kWaitOptions);
    if (stop.tid > 0) return stop;
  }
  for (; !in_burst_.empty(); in_burst_.pop_back()) {
    stop.tid = waitpid(in_burst_.back(), &stop.status, kWaitOptions);
    if (stop.tid > 0) return stop;
  }
  if (is_crowded && now_ns() < next_sweep_) return std::nullopt;
  stop.tid = waitpid(-1, &stop.status, reaps_orphans_ ? kWaitOptions & ~__WNOTHREAD : kWaitOptions);
  // When many stop together, as at an exit, going through all for each would take quadratic time.
  fruitful_sweeps_ = stop.tid > 0 && is_crowded ? fruitful_sweeps_ + 1 : 0;
  if (fruitful_sweeps_ >= kSweepsInBurst) {
    fruitful_sweeps_ = 0;
    for (const auto& entry : tracees) in_burst_.push_back(entry.first);
  }
  if (stop.tid > 0) return stop;
  has_tracees_ = stop.tid == 0;
  owes_sweep_ = false;
  next_sweep_ = is_crowded ? now_ns() + tracees.size() * kSweepIntervalPerTracee : 0;
  return std::nullopt;
}

}  // namespace locus::capture
