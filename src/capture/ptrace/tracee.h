// One traced thread. Only the tracer's thread touches it.
#pragma once

#include <memory>

#include "capture/ptrace/mappings.h"
#include "capture/ptrace/task_files.h"

namespace locus::capture {

// What the threads of a process share, until its next exec.
struct TracedProcess {
  Mappings mappings;
  const arch::Arch* arch = nullptr;
  bool is_known_closed = false;  // to our reads of its memory
};

struct Tracee {
  Tracee(int32_t process_id, int32_t thread_id, std::shared_ptr<TracedProcess> shared)
      : pid(process_id), tid(thread_id), process(std::move(shared)), files(process_id, thread_id) {}

  events::Origin at(uint64_t time) const { return {time, pid, tid}; }

  int32_t pid;
  int32_t tid;
  std::shared_ptr<TracedProcess> process;
  TaskFiles files;
  std::string comm;
  RuntimeAddress first_sp;  // null if the thread's start was not seen
  bool is_new = false;      // its first stop is still to come
  bool has_exited = false;

  // The rest is the sampler's.
  enum class Asked : uint8_t { nothing, sample, wait };
  Asked asked = Asked::nothing;  // what the stop that is on its way is for
  uint64_t asked_at = 0;
  bool has_known_mappings = false;  // they were found unchanged while that stop was on its way
  int cpu = 0;
  uint64_t due = 0;
  bool was_missed = false;  // the last visit found it on another CPU
  // The recent share of its time in which an interrupt from another CPU would land on a kernel entry.
  double kernel_entry_share = 0.1;
  uint64_t faults = 0;
  uint64_t new_faults = 0;  // since its last sample
  uint64_t last_seen_running = 0;
  uint64_t last_look = 0;
  TaskTimes seen;             // at the last look
  uint64_t counted_cpu = 0;   // its CPU time as far as it is in the recording's total, ...
  uint64_t weighted_cpu = 0;  // ... and as far as samples have dealt with it

  struct Sleep {
    uint64_t since = 0;  // or earlier
    uint64_t runs = 0;
  };
  std::optional<Sleep> asleep;  // as it was last seen
  uint64_t rests_until = 0;     // after a sample, so as not to be slowed too much
  uint64_t rest_ns = 0;

  struct Wait {
    uint64_t since = 0;
    uint64_t sp = 0;
    uint64_t runs = 0;  // TaskTimes::runs for as long as it lasts
  };
  std::optional<Wait> wait;
  // The time at which it was first watched, plus all the CPU time and waits that are known since.
  uint64_t explained_until = 0;
};

}  // namespace locus::capture
