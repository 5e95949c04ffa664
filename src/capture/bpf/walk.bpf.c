// Runs in the kernel for each sample, and unwinds the user stack by compact rules. If it reaches the
// outermost frame it sends the addresses, or through generated code an excerpt of the stack. In every other
// case the kernel writes a sample with its copy of the stack.
//
// For a launched command it also drops the samples of all other tasks, which lets events cover whole CPUs.
//
// One object serves x86-64 and ARM64, so it includes no header of either.
typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "capture/bpf/tables.h"

// The kernel offers the helpers that read memory only to programs under a GPL-compatible licence.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

// The fields that are read of the kernel's structures. libbpf finds their places in its BTF.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
  unsigned inum;
};
struct pid_namespace {
  struct ns_common ns;
};
struct upid {
  int nr;
  struct pid_namespace* ns;
};
struct pid {
  unsigned level;
  struct upid numbers[1];
};
struct task_struct {
  struct task_struct* group_leader;
  struct pid* thread_pid;
  int pid;
  unsigned __state;  // NOLINT(bugprone-reserved-identifier): the kernel's
  int on_cpu;
  unsigned long nvcsw;
  unsigned long nivcsw;
};
struct pmu {
  int task_ctx_nr;
};
struct perf_event {
  struct pmu* pmu;
  struct perf_event* parent;
  __u64 id;
};
struct perf_sample_data {
  __u64 period;
};
#pragma clang attribute pop

// What the program's argument points to in fact: the kernel's bpf_perf_event_data_kern.
struct Overflow {
  void* registers;
  struct perf_sample_data* data;
  struct perf_event* event;
};

enum { kHashMap = 1, kArrayMap = 2, kPerfEventArrayMap = 4, kTaskStorageMap = 29 };
enum { kNotPreallocated = 1, kMappable = 1 << 10, kCreateStorage = 1 };
enum { kSoftwareContext = 1, kRingIsFull = -28 /* ENOSPC */ };
enum { kRegisterSlots = 64, kMostNamespaceLevels = 33 };
// A power of two that divides a page, so that a block is readable if any word of it is.
enum { kBlockWords = 128, kBlockSize = kBlockWords * 8 };
enum { kSendNothingMore = 0, kCopyTheStack = 1 };
enum { kSampleSlot, kResumeSlot, kWakerSlot };
enum { kGoOn = 0, kStop = 1 };
enum { kBlobSlots = 4096, kMostWordsInFrame = 16 };

// The frame of HotSpot's code at an address.
struct KnownBlob {
  __u64 pc;
  __u32 stamp;
  __u16 words;
  __u16 extra_slot;  // plus one
};

// Of one CPU and one program. The kernel never runs a program within itself.
struct Walk {
  __u64 registers[kRegisterSlots];
  __u64 pc;
  __u64 sp;
  __u64 fp;
  __u64 fp_address;  // if not 0, FP is saved here; few frames need it, so it is read only then
  __u64 address_mask;
  // Of the mapping that the last frame was in.
  __u64 start;
  __u64 end;
  __u64 to_position;
  __u64 verified;  // a bit for each mapping
  __u64 is_complete;
  __u64 low;
  __u64 count;
  __u64 block_address;
  __u64 block[kBlockWords];
  __u64 word;  // the last that was read
  __u64 is_leaf;

  // For a process with generated code.
  __u64 keeps_words;
  __u64 first_sp;
  __u64 window_address;  // 0 until there is a frame of such code
  __u64 is_top_frame;    // its callee, if any, is native
  __u64 is_lost;         // a part has met a full ring, and the kernel has counted the sample as lost
  __u64 span;
  __u32 stamp;
  struct KnownBlob blob;
  struct KnownBlob blobs[kBlobSlots];
  struct KernelKeptWords kept;

  __u64 paid_until;  // see waits.bpf.h
  struct KernelWaitNote note;
  struct KernelStack stack;
};

const volatile struct KernelSettings settings = {0};

struct {
  __uint(type, kArrayMap);
  __uint(map_flags, kMappable);
  __uint(max_entries, 1);
  __uint(key_size, 4);
  __uint(value_size, sizeof(struct KernelTables));
} tables SEC(".maps");

// A per-CPU map cannot hold values this large, so locus gives this one entries for each CPU.
struct {
  __uint(type, kArrayMap);
  __uint(key_size, 4);
  __uint(value_size, sizeof(struct Walk));
} walks SEC(".maps");

struct {
  __uint(type, kPerfEventArrayMap);
  __uint(key_size, 4);
  __uint(value_size, 4);
} outputs SEC(".maps");

// The same, for events that also copy a short stack.
struct {
  __uint(type, kPerfEventArrayMap);
  __uint(key_size, 4);
  __uint(value_size, 4);
} short_copy_outputs SEC(".maps");

// The tasks of a launched command. An entry goes with its task, after the last of its instructions.
struct {
  __uint(type, kTaskStorageMap);
  __uint(map_flags, kNotPreallocated);
  __type(key, int);
  __type(value, int);
} family SEC(".maps");

struct Context {
  struct KernelTables* tables;
  struct KernelProcess* process;
  struct Walk* walk;
  void* sample;
  __u64 sought;  // an address or a row, for the loop in hand
};

// The verifier checks a global function once, and any other at each call. It takes their pointers for
// nullable.
#ifndef __noinline
#define __noinline __attribute__((noinline))
#endif
#define FRESH(place) (*(volatile typeof(place)*)&(place))

// Keeps the compiler from dropping a mask that it knows to be needless and the verifier does not.
static __always_inline __u64 below(__u64 index, __u64 power_of_two) {
  asm volatile("" : "+r"(index));
  return index & (power_of_two - 1);
}

static __always_inline struct KernelTables* shared_tables(void) {
  const __u32 first = 0;
  return bpf_map_lookup_elem(&tables, &first);
}

static __always_inline void* scratch_of(void* map, __u32 slot) {
  const __u32 index = bpf_get_smp_processor_id() * settings.scratch_slots + slot;
  return bpf_map_lookup_elem(map, &index);
}

static __always_inline struct Walk* walk_of(__u32 slot) { return scratch_of(&walks, slot); }

#include "capture/bpf/chain.bpf.h"

static __always_inline __u32 id_in_our_namespace(struct task_struct* task) {
  if (settings.pid_namespace == 0) return task->pid;
  struct pid* pid = BPF_CORE_READ(task, thread_pid);
  const unsigned innermost = BPF_CORE_READ(pid, level);
  const char* numbers = (const char*)&pid->numbers[0];
  for (unsigned level = 1; level < kMostNamespaceLevels && level <= innermost; level++) {
    const struct upid* number = (const struct upid*)(numbers + level * bpf_core_type_size(struct upid));
    if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace) return BPF_CORE_READ(number, nr);
  }
  return 0;
}

static long try_mapping(__u32 index, struct Context* context) {
  struct Walk* walk = context->walk;
  const __u64 slot = below(index, kMappingSlots);
  const struct KernelMapping* mapping = &context->process->mappings[slot];
  if (context->sought < mapping->start || context->sought >= mapping->end) return kGoOn;
  if ((walk->verified >> slot & 1) == 0) {
    __u64 id[2];
    if (bpf_probe_read_user(id, sizeof id, (const void*)mapping->id_address) != 0) return kStop;
    if (id[0] != mapping->id[0] || id[1] != mapping->id[1]) return kStop;
    walk->verified |= 1ULL << slot;
  }
  walk->start = mapping->start;
  walk->end = mapping->end;
  walk->to_position = mapping->to_position;
  return kStop;
}

// One step of a binary search for the last row that is not above the one sought.
static long halve(__u32 step, struct Context* context) {
  (void)step;
  struct Walk* walk = context->walk;
  const __u64 half = walk->count / 2;
  if (half == 0) return kStop;
  if (context->tables->rows[below(walk->low + half, settings.row_slots)] <= context->sought)
    walk->low += half;
  walk->count -= half;
  return kGoOn;
}

// Returns an index into the rules, whose first is the unknown one.
static __always_inline __u64 rule_at(struct Context* context, __u64 position) {
  struct KernelTables* shared = context->tables;
  const __u64 key = (shared->generation * kChunkSlots << kChunkBits | position) << kRuleBits;
  __u64* cached = &shared->cache[below(position ^ position >> 15, kCacheSlots)];
  const __u64 difference = FRESH(*cached) ^ key;
  if (difference != 0 && difference < kRuleSlots) return difference;

  const __u64 chunk = FRESH(shared->chunks[below(position >> kChunkBits, kChunkSlots)]);
  if (chunk == 0) return kRuleUnknown;
  context->walk->low = chunk >> 32;
  context->walk->count = (__u32)chunk;
  context->sought = (__u32)(position << kRuleBits | (kRuleSlots - 1));
  bpf_loop(kChunkBits + 1, halve, context, 0);
  const __u64 rule = shared->rows[below(context->walk->low, settings.row_slots)] & (kRuleSlots - 1);
  FRESH(*cached) = key | rule;
  return rule;
}

// Sets `walk->word`. A read costs much the same whatever its size, so the stack is read a block at a time.
static __always_inline int read_word_inline(struct Walk* walk, __u64 address) {
  const __u64 block_address = address & ~(__u64)(kBlockSize - 1);
  if (address % 8 != 0) return 0;
  if (block_address != walk->block_address) {
    walk->block_address = ~0ULL;
    if (bpf_probe_read_user(walk->block, kBlockSize, (const void*)block_address) != 0) return 0;
    walk->block_address = block_address;
  }
  const __u64 word = walk->word = walk->block[below(address / 8, kBlockWords)];
  if (walk->keeps_words && address - walk->first_sp < kLargestWalkedStack) {
    walk->kept.words[below(walk->kept.count++, kMostKeptWords)] =
        (struct KeptWord){(address - walk->first_sp) / 8, word, word >> 32};
  }
  return 1;
}

__noinline int read_word(struct Walk* walk, __u64 address) {
  return walk != 0 && read_word_inline(walk, address);
}

static __always_inline int load_frame_pointer(struct Walk* walk) {
  if (walk->fp_address == 0) return 1;
  if (!read_word(walk, walk->fp_address)) return 0;
  walk->fp = walk->word;
  walk->fp_address = 0;
  return 1;
}

#include "capture/bpf/generated.bpf.h"

// Makes the same checks as the walker in user space, and leaves the reason for a failure to it.
static __always_inline int leave_frame(struct Walk* walk, const struct KernelRule* rule) {
  const int is_from_fp = rule->kind == kRuleFromFp || rule->kind == kRuleThroughFp;
  if (is_from_fp && !load_frame_pointer(walk)) return 0;
  __u64 base = is_from_fp ? walk->fp : walk->sp;
  if (rule->kind >= kRuleThroughSp) {
    if (!read_word(walk, base + rule->through)) return 0;
    base = walk->word;
  }
  const __u64 cfa = base + rule->cfa_offset;
  if (cfa < walk->sp || (cfa == walk->sp && !walk->is_leaf)) return 0;

  if (rule->return_address_slot != 0) {
    const __u64 slot = cfa + rule->return_address_slot * 8LL;
    if (slot < walk->sp || !read_word_inline(walk, slot)) return 0;
    walk->pc = walk->word;
  } else if (walk->is_leaf && settings.link != 0) {
    walk->pc = walk->registers[below(settings.link, kRegisterSlots)];
  } else {
    return 0;
  }
  // In an epilogue the rule may name a slot that has been popped, and then FP holds its value again.
  const __u64 fp_slot = rule->fp_slot == kSlotAtFp ? walk->fp : cfa + rule->fp_slot * 8LL;
  if (rule->fp_slot != 0 && fp_slot >= walk->sp) walk->fp_address = fp_slot;
  walk->pc &= walk->address_mask;
  walk->sp = cfa;
  return 1;
}

static long take_frame(__u32 depth, struct Context* outer) {
  struct Context context = *outer;
  struct Walk* walk = context.walk;
  walk->is_leaf = depth == 0;
  if (walk->keeps_words) {
    if (walk->kept.count > kMostKeptWords - kMostWordsInFrame && !send_kept_words(context.sample, walk))
      return kStop;
    const int step = leave_generated_frame(walk, &context.process->generated);
    if (step != kNotGenerated) return step == kHasLeft ? kGoOn : kStop;
  }
  if (walk->window_address == 0) {
    const __u64 word = depth * walk->stack.words_in_frame;
    if (word >= kMostKernelFrames) return kStop;
    if (walk->stack.words_in_frame > 1) walk->stack.words[below(word + 1, kMostKernelFrames)] = walk->sp;
    walk->stack.words[below(word, kMostKernelFrames)] = walk->pc;
    walk->stack.word_count = word + walk->stack.words_in_frame;
  }

  // A call can be its function's last instruction.
  const __u64 address = walk->pc - 1 + FRESH(walk->is_leaf);
  if (address < walk->start || address >= walk->end) {
    walk->end = 0;
    context.sought = address;
    bpf_loop(FRESH(context.process->mapping_count), try_mapping, &context, 0);
    if (walk->end == 0) return kStop;
  }
  const struct KernelRule* rule =
      &context.tables->rules[below(rule_at(&context, address + walk->to_position), kRuleSlots)];
  walk->is_complete = rule->kind == kRuleOutermost;
  if (rule->kind == kRuleUnknown || rule->kind == kRuleOutermost) return kStop;
  return leave_frame(walk, rule) ? kGoOn : kStop;
}

static __always_inline int start_walk(struct Walk* walk, struct task_struct* task) {
  const __u32 count = settings.register_count < kMostRegisters ? settings.register_count : kMostRegisters;
  if (bpf_probe_read_kernel(walk->registers, count * 8, (const void*)bpf_task_pt_regs(task)) != 0) return 0;
  walk->pc = walk->registers[below(settings.pc, kRegisterSlots)];
  walk->sp = walk->registers[below(settings.sp, kRegisterSlots)];
  walk->fp = walk->registers[below(settings.fp, kRegisterSlots)];
  walk->fp_address = 0;
  walk->block_address = ~0ULL;
  walk->end = 0;
  walk->verified = 0;
  walk->is_complete = 0;
  walk->first_sp = walk->sp;
  walk->window_address = 0;
  walk->is_top_frame = 1;
  walk->kept.first = walk->kept.count = 0;
  // A signature lies above the highest bit of any address, and stacks lie near the top.
  __u64 mask = settings.signs_return_addresses ? walk->sp | walk->pc : ~0ULL;
  for (int shift = 1; shift < 64; shift *= 2) mask |= mask >> shift;
  walk->address_mask = mask;
  return 1;
}

SEC("tp_btf/sched_process_fork")
int on_fork(struct task_struct** parent_and_child) {
  if (bpf_task_storage_get(&family, parent_and_child[0], 0, 0) != 0)
    bpf_task_storage_get(&family, parent_and_child[1], 0, kCreateStorage);
  return 0;
}

// Returns kProcessSlots if it has none.
__noinline int slot_of_process(struct KernelPids* pids, __u32 pid) {
  for (__u32 way = 0; pids != 0 && way < kSlotsInBucket; way++) {
    const __u64 slot = below(first_slot_of(pid) + way, kProcessSlots);
    if (FRESH(pids->in_slot[slot]) == pid) return (int)slot;
  }
  return kProcessSlots;
}

// Fills `walk->stack` for the current thread, and returns whether that is whole. A runtime's chain is sent.
static __always_inline int walk_user_stack(void* sample, struct KernelTables* shared, struct Walk* walk,
                                           __u32 slot, __u32 most_frames) {
  const __u64 epoch = FRESH(shared->epoch);
  walk->is_lost = 0;
  struct task_struct* task = bpf_get_current_task_btf();
  const __u32 pid = id_in_our_namespace(task->group_leader);
  const __u32 process_slot = slot_of_process(&shared->pids, pid);
  const int can_walk = epoch % 2 == 0 && process_slot != kProcessSlots;
  if (pid == 0 || (!can_walk && shared->followed_count == 0) || !start_walk(walk, task)) return 0;
  walk->stack.words_in_frame = 1;
  if (shared->followed_count != 0) {
    const __u64 live_register = walk->registers[below(settings.live_register, kRegisterSlots)];
    walk->stack.words_in_frame += send_chain(sample, slot, task, pid, walk->sp, live_register);
  }
  if (!can_walk) return 0;

  struct KernelProcess* process = &shared->processes[below(process_slot, kProcessSlots)];
  walk->keeps_words = FRESH(process->generated.walker);
  if (walk->keeps_words) {
    walk->kept.slot = slot;
    walk->stamp = pid + (__u32)(bpf_ktime_get_ns() >> 28 << 22);
  }
  struct Context context = {shared, process, walk, sample, 0};
  bpf_loop(most_frames, take_frame, &context, 0);
  if (!walk->is_complete) process->missed = walk->pc;
  if (!walk->is_complete || FRESH(shared->epoch) != epoch) return 0;
  return walk->window_address == 0 || finish_excerpt(sample, walk);
}

#include "capture/bpf/waits.bpf.h"
// It uses the above.
#include "capture/bpf/sleepers.bpf.h"

static __always_inline int is_filtered_out(__u64 filter) {
  struct task_struct* task = bpf_get_current_task_btf();
  if (settings.can_filter && filter == kKeepFamily) return bpf_task_storage_get(&family, task, 0, 0) == 0;
  return settings.scratch_slots > 1 && filter == kKeepWaiters &&
         bpf_task_storage_get(&waits, task, 0, 0) == 0;
}

// The kernel's copy would stop at the first page that cannot be read.
static __always_inline int has_short_stack(struct Walk* walk) {
  enum { kArm64State = 33, kIs32Bit = 0x10 };
  if (!start_walk(walk, bpf_get_current_task_btf())) return 0;
  if (settings.link != 0 && (walk->registers[kArm64State] & kIs32Bit) != 0) return 0;
  return bpf_probe_read_user(&walk->word, 1, (const void*)(walk->sp + settings.short_copy - 1)) != 0;
}

SEC("perf_event")
int on_sample(void* sample) {
  struct KernelTables* shared = shared_tables();
  struct Walk* walk = walk_of(kSampleSlot);
  if (shared == 0 || walk == 0) return kCopyTheStack;
  if (is_filtered_out(shared->filter)) return kSendNothingMore;

  struct Overflow overflow;
  if (bpf_probe_read_kernel(&overflow, sizeof overflow, sample) != 0) return kCopyTheStack;
  struct perf_event* event = overflow.event;
  const int in_pmu_interrupt = BPF_CORE_READ(event, pmu, task_ctx_nr) != kSoftwareContext;
  const __u32 most_frames =
      kMostKernelFrames - in_pmu_interrupt * (kMostKernelFrames - kMostFramesInPmuInterrupt);
  const int is_whole = walk_user_stack(sample, shared, walk, kSampleSlot, most_frames);
  if (walk->is_lost) return kSendNothingMore;
  if (!is_whole && !has_short_stack(walk)) return kCopyTheStack;

  // An inherited event goes by its parent's ID.
  struct perf_event* parent = BPF_CORE_READ(event, parent);
  if (parent != 0) event = parent;
  struct perf_sample_data* data = overflow.data;
  walk->stack.event_id = BPF_CORE_READ(event, id);
  walk->stack.period = BPF_CORE_READ(data, period);
  const __u32 cpu = bpf_get_smp_processor_id();
  const __u64 head = __builtin_offsetof(struct KernelStack, words);
  const __u64 words = below(walk->stack.word_count - 1, kMostKernelFrames) + 1;
  if (!is_whole) walk->stack.word_count = 0;
  const long error = is_whole ? bpf_perf_event_output(sample, &outputs, cpu, &walk->stack, head + words * 8)
                              : bpf_perf_event_output(sample, &short_copy_outputs, cpu, &walk->stack, head);
  // With a full ring the kernel has counted the sample as lost, and must not do so again.
  return error == 0 || error == kRingIsFull ? kSendNothingMore : kCopyTheStack;
}
