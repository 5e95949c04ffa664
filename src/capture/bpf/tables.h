// The memory that locus shares with its BPF program, in C for both.
//
// The code of all images lies end to end on one axis, whose "positions" are cut into chunks. A process's
// mappings turn addresses into positions; a chunk, once loaded, has sorted rows; a row names a rule.
// Everything is only ever added, but for resets, which `epoch` guards like a sequence lock.
#pragma once

#include "events/frame_recipe.h"

typedef unsigned char bpf_u8;
typedef unsigned int bpf_u32;
typedef unsigned long long bpf_u64;

enum {
  kChunkBits = 18,
  kRuleBits = 32 - kChunkBits,
  // All powers of two, so that a mask proves an index to the verifier.
  kRuleSlots = 1 << kRuleBits,
  kChunkSlots = 1 << 15,
  kRowSlots = 1 << 22,
  kCacheSlots = 1 << 15,
  kProcessSlots = 1 << 9,
  kSlotsInBucket = 8,
  kMappingSlots = 32,

  kMostFollowed = 2048,  // processes with a runtime's chain
  kMostKernelFrames = 4096,
  // For walks in a PMU interrupt. If those take long, the kernel lowers the whole machine's sample rate.
  kMostFramesInPmuInterrupt = 256,

  kMostKeptWords = 2048,  // in one record
  kWindowWords = 128,
  kLargestWalkedStack = 16 << 20,  // with generated code

  kMostRegisters = 34,
  kMostSleeperFrames = 32,
  // Programs can interrupt each other, so with --wall each CPU has this many sets of scratch space.
  kScratchSlots = 3,
  kLongWait = 10000000,  // in nanoseconds; none of this length is ever left out
};

enum { kRuleUnknown, kRuleFromSp, kRuleFromFp, kRuleOutermost, kRuleThroughSp, kRuleThroughFp };
// As a rule's `fp_slot`: where FP points.
enum { kSlotAtFp = 1 };

// As unwind::CompactRule, with two more kinds for code that realigns its stack.
struct KernelRule {
  int cfa_offset;
  short return_address_slot;
  short fp_slot;
  bpf_u32 kind;
  int through;  // as in unwind::CfaRule
};

struct KernelMapping {
  bpf_u64 start;
  bpf_u64 end;
  bpf_u64 to_position;  // added to an address
  // The image's build ID or the like, and where it lies in the process. The program compares the two before
  // it trusts a mapping, so that exec, dlclose and a PID used again need no timely word from locus.
  bpf_u64 id_address;
  bpf_u64 id[2];
};

struct KernelProcess {
  bpf_u64 mapping_count;
  bpf_u64 missed;  // the address at which the program last gave up
  struct KernelMapping mappings[kMappingSlots];
  struct FrameRecipe generated;
};

struct KernelPids {
  bpf_u32 in_slot[kProcessSlots];  // 0 if it is free
};

// A process is in one of the kSlotsInBucket slots from this one on.
static inline bpf_u32 first_slot_of(bpf_u32 pid) {
  return (pid * 2654435761U >> 16) % (kProcessSlots / kSlotsInBucket) * kSlotsInBucket;
}

// For the threads whose waits began in this range of time.
struct KernelSleeperQuery {
  bpf_u64 from;
  bpf_u64 to;
  bpf_u64 adopts;  // every thread is of the target; those not seen before have waited since `from`
};

struct KernelSleeper {
  bpf_u32 pid;
  bpf_u32 tid;
  bpf_u32 has_run;  // since the wait began, so the rest is of no use
  bpf_u32 frame_count;
  bpf_u64 since;
  bpf_u64 switches;
  bpf_u64 registers[kMostRegisters];
  bpf_u64 frames[kMostSleeperFrames];
};

// Whose samples are kept: a launched command's, or those of the tasks whose waits are timed.
enum { kKeepAll, kKeepFamily, kKeepWaiters };

struct KernelTables {
  bpf_u64 epoch;       // odd while something is being taken away
  bpf_u64 generation;  // of positions
  bpf_u64 followed_count;
  bpf_u64 filter;
  bpf_u64 is_timing_waits;
  struct KernelSleeperQuery sleeper_query;
  struct KernelPids pids;
  struct KernelProcess processes[kProcessSlots];
  bpf_u64 chunks[kChunkSlots];  // first row << 32 | rows; 0 if not loaded
  bpf_u64 cache[kCacheSlots];   // the program's own: (generation, position) << kRuleBits | rule
  struct KernelRule rules[kRuleSlots];
  bpf_u32 rows[kRowSlots];  // offset in the chunk << kRuleBits | rule; the map ends after `row_slots`
};

// Set before the program is loaded.
struct KernelSettings {
  // Of the kernel's pt_regs, in words.
  bpf_u32 register_count;
  bpf_u32 pc;
  bpf_u32 sp;
  bpf_u32 fp;
  bpf_u32 live_register;
  bpf_u32 link;          // 0 if there is no link register
  bpf_u32 arguments[2];  // of a system call
  bpf_u32 signs_return_addresses;
  bpf_u32 pid_namespace;  // the inode of the recorder's, or 0 for the first
  bpf_u32 can_filter;
  bpf_u32 scratch_slots;
  bpf_u32 short_copy;
  bpf_u32 row_slots;  // a power of two
};

// No event has these IDs.
enum { kWaitTag = -1, kWakerTag = -2, kKeptWordsTag = -3 };
enum { kWaitIsPreemption = 1, kWaitIsFirst = 2, kWakerIsOutside = 4 };

// What the program sends for a wait that has ended, or for a wake-up. A KernelStack follows, unless the stack
// is copied.
struct KernelWaitNote {
  long long tag;
  bpf_u32 flags;
  bpf_u32 woken_tid;
  bpf_u64 since;
  bpf_u64 woken_at;
  bpf_u64 length;
  bpf_u64 weight;
  bpf_u64 arguments[2];
};

struct KeptWord {
  bpf_u32 index;  // from the sample's SP
  bpf_u32 low;
  bpf_u32 high;
};

// The words that a walk through generated code has read, or some of them. They go ahead of its KernelExcerpt.
struct KernelKeptWords {
  long long tag;
  bpf_u64 slot;   // of the program's scratch space
  bpf_u64 first;  // how many have been sent before
  bpf_u64 count;
  struct KeptWord words[kMostKeptWords];
};

struct KernelExcerpt {
  bpf_u64 registers[kMostRegisters];
  bpf_u64 slot;
  bpf_u64 kept_count;
  bpf_u64 size;  // of the stack, up to its outermost frame
  // All words from the SP of the top frame of generated code, which may be half built.
  bpf_u64 window_offset;
  bpf_u64 window[kWindowWords];
};

// What the program sends for a stack that it has finished. Only the frames in use are sent.
struct KernelStack {
  bpf_u64 event_id;
  bpf_u64 period;
  bpf_u64 word_count;
  bpf_u64 words_in_frame;  // its PC; and beside a runtime's chain, its SP. 0 for an excerpt
  union {
    bpf_u64 words[kMostKernelFrames];
    struct KernelExcerpt excerpt;
  };
};
