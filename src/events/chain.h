// The frames that a runtime keeps outside the thread's stack, as they were at a sample.
//
// They must be read at that very moment: microseconds later they are another call's. So each runtime has a
// small walker, which the engines run wherever they have the thread standing still: in the BPF program, in a
// ptrace stop, or on the CPU that it was sampled on. This file and the walkers are in C, for all three. A
// walker copies only addresses and numbers. The pipeline names them later.
#pragma once

// NOLINTBEGIN(modernize-*): this is C.
typedef unsigned short chain_u16;
typedef unsigned int chain_u32;
typedef unsigned long long chain_u64;

enum {
  kMostChainFrames = 1024,  // a power of two
  kMostChainSteps = 8192,   // with those that look for the thread
  kChainLayoutSize = 48,
};

enum { kPythonWalker = 1, kRubyWalker, kPhpWalker, kHotspotWalker };

// How to walk one process.
struct ChainRecipe {
  chain_u32 walker;
  chain_u32 thread_id_in_handle;  // where its C library keeps a thread's ID, from its pthread_t
  chain_u64 root;                 // the address at which the walk starts
  chain_u64 landmark;             // another address or number, by which the walker checks what it finds
  chain_u16 layout[kChainLayoutSize];
};

enum {
  kChainWhole,
  kChainCut,     // it has more frames, which are not here
  kChainBroken,  // what was found makes no sense, as for an instant during some calls
  kChainLate,    // the thread had run on
  kChainClosed,  // the process's memory may not be read
};

// One call of the interpreter's loop runs this frame and those before it, back to the last with this flag.
enum { kEndsRun = 1, kFirstWalkerFlag = 0x100 };

// The first four words tell functions apart, even if one is freed and another takes its place.
struct ChainFrame {
  chain_u64 code;
  chain_u64 owner;
  chain_u64 file;
  chain_u64 check;
  chain_u64 anchor;  // with kEndsRun: an address in the native frame of that call, or 0
  chain_u32 position;
  chain_u32 flags;
};

struct ChainHead {
  chain_u64 thread;  // the runtime's own record of it; 0 if it has none
  chain_u64 rest;    // what the walker has to add
  chain_u32 status;
  chain_u32 count;
};

// Only the frames in use are sent. They go from the leaf outwards.
struct Chain {
  chain_u64 zero;  // tells it from the BPF program's other records
  chain_u64 sp;    // of the sample that it belongs to
  struct ChainHead head;
  struct ChainFrame frames[kMostChainFrames];
};

struct ChainWalk {
  // The engine sets these, and zeroes the rest up to the chain's frames.
  struct ChainRecipe recipe;
  chain_u64 thread_id;      // in its own PID namespace
  chain_u64 hint;           // the thread's record at an earlier sample, or 0
  chain_u64 live_register;  // r15 on x86-64, where an interpreter may keep its instruction pointer
  void* reader;

  chain_u32 phase;
  chain_u32 has_failed;  // a read has
  chain_u64 at;
  chain_u64 outer;
  chain_u64 end;
  struct Chain chain;
};

enum { kChainGoesOn = 0, kChainEnds = 1 };

// Whoever runs a walker defines this. It reads 1 to 8 bytes, or sets `has_failed` and gives 0.
#ifdef __cplusplus
#define CHAIN_FUNCTION inline
chain_u64 chain_read(struct ChainWalk* walk, chain_u64 address, chain_u32 size);
#else
#define CHAIN_FUNCTION static inline __attribute__((always_inline))
CHAIN_FUNCTION chain_u64 chain_read(struct ChainWalk* walk, chain_u64 address, chain_u32 size);
#endif

CHAIN_FUNCTION chain_u64 chain_word(struct ChainWalk* walk, chain_u64 address) {
  return chain_read(walk, address, 8);
}

CHAIN_FUNCTION int chain_end(struct ChainWalk* walk, chain_u32 status) {
  walk->chain.head.status = walk->has_failed ? (chain_u32)kChainBroken : status;
  return kChainEnds;
}

// The mask is for the kernel's verifier, and the barrier keeps the compiler from dropping it.
CHAIN_FUNCTION struct ChainFrame* chain_frame(struct ChainWalk* walk, chain_u64 index) {
  __asm__ volatile("" : "+r"(index));
  return &walk->chain.frames[index & (kMostChainFrames - 1)];
}

// Ends the walk if the chain is full, or a read has failed.
CHAIN_FUNCTION int chain_add(struct ChainWalk* walk, const struct ChainFrame* frame) {
  if (walk->has_failed || walk->chain.head.count >= kMostChainFrames) return chain_end(walk, kChainCut);
  *chain_frame(walk, walk->chain.head.count++) = *frame;
  return kChainGoesOn;
}

CHAIN_FUNCTION void chain_end_run(struct ChainWalk* walk, chain_u64 anchor) {
  struct ChainFrame* last = chain_frame(walk, walk->chain.head.count - 1);
  if (walk->chain.head.count == 0 || (last->flags & kEndsRun) != 0) return;
  last->flags |= kEndsRun;
  last->anchor = anchor;
}

// A thread that has ended may have left its record, and a handle that leads nowhere.
CHAIN_FUNCTION int chain_is_own_handle(struct ChainWalk* walk, chain_u64 handle) {
  const int is_own = chain_read(walk, handle + walk->recipe.thread_id_in_handle, 4) == walk->thread_id;
  walk->has_failed = 0;
  return is_own;
}
// NOLINTEND(modernize-*)
