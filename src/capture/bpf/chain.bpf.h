// The part of the BPF program that runs the runtimes' walkers.
#pragma once

#include "runtime/hotspot/chain.h"
#include "runtime/php/chain.h"
#include "runtime/python/chain.h"
#include "runtime/ruby/chain.h"

enum { kHintSlots = 256 };

// Of one CPU and one program.
struct ChainScratch {
  __u64 hints[kHintSlots];  // by TID; a walker checks them
  __u64 value;
  struct ChainWalk walk;
};

// By PID.
struct {
  __uint(type, kHashMap);
  __uint(max_entries, kMostFollowed);
  __uint(key_size, 4);
  __uint(value_size, sizeof(struct ChainRecipe));
} recipes SEC(".maps");

struct {
  __uint(type, kArrayMap);
  __uint(key_size, 4);
  __uint(value_size, sizeof(struct ChainScratch));
} chains SEC(".maps");

CHAIN_FUNCTION chain_u64 chain_read(struct ChainWalk* walk, chain_u64 address, chain_u32 size) {
  // In the map and not on the stack, so that the verifier has no value to follow.
  __u64* value = (__u64*)((char*)walk - sizeof *value);
  *value = 0;
  walk->has_failed |= (chain_u32)bpf_probe_read_user(value, size, (const void*)address);
  return *value;
}

// Each has a loop of its own, which keeps the verifier's work small.
#define CHAIN_LOOP(name)                                         \
  static long name##_loop(__u32 step, struct ChainWalk** walk) { \
    (void)step;                                                  \
    return name##_step(*walk) == kChainEnds ? kStop : kGoOn;     \
  }
CHAIN_LOOP(python)
CHAIN_LOOP(ruby)
CHAIN_LOOP(php)
CHAIN_LOOP(hotspot)

static __always_inline __u32 own_thread_id(struct task_struct* task) {
  struct pid* pid = BPF_CORE_READ(task, thread_pid);
  const char* numbers = (const char*)&pid->numbers[0];
  const struct upid* number =
      (const struct upid*)(numbers + BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid));
  return BPF_CORE_READ(number, nr);
}

// Sends the chain in a record of its own, ahead of the sample. Returns whether the process has one.
static __always_inline int send_chain(void* sample, __u32 slot, struct task_struct* task, __u32 pid, __u64 sp,
                                      __u64 live_register) {
  const __u32 cpu = bpf_get_smp_processor_id();
  const struct ChainRecipe* recipe = bpf_map_lookup_elem(&recipes, &pid);
  struct ChainScratch* scratch = scratch_of(&chains, slot);
  if (recipe == 0 || scratch == 0) return 0;
  struct ChainWalk* walk = &scratch->walk;
  __builtin_memset(walk, 0, __builtin_offsetof(struct ChainWalk, chain.frames));
  walk->recipe = *recipe;
  walk->thread_id = own_thread_id(task);
  __u64* hint = &scratch->hints[below(walk->thread_id, kHintSlots)];
  walk->hint = *hint;
  walk->live_register = live_register;
  walk->chain.sp = sp;
  walk->chain.head.status = kChainBroken;
  if (recipe->walker == kPythonWalker) {
    bpf_loop(kMostChainSteps, python_loop, &walk, 0);
  } else if (recipe->walker == kRubyWalker) {
    bpf_loop(kMostChainSteps, ruby_loop, &walk, 0);
  } else if (recipe->walker == kPhpWalker) {
    bpf_loop(kMostChainSteps, php_loop, &walk, 0);
  } else if (recipe->walker == kHotspotWalker) {
    bpf_loop(kMostChainSteps, hotspot_loop, &walk, 0);
  }
  *hint = walk->chain.head.thread;
  __u64 count = walk->chain.head.count;
  asm volatile("" : "+r"(count));
  if (count > kMostChainFrames) count = kMostChainFrames;
  bpf_perf_event_output(sample, &outputs, cpu, &walk->chain,
                        __builtin_offsetof(struct Chain, frames) + count * sizeof(struct ChainFrame));
  return 1;
}
