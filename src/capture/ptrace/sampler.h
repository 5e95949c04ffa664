// Decides which thread to stop and when, and takes its sample.
//
// A thread that is interrupted from another CPU notices at its next return from a system call, if that
// comes before the inter-processor interrupt: calls get several times their share. So the sampler visits.
// It moves to the thread's CPU and sleeps, and the timer that wakes it there takes the CPU from the
// thread at a fair place. A thread that /proc then shows to have run is stopped before it runs again.
//
// But a thread that is resumed from its own CPU wakes on an idle one, if there is any, and its cold caches
// cost several times the stop. So where a CPU is free, the sampler stays there and a CpuHolder visits.
// A thread that seldom enters the kernel, where there is no such bias, needs no visit at all.
#pragma once

#include <sched.h>

#include <atomic>
#include <deque>
#include <random>
#include <vector>

#include "capture/ptrace/cpu_holder.h"
#include "capture/ptrace/waits.h"

namespace locus::capture {

class Sampler {
 public:
  Sampler(const Sampling& sampling, EventQueue& queue);

  // The thread's time counts from now on.
  void watch(Tracee& tracee);
  void forget(Tracee& tracee);
  // Counts the last of every thread's time.
  void forget_all();

  struct Pause {
    uint64_t until = 0;
    bool spins = false;  // a thread stands still meanwhile, and waking up would keep it waiting
  };
  // Moves to a CPU for the next visit, and says how to wait for its time.
  Pause prepare_visit();
  void visit();
  // For each stop of a thread. `thread` is null unless it is the kind of stop that a visit asks for.
  void on_stop(Tracee& tracee, const StoppedThread* thread);
  void on_resumed(Tracee& tracee);
  bool awaits_stops() const { return awaited_stops_ > 0; }

  // Any thread may ask for these.
  uint64_t cpu_time_ns() const { return cpu_time_ns_; }
  uint64_t sampled_ns() const { return sampled_ns_; }

 private:
  enum class Way : uint8_t { own_visit, holder_visits, from_afar };

  std::optional<TaskTimes> count_time(Tracee& tracee);
  std::optional<TaskState> locate(Tracee& tracee);
  void activate(Tracee& tracee, uint64_t now);
  void check_dormant(uint64_t now);
  void move_to(int cpu);
  // Moves to the CPUs on which no thread has run lately. Returns false if there is none.
  bool step_aside(int visited_cpu, uint64_t now);
  // Gets ready for that way too, unless it is a visit of our own.
  Way choose_way(const Tracee& tracee, uint64_t now);
  // In the visit in hand.
  bool can_stop(const Tracee& tracee) const;
  // Returns since when the holder has had its CPU.
  std::optional<uint64_t> meet_holder();
  // Returns false if the thread is to be looked at again at once, on another CPU.
  bool look_at(Tracee& tracee, uint64_t now);
  void ask(Tracee& tracee, Tracee::Asked purpose, uint64_t now);
  void take_sample(Tracee& tracee, const StoppedThread& thread, const TaskTimes& times);
  void back_off(Tracee& tracee, uint64_t held_since);

  const Sampling& sampling_;
  EventQueue& queue_;
  Waits waits_;
  uint64_t period_;
  std::minstd_rand random_;
  // Threads that have run lately are visited. The others are only checked, a few at a time.
  std::vector<Tracee*> active_;
  std::deque<Tracee*> dormant_;
  uint64_t next_dormant_check_ = 0;
  size_t checks_since_wake_ = 0;
  cpu_set_t allowed_cpus_{};
  int own_cpu_ = -1;  // none after stepping aside
  // Of the visit that is prepared, or in hand.
  Tracee* first_due_ = nullptr;  // null if the pause leads to none
  int visited_cpu_ = -1;
  Way way_ = Way::own_visit;
  CpuHolder holder_;
  // On a busy machine the holder is often missed. Each miss in a row doubles the visits made without it.
  unsigned misses_in_row_ = 0;
  unsigned own_visits_left_ = 0;
  unsigned recent_delays_ = 0;
  size_t awaited_stops_ = 0;
  uint64_t stay_until_ = 0;
  std::atomic<uint64_t> cpu_time_ns_ = 0;
  std::atomic<uint64_t> sampled_ns_ = 0;
};

}  // namespace locus::capture
