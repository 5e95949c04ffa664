#include "capture/scheduling.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <vector>

namespace locus::capture {

void ask_for_prompt_wakeups() {
  prctl(PR_SET_TIMERSLACK, 1);
  setpriority(PRIO_PROCESS, 0, PRIO_MIN);  // for this thread, and only if allowed
  if (sched_getscheduler(0) != SCHED_OTHER) return;
  // struct sched_attr. Since Linux 6.12 anybody may ask for a short slice, which gets its turn sooner.
  struct {
    uint32_t size = 48;
    uint32_t policy = SCHED_OTHER;
    uint64_t flags = 0;
    int32_t nice = getpriority(PRIO_PROCESS, 0);
    uint32_t priority = 0;
    uint64_t slice_ns = 100'000;
    uint64_t deadline = 0;
    uint64_t period = 0;
  } attributes;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void ask_to_preempt() {
  const sched_param lowest{.sched_priority = 1};
  sched_setscheduler(0, SCHED_FIFO, &lowest);
}

bool pin_thread(int32_t tid, int cpu) {
  const auto index = static_cast<size_t>(cpu);
  std::vector<cpu_set_t> set(index / CPU_SETSIZE + 1);
  const size_t size = set.size() * sizeof(cpu_set_t);
  CPU_SET_S(index, size, set.data());
  return sched_setaffinity(tid, size, set.data()) == 0;
}

}  // namespace locus::capture
