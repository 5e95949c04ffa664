#include "capture/ptrace/sampler.h"

#include <sys/ptrace.h>

#include <algorithm>

#include "base/clock.h"
#include "capture/ptrace/stack_copy.h"
#include "capture/scheduling.h"

namespace locus::capture {
namespace {

// A stop that was asked for nearly always comes within this time.
constexpr uint64_t kStopLatency = 100'000;
// From our timer's interrupt to our first reading of the clock.
constexpr uint64_t kWakeLatency = 20'000;
constexpr uint64_t kDormantAfter = 50 * kMillisecond;
constexpr size_t kDormantChecksAtOnce = 32;
// In a crowd, threads become dormant sooner; and while none of those wakes, they are checked less often.
constexpr size_t kCrowd = 128;
constexpr size_t kDormantChecksInQuietCrowd = 8;
// A sample stands for at most this much earlier CPU time, or this many periods if that is more.
constexpr uint64_t kHeaviestSample = 20 * kMillisecond;
constexpr uint64_t kMostPeriodsInSample = 8;
// However deep its stack, a thread runs for this many times as long as it is held.
constexpr uint64_t kRunTimeForHoldTime = 6;
// What a stop costs the thread, besides our own work.
constexpr uint64_t kStopOverhead = 15'000;
// The user is told once this many more samples have been put off than have not.
constexpr unsigned kDelaysWorthANote = 16;
// We wake this long before the holder, so that it need not wait for us.
constexpr uint64_t kLeadOverHolder = 30'000;
constexpr unsigned kMostMissesCounted = 8;
// How long an interrupt from another CPU is on its way, and the share of samples that this may misplace.
constexpr double kInterruptLatency = 3000;
constexpr double kToleratedBias = 0.025;
constexpr double kSamplesRemembered = 64;

bool needs_visits(const Tracee& tracee) { return tracee.kernel_entry_share > kToleratedBias; }

// A stop shows whether it met a system call, but not whether it met a page fault.
void note_kernel_entries(Tracee& tracee, bool met_call, uint64_t cpu_ns) {
  const auto faults = static_cast<double>(std::exchange(tracee.new_faults, 0));
  const double share = met_call ? 1 : std::min(1.0, faults * kInterruptLatency / static_cast<double>(cpu_ns));
  tracee.kernel_entry_share += (share - tracee.kernel_entry_share) / kSamplesRemembered;
}

bool is_closed(int32_t tid) {
  const auto maps = process::read_maps(tid);
  return !maps && maps.error().code == EACCES;
}

}  // namespace

Sampler::Sampler(const Sampling& sampling, EventQueue& queue)
    : sampling_(sampling),
      queue_(queue),
      waits_(sampling, queue),
      period_(sampling.period != 0 ? sampling.period : kSecond / sampling.frequency),
      random_(static_cast<uint32_t>(now_ns())) {
  sched_getaffinity(0, sizeof allowed_cpus_, &allowed_cpus_);
}

void Sampler::watch(Tracee& tracee) {
  const uint64_t now = now_ns();
  tracee.seen = tracee.files.times().value_or(TaskTimes{});
  tracee.counted_cpu = tracee.weighted_cpu = tracee.seen.cpu_ns;
  tracee.explained_until = tracee.last_look = now;
  activate(tracee, now);
  // At a random phase, so that a thread that lives for less than a period has its chance.
  tracee.due += std::uniform_int_distribution<uint64_t>(0, period_)(random_);
}

void Sampler::forget(Tracee& tracee) {
  on_stop(tracee, nullptr);
  if (std::erase(active_, &tracee) + std::erase(dormant_, &tracee) > 0) count_time(tracee);
}

void Sampler::forget_all() {
  for (Tracee* tracee : std::exchange(active_, {})) count_time(*tracee);
  for (Tracee* tracee : std::exchange(dormant_, {})) count_time(*tracee);
}

std::optional<TaskTimes> Sampler::count_time(Tracee& tracee) {
  const auto times = tracee.files.times();
  if (!times || times->cpu_ns < tracee.counted_cpu) return std::nullopt;
  const uint64_t more = times->cpu_ns - std::exchange(tracee.counted_cpu, times->cpu_ns);
  cpu_time_ns_ += more;
  tracee.explained_until += more;
  return times;
}

std::optional<TaskState> Sampler::locate(Tracee& tracee) {
  auto task = tracee.files.state();
  if (!task) return task;
  tracee.cpu = task->cpu;
  tracee.new_faults += task->faults - std::min(task->faults, std::exchange(tracee.faults, task->faults));
  if (task->comm != tracee.comm) {
    tracee.comm = task->comm;
    queue_.push_rename(tracee.at(now_ns()), tracee.comm);
  }
  return task;
}

void Sampler::activate(Tracee& tracee, uint64_t now) {
  locate(tracee);
  tracee.due = tracee.last_seen_running = now;
  active_.push_back(&tracee);
}

void Sampler::check_dormant(uint64_t now) {
  next_dormant_check_ = now + std::max(period_, kMillisecond);
  const bool is_quiet_crowd = dormant_.size() > kCrowd && checks_since_wake_ > kCrowd;
  const size_t checks = is_quiet_crowd ? kDormantChecksInQuietCrowd : kDormantChecksAtOnce;
  for (size_t left = std::min(dormant_.size(), checks); left > 0; --left) {
    Tracee& tracee = *dormant_.front();
    dormant_.pop_front();
    const auto times = count_time(tracee);
    if (times && times->has_run_since(tracee.seen)) {
      activate(tracee, now);
      checks_since_wake_ = 0;
    } else {
      ++checks_since_wake_;
      tracee.last_look = now;
      dormant_.push_back(&tracee);
    }
  }
}

void Sampler::move_to(int cpu) {
  // If our cpuset lacks that CPU, its threads are interrupted from where we are.
  if (own_cpu_ != cpu) pin_thread(0, cpu);
  own_cpu_ = cpu;
}

bool Sampler::step_aside(int visited_cpu, uint64_t now) {
  cpu_set_t free = allowed_cpus_;
  CPU_CLR(static_cast<size_t>(visited_cpu), &free);
  for (const Tracee* tracee : active_) {
    if (tracee->last_seen_running + 2 * period_ > now) CPU_CLR(static_cast<size_t>(tracee->cpu), &free);
  }
  if (CPU_ISSET(static_cast<size_t>(sched_getcpu()), &free)) return true;
  if (CPU_COUNT(&free) == 0 || sched_setaffinity(0, sizeof free, &free) != 0) return false;
  own_cpu_ = -1;
  return true;
}

Sampler::Way Sampler::choose_way(const Tracee& tracee, uint64_t now) {
  const bool may_stay_away = !needs_visits(tracee) || own_visits_left_ == 0;
  if (!may_stay_away || !step_aside(tracee.cpu, now)) return Way::own_visit;
  if (!needs_visits(tracee)) return Way::from_afar;
  return holder_.book(tracee.cpu, tracee.due) ? Way::holder_visits : Way::own_visit;
}

Sampler::Pause Sampler::prepare_visit() {
  const uint64_t now = now_ns();
  first_due_ = nullptr;
  if (awaits_stops() && now < stay_until_) return {stay_until_, way_ != Way::own_visit};
  if (now >= next_dormant_check_) check_dormant(now);
  for (Tracee* tracee : active_) {
    if (tracee->asked == Tracee::Asked::nothing && (first_due_ == nullptr || tracee->due < first_due_->due))
      first_due_ = tracee;
  }
  if (first_due_ == nullptr) return {next_dormant_check_};
  visited_cpu_ = first_due_->cpu;
  way_ = choose_way(*first_due_, now);
  if (way_ == Way::holder_visits) return {first_due_->due - kLeadOverHolder};
  holder_.cancel();
  if (way_ == Way::own_visit) move_to(visited_cpu_);
  return {std::max(first_due_->due, now_ns() + kShortestSleep)};
}

std::optional<uint64_t> Sampler::meet_holder() {
  // This warms the caches, which halves the same read while the thread is held.
  std::ignore = first_due_->files.state();
  const std::optional<uint64_t> since = holder_.meet();
  if (!since) own_visits_left_ = (1U << misses_in_row_) - 1;
  misses_in_row_ = since ? 0 : std::min(misses_in_row_ + 1, kMostMissesCounted);
  return since;
}

bool Sampler::can_stop(const Tracee& tracee) const {
  return !needs_visits(tracee) || (way_ != Way::from_afar && tracee.cpu == visited_cpu_);
}

void Sampler::visit() {
  if (first_due_ == nullptr) return;
  if (own_visits_left_ > 0) --own_visits_left_;
  const std::optional<uint64_t> arrival = way_ == Way::holder_visits ? meet_holder() : now_ns();
  if (!arrival) return;
  const uint64_t now = *arrival;
  const uint64_t due = first_due_->due;
  // Uneven steps cannot fall in with a rhythm of the program's.
  const uint64_t step = std::uniform_int_distribution<uint64_t>(period_ * 3 / 4, period_ * 5 / 4)(random_);
  const uint64_t next = due + step > now + period_ / 2 ? due + step : now + step;
  const uint64_t dormant_after = active_.size() > kCrowd / 2 ? 2 * period_ : kDormantAfter;
  std::erase_if(active_, [&](Tracee* tracee) {
    // Those that are nearly due come along, so that the threads of a CPU end up sharing their visits.
    if (!can_stop(*tracee) || tracee->due > now + period_ / 2 || tracee->rests_until > now ||
        tracee->asked != Tracee::Asked::nothing)
      return false;
    if (look_at(*tracee, now)) tracee->due = next;
    if (tracee->last_seen_running + dormant_after > now || tracee->asked != Tracee::Asked::nothing)
      return false;
    dormant_.push_back(tracee);
    return true;
  });
  if (way_ == Way::holder_visits) holder_.release(next);
  // A thread that has been asked stops at the end of any system call, so this need not wait for the stop.
  for (Tracee* tracee : active_) {
    if (tracee->asked == Tracee::Asked::sample && tracee->asked_at == now)
      tracee->has_known_mappings = tracee->process->mappings.is_surely_unchanged();
  }
}

bool Sampler::look_at(Tracee& tracee, uint64_t now) {
  const auto times = count_time(tracee);
  if (!times) return true;
  const bool has_run = times->has_run_since(tracee.seen);
  if (has_run) tracee.last_seen_running = now;
  const auto task = has_run || (sampling_.off_cpu && !tracee.wait) ? locate(tracee) : std::nullopt;
  if (task && task->state == 'S' && has_run) tracee.asleep = {now_ns(), times->runs};
  if (task && task->state != 'R') {
    if (sampling_.off_cpu && waits_.on_blocked(tracee, *times, task->state, now))
      ask(tracee, Tracee::Asked::wait, now);
  } else if (task && has_run) {
    waits_.on_running(tracee, now);
    if (can_stop(tracee)) {
      ask(tracee, Tracee::Asked::sample, now);
    } else if (!tracee.was_missed) {
      tracee.was_missed = true;
      return false;
    }
  }
  tracee.was_missed = false;
  tracee.seen = *times;
  tracee.last_look = now;
  return true;
}

void Sampler::ask(Tracee& tracee, Tracee::Asked purpose, uint64_t now) {
  if (!trace_request(PTRACE_INTERRUPT, tracee.tid)) return;
  tracee.asked = purpose;
  tracee.asked_at = now;
  ++awaited_stops_;
  stay_until_ = now_ns() + kStopLatency;
}

void Sampler::on_stop(Tracee& tracee, const StoppedThread* thread) {
  const Tracee::Asked asked = std::exchange(tracee.asked, Tracee::Asked::nothing);
  if (asked == Tracee::Asked::nothing) return;
  --awaited_stops_;
  if (const auto times = thread != nullptr ? count_time(tracee) : std::nullopt) {
    if (asked == Tracee::Asked::wait) {
      waits_.on_stopped(tracee, *thread, *times);
    } else {
      take_sample(tracee, *thread, *times);
    }
    tracee.seen = *times;
  }
  tracee.has_known_mappings = false;
}

void Sampler::take_sample(Tracee& tracee, const StoppedThread& thread, const TaskTimes& times) {
  const uint64_t begun = now_ns();
  // A thread that was queued before the visit may just have been woken, in a call that took no CPU time.
  const bool was_queued = times.queued_ns - tracee.seen.queued_ns > begun - tracee.asked_at + kWakeLatency;
  if (was_queued && thread.may_be_in_call()) return;

  // The time from the request to the stop was all spent at this place, in the kernel.
  const uint64_t earlier = tracee.seen.cpu_ns - std::exchange(tracee.weighted_cpu, times.cpu_ns);
  const uint64_t weight =
      std::min(earlier, std::max(kHeaviestSample, kMostPeriodsInSample * period_) + tracee.rest_ns) +
      (times.cpu_ns - tracee.seen.cpu_ns);
  if (weight == 0) return;
  note_kernel_entries(tracee, thread.may_be_in_call(), weight);
  auto copy = copy_stack(tracee, thread.arch(), thread.registers(), sampling_, queue_);
  if (!copy) {
    if (is_closed(tracee.tid) && !tracee.process->is_known_closed) {
      tracee.process->is_known_closed = true;
      queue_.push_warning(fmt::format(
          "{} is not dumpable, which closes its memory to ordinary users: its time counts as unsampled\n"
          "Run locus as root",
          tracee.comm));
    }
    return;
  }
  copy->sample.period = weight;
  sampled_ns_ += weight;
  if (sampling_.off_cpu) waits_.charge_rest(tracee, *copy, period_);
  queue_.push(std::move(*copy));
  back_off(tracee, begun);
}

void Sampler::back_off(Tracee& tracee, uint64_t held_since) {
  const uint64_t now = now_ns();
  tracee.rest_ns = (now - held_since + kStopOverhead) * kRunTimeForHoldTime;
  tracee.rests_until = now + tracee.rest_ns;
  tracee.due = std::max(tracee.due, tracee.rests_until);
  if (recent_delays_ == kDelaysWorthANote) return;
  recent_delays_ =
      tracee.rest_ns > period_ ? recent_delays_ + 1 : recent_delays_ - std::min(recent_delays_, 1U);
  if (recent_delays_ < kDelaysWorthANote) return;
  queue_.push_warning(fmt::format(
      "the sampling rate was lowered, since samples at {} Hz would slow {} by a fifth; each weighs more "
      "instead\n"
      "A sample takes longer with deep stacks and many mappings. Use a lower -F, or another engine",
      kSecond / period_, tracee.comm));
}

void Sampler::on_resumed(Tracee& tracee) {
  // If we are on its CPU, the kernel has most likely woken it on another.
  locate(tracee);
}

}  // namespace locus::capture
