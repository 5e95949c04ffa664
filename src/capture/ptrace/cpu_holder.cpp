#include "capture/ptrace/cpu_holder.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "capture/scheduling.h"

namespace locus::capture {
namespace {

// How long either side waits for the other, and how long the holder stays once they have met.
constexpr uint64_t kPatience = 150'000;
constexpr uint64_t kLongestMeeting = 2 * kMillisecond;

}  // namespace

CpuHolder::~CpuHolder() {
  {
    const std::lock_guard lock(mutex_);
    finishing_ = true;
  }
  rebook(kNever);
  thread_.join();
}

bool CpuHolder::book(int cpu, uint64_t time) {
  if (cpu == cpu_ && time == booked_) return true;
  if (cpu != cpu_ && (tid_ == 0 || !pin_thread(tid_, cpu))) return false;
  cpu_ = cpu;
  rebook(time);
  return true;
}

void CpuHolder::cancel() {
  if (booked_ != kNever) rebook(kNever);
}

void CpuHolder::rebook(uint64_t time) {
  {
    const std::lock_guard lock(mutex_);
    booked_ = time;
    served_ = kNever;
  }
  rebooked_.notify_one();
}

std::optional<uint64_t> CpuHolder::meet() {
  const uint64_t booking = booked_;
  const uint64_t deadline = std::max(booking, now_ns()) + kPatience;
  met_ = booking;
  while (held_ != booking) {
    if (now_ns() < deadline) continue;
    cancel();
    return std::nullopt;
  }
  return held_since_;
}

void CpuHolder::release(uint64_t next_time) {
  // It is spinning, and sees this without being woken, unless it has given up on us.
  booked_ = next_time;
  if (held_ == kNever) rebook(next_time);
}

void CpuHolder::run() {
  pthread_setname_np(pthread_self(), "locus-hold");
  ask_for_prompt_wakeups();
  tid_ = gettid();
  std::unique_lock lock(mutex_);
  while (!finishing_) {
    const uint64_t booking = booked_;
    if (booking == kNever || booking == served_) {
      rebooked_.wait(lock);
      continue;
    }
    // Only a timer of this very CPU takes it fairly, so even a booking that is due needs a sleep here.
    const int cpu = sched_getcpu();
    const uint64_t now = now_ns();
    const std::chrono::nanoseconds sleep(std::max(booking, now + kShortestSleep) - now);
    if (rebooked_.wait_for(lock, sleep) == std::cv_status::no_timeout) continue;
    if (booked_ != booking || sched_getcpu() != cpu) continue;
    served_ = booking;
    lock.unlock();
    hold(booking);
    lock.lock();
  }
}

void CpuHolder::hold(uint64_t booking) {
  const uint64_t since = now_ns();
  held_since_ = since;
  held_ = booking;
  while (booked_ == booking && now_ns() - since < (met_ == booking ? kLongestMeeting : kPatience)) continue;
  held_ = kNever;
}

}  // namespace locus::capture
