#include "record/pipeline/wait_tracker.h"

#include <linux/futex.h>

#include "profile/format.h"
#include "record/tracking/globals.h"

namespace locus::record {
namespace {

// No register tells which system call it is on every architecture. The reader checks that by the stack.
bool could_be_futex_wait(const std::array<uint64_t, 2>& arguments) {
  constexpr uint64_t kLowestAddress = 4096;
  constexpr uint32_t kLockPi2 = 13;
  const uint32_t operation = static_cast<uint32_t>(arguments[1]) & static_cast<uint32_t>(FUTEX_CMD_MASK);
  return arguments[0] >= kLowestAddress && arguments[0] % 4 == 0 &&
         (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET || operation == FUTEX_LOCK_PI ||
          operation == FUTEX_WAIT_REQUEUE_PI || operation == kLockPi2);
}

void add_attribute(std::vector<profile::NamedAttribute>& attributes, std::string_view key, uint64_t value) {
  attributes.push_back({std::string(key), value});
}

uint64_t length_until(const profile::Sample& wait, uint64_t time_ns) {
  return time_ns - std::min(time_ns, wait.time_ns);
}

}  // namespace

std::vector<profile::NamedAttribute> WaitTracker::describe_futex(const events::Sample& sample,
                                                                 TrackedProcess& process) const {
  std::vector<profile::NamedAttribute> attributes;
  if (!stores_futexes_) return attributes;
  const auto arguments = sample.call_arguments[0] == 0 && sample.arch != nullptr
                             ? arch::system_call_arguments(*sample.arch, *sample.registers)
                             : sample.call_arguments;
  if (!could_be_futex_wait(arguments)) return attributes;
  add_attribute(attributes, profile::kFutexKey, arguments[0]);
  if (const std::string& name = name_of_global(process, RuntimeAddress(arguments[0])); !name.empty())
    attributes.push_back({std::string(profile::kSymbolKey), name});
  return attributes;
}

void WaitTracker::begin(const events::Sample& sample, const profile::Sample& placed, TrackedProcess& process,
                        size_t script_frames, std::vector<KeptFrame> frames) {
  Wait& wait = waits_[sample.tid];
  wait = {
      placed,           sample.pid, sample.is_announced_late, script_frames, describe_futex(sample, process),
      std::move(frames)};
  // The earlier part is closed, so this one holds the wait from its beginning.
  if (sample.is_announced_late) wait.sample.time_ns = rows_.relative(sample.time);
}

void WaitTracker::on_waker(const events::Sample& sample, const profile::Sample& placed) {
  // The perf engine may tell of one wake-up twice, once without the user stack.
  Waker& waker = wakers_[sample.woken_tid];
  if (placed.end == StackEnd::kernel_only && waker.time != 0 && waker.thread == placed.thread &&
      waits_.contains(sample.woken_tid))
    return;
  waker = {sample.time, placed.stack, placed.thread};
}

std::optional<WaitTracker::Waker> WaitTracker::take_waker(int32_t tid, uint64_t not_before) {
  const auto entry = wakers_.extract(tid);
  if (!entry || rows_.relative(entry.mapped().time) < not_before) return std::nullopt;
  return entry.mapped();
}

void WaitTracker::on_ended(const events::Sample& sample, const profile::Sample& placed,
                           TrackedProcess& process, size_t script_frames) {
  if (!sample.ended_wait) return;
  const events::EndedWait& ended = *sample.ended_wait;
  const uint64_t end = ended.since + ended.length;
  Wait wait{.sample = placed, .attributes = describe_futex(sample, process)};
  wait.sample.time_ns = rows_.relative(ended.since);
  uint64_t period = sample.period;
  if (auto open = waits_.extract(sample.tid)) {
    // It is this wait, or its rest after a rotation; or an earlier one, whose end was lost.
    Wait& announced = open.mapped();
    // A runtime that has exited since can no longer be asked for its frames.
    if (announced.sample.time_ns >= wait.sample.time_ns && announced.script_frames > script_frames &&
        announced.sample.end == StackEnd::complete) {
      wait.sample.stack = announced.sample.stack;
      wait.sample.end = announced.sample.end;
      wait.sample.cut = announced.sample.cut;
    }
    wait.sample.time_ns = std::max(wait.sample.time_ns, announced.sample.time_ns);
    store(announced, length_until(announced.sample, wait.sample.time_ns));
    if (period == ended.length) period = length_until(wait.sample, rows_.relative(end));
  }
  if (period > ended.length) add_attribute(wait.attributes, profile::kLengthKey, ended.length);
  if (ended.is_first) add_attribute(wait.attributes, profile::kFirstKey, 1);
  const auto waker = take_waker(sample.tid, rows_.relative(std::max(ended.runnable_since, ended.since)));
  if (ended.runnable_since != 0)
    add_attribute(wait.attributes, profile::kRunnableKey,
                  std::min({end - std::min(end, ended.runnable_since), ended.length, period}));
  store(wait, period, waker);
}

void WaitTracker::on_running(const events::Sample& sample) {
  if (waits_.empty()) return;
  const auto found = waits_.find(sample.tid);
  // A timer can fire in the moment between a thread getting the CPU and the engine's word of that.
  if (found != waits_.end() && !(found->second.is_announced_late && sample.in_kernel && !sample.begins_wait))
    end(sample);
}

void WaitTracker::end(const events::Origin& thread) {
  auto open = waits_.extract(thread.tid);
  const auto waker = take_waker(thread.tid, open ? open.mapped().sample.time_ns : 0);
  if (!open) return;
  Wait& wait = open.mapped();
  if (waker)
    add_attribute(wait.attributes, profile::kRunnableKey, thread.time - std::min(thread.time, waker->time));
  store(wait, length_until(wait.sample, rows_.relative(thread.time)), waker);
}

profile::Sample WaitTracker::with_details(const Wait& wait, const std::optional<Waker>& waker) {
  profile::Sample sample = wait.sample;
  const Waker second = waker.value_or(Waker());
  if (waker || !wait.attributes.empty())
    sample.details = rows_.writer().add_details(wait.attributes, second.stack, second.thread);
  return sample;
}

void WaitTracker::store(Wait& wait, uint64_t period, const std::optional<Waker>& waker) {
  std::optional<profile::Sample> finished;
  if (period > 0) {
    finished = with_details(wait, waker);
    finished->period = period;
    on_stored_(*finished);
  }
  if (wait.interval) {
    rows_.writer().close_interval(*wait.interval, finished);
  } else if (finished) {
    rows_.writer().add_sample(*finished);
  }
  wait.interval.reset();
}

void WaitTracker::store_open() {
  for (auto& [tid, wait] : waits_) {
    if (!wait.interval) wait.interval = rows_.writer().open_interval(with_details(wait, std::nullopt));
  }
}

void WaitTracker::store_until(uint64_t time_ns) {
  for (auto& [tid, wait] : waits_) store(wait, length_until(wait.sample, time_ns));
  wakers_.clear();
}

void WaitTracker::carry_over(uint64_t boundary) {
  absl::erase_if(waits_, [&](auto& wait) { return !carry_over(wait.first, wait.second, boundary); });
}

// False if its process is gone.
bool WaitTracker::carry_over(int32_t tid, Wait& wait, uint64_t boundary) {
  TrackedProcess* process = processes_.find(wait.pid);
  if (process == nullptr) return false;
  wait.sample.time_ns = boundary;
  wait.sample.stack = rows_.stack(wait.frames);
  wait.sample.thread = rows_.thread(*process, tid, processes_.thread_of(*process, tid));
  return true;
}

}  // namespace locus::record
