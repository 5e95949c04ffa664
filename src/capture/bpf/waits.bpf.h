// The part of the BPF program that times waits, for --wall.
//
// A thread's stack is the same when it runs again as when it stopped, and by then the wait's length is known.
// So a switch only notes the time, and stacks are taken just for the waits that are kept: all of them while
// they are few, and otherwise every long one, and short ones in proportion to their length.
#pragma once

enum {
  // A CPU may have a wait this often with none left out, and may save up for a burst.
  kTimePerWait = 400000,
  kSavedTime = 1000 * kTimePerWait,
  // Beyond that, the length from which a wait is long grows with the CPU's debt.
  kDebtPerLength = 8,
  kMostDebt = kLongWait * kDebtPerLength,
  // And with the thread's age, which keeps the error of its sum near a hundredth.
  kAgePerLength = 128,
  // A wake-up can come while its thread is still on the way to sleep.
  kLongestWayToSleep = 50000,
  // A kept wait that is followed at once by another may be a timed piece, and only the last has the waker.
  kShortestPiece = 500000,
  kLongestGapInPieces = 100000,
  kMostPieces = 4,
};

struct TaskWait {
  __u64 since;  // 0 while it runs
  __u64 first_since;
  __u64 switches;
  __u64 woken_at;
  __u64 last_queue;  // how long it last waited for a CPU after a wake-up
  __u64 long_from;   // a wait of this length is kept as it is; chosen before the length is known
  __s64 paid_for;    // the time of short waits that the last kept one has stood for in advance
  __u64 piece_ended_at;
  __u32 pieces;
  __u32 flags;
};

struct {
  __uint(type, kTaskStorageMap);
  __uint(map_flags, kNotPreallocated);
  __type(key, int);
  __type(value, struct TaskWait);
} waits SEC(".maps");

// As `outputs`, but for events that also copy the user stack.
struct {
  __uint(type, kPerfEventArrayMap);
  __uint(key_size, 4);
  __uint(value_size, 4);
} copying_outputs SEC(".maps");

static __always_inline __u64 switches_of(struct task_struct* task) {
  return BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
}

static __always_inline int is_on_cpu(struct task_struct* task) {
  return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) != 0;
}

// Sends `walk->note`, with the current thread's user stack if that is asked for.
static __always_inline void send_note(void* context, struct Walk* walk, __u32 slot, int with_user_stack) {
  struct KernelTables* shared = shared_tables();
  const __u32 cpu = bpf_get_smp_processor_id();
  __u64 words = 0;
  if (shared == 0) return;
  walk->stack.word_count = 0;
  if (with_user_stack) {
    if (!walk_user_stack(context, shared, walk, slot, kMostKernelFrames)) {
      if (!walk->is_lost)
        bpf_perf_event_output(context, &copying_outputs, cpu, &walk->note, sizeof walk->note);
      return;
    }
    words = below(walk->stack.word_count - 1, kMostKernelFrames) + 1;
    walk->note.arguments[0] = walk->registers[below(settings.arguments[0], kRegisterSlots)];
    walk->note.arguments[1] = walk->registers[below(settings.arguments[1], kRegisterSlots)];
  }
  bpf_perf_event_output(context, &outputs, cpu, &walk->note,
                        sizeof walk->note + __builtin_offsetof(struct KernelStack, words) + words * 8);
}

static __always_inline int begin_wait(__u64 storage_flags) {
  struct task_struct* task = bpf_get_current_task_btf();
  if (task->pid == 0) return 0;
  struct TaskWait* wait = bpf_task_storage_get(&waits, task, 0, storage_flags);
  const struct Walk* walk = walk_of(kResumeSlot);
  if (wait == 0 || walk == 0) return 0;
  const __u64 now = bpf_ktime_get_ns();
  wait->since = now;
  wait->switches = task->nvcsw + task->nivcsw;
  wait->flags = task->__state == 0 ? kWaitIsPreemption : 0;
  if (wait->flags != 0 || now - wait->woken_at > kLongestWayToSleep) wait->woken_at = 0;
  if (wait->first_since == 0) wait->first_since = now;
  const __u64 by_debt = walk->paid_until > now ? (walk->paid_until - now) / kDebtPerLength : 0;
  const __u64 by_age = (now - wait->first_since) / kAgePerLength;
  wait->long_from = by_debt < by_age ? by_debt : by_age;
  wait->pieces = now - wait->piece_ended_at < kLongestGapInPieces ? wait->pieces + 1 : 0;
  if (wait->pieces != 0 && wait->pieces < kMostPieces) wait->long_from = 0;
  return 0;
}

// A family of processes is known from its forks.
SEC("raw_tp/sched_switch")
int on_switch(void* context) {
  (void)context;
  return begin_wait(0);
}

// For other targets this runs for the event of context switches, which is open on just the target.
SEC("perf_event")
int on_switch_out(void* sample) {
  (void)sample;
  return begin_wait(kCreateStorage);
}

static __always_inline void send_waker(void* context, struct task_struct* woken, int is_ours) {
  struct Walk* walk = walk_of(kWakerSlot);
  if (walk == 0) return;
  walk->note = (struct KernelWaitNote){.tag = kWakerTag, .flags = is_ours ? 0 : kWakerIsOutside};
  walk->note.woken_tid = id_in_our_namespace(woken);
  send_note(context, walk, kWakerSlot, is_ours);
}

SEC("tp_btf/sched_waking")
int on_waking(struct task_struct** arguments) {
  struct task_struct* woken = arguments[0];
  struct TaskWait* wait = bpf_task_storage_get(&waits, woken, 0, 0);
  if (wait == 0) return 0;
  const __u64 now = bpf_ktime_get_ns();
  wait->woken_at = now;
  wait->flags &= ~(__u32)kWaitIsPreemption;
  if (wait->since == 0) return 0;
  // The time in the queue is still to come, so it is guessed generously.
  const __u64 length = now - wait->since + 2 * wait->last_queue;
  if (length < wait->long_from && (__s64)length < wait->paid_for) return 0;
  send_waker(arguments, woken, bpf_task_storage_get(&waits, bpf_get_current_task_btf(), 0, 0) != 0);
  return 0;
}

// A new task's first wait is for a CPU, and its waker is its parent.
SEC("tp_btf/sched_wakeup_new")
int on_new_task(struct task_struct** arguments) {
  struct task_struct* child = arguments[0];
  if (bpf_task_storage_get(&waits, bpf_get_current_task_btf(), 0, 0) == 0) return 0;
  struct TaskWait* wait = bpf_task_storage_get(&waits, child, 0, kCreateStorage);
  if (wait == 0) return 0;
  wait->since = wait->woken_at = bpf_ktime_get_ns();
  wait->flags = kWaitIsFirst;
  send_waker(arguments, child, 1);
  return 0;
}

// What a short wait stands for, or 0. Each thread's sum is right to within one such weight. The weights vary,
// so that they keep step with no rhythm of the program.
static __always_inline __u64 weigh_short_wait(struct TaskWait* wait, __u64 length) {
  wait->paid_for -= (__s64)length;
  if (wait->paid_for >= 0) return 0;
  const __u64 weight = wait->long_from + bpf_get_prandom_u32() % (wait->long_from / 2 + 1);
  wait->paid_for += (__s64)weight;
  return weight;
}

static __always_inline int finish_wait(void* context) {
  struct TaskWait* wait = bpf_task_storage_get(&waits, bpf_get_current_task_btf(), 0, 0);
  if (wait == 0 || wait->since == 0) return 0;
  struct KernelTables* shared = shared_tables();
  struct Walk* walk = walk_of(kResumeSlot);
  if (shared == 0 || walk == 0 || !shared->is_timing_waits) return 0;
  const __u64 now = bpf_ktime_get_ns();
  const __u64 since = wait->since;
  const __u64 woken_at = wait->woken_at;
  wait->since = wait->woken_at = 0;
  if (woken_at != 0) wait->last_queue = now - woken_at < kLongWait ? now - woken_at : kLongWait;
  const __u64 earliest = now > kSavedTime ? now - kSavedTime : 0;
  const __u64 paid_until = (walk->paid_until > earliest ? walk->paid_until : earliest) + kTimePerWait;
  walk->paid_until = paid_until < now + kMostDebt ? paid_until : now + kMostDebt;

  const __u64 length = now - since;
  const __u64 weight = length >= wait->long_from ? length : weigh_short_wait(wait, length);
  if (weight == 0) return 0;
  if (length >= kShortestPiece) wait->piece_ended_at = now;

  walk->note = (struct KernelWaitNote){.tag = kWaitTag,
                                       .flags = wait->flags,
                                       .since = since,
                                       .woken_at = woken_at,
                                       .length = length,
                                       .weight = weight};
  send_note(context, walk, kResumeSlot, 1);
  return 0;
}

// Either of these runs in a thread that has just got the CPU. The tracepoint came with Linux 6.16.
SEC("raw_tp/sched_exit_tp")
int on_resume(void* context) { return finish_wait(context); }

SEC("kprobe")
int on_finish_switch(void* context) { return finish_wait(context); }
