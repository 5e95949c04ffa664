// The library that `record --alloc` preloads. It counts bytes, remembers the blocks that it has sampled, and
// tells locus of those. It takes no lock and never allocates, so it is safe wherever the allocator is.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "capture/heap/channel.h"

#define HIDDEN __attribute__((visibility("hidden")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

// sampling.c

enum { kHomeBits = 16 };
// Until this thread's next sample.
extern HIDDEN PER_THREAD size_t bytes_left;
// How many sampled blocks have each home.
extern HIDDEN uint8_t blocks_at_home[1 << kHomeBits];

static inline size_t home_of(const void* block) {
  return (uint32_t)((uintptr_t)block >> 4) * 0x9e3779b1U >> (32 - kHomeBits);
}

// False if the block may be due for a sample.
static inline int passes_uncounted(size_t size) {
  if (!LIKELY(size < bytes_left)) return 0;
  bytes_left -= size;
  return 1;
}

// For a block that has not passed. These keep errno.
HIDDEN void* consider(void* block, size_t size, enum HeapRecordKind kind);
// Before the block is freed, so that its address is not used again sooner.
HIDDEN void release_if_sampled(const void* block);
HIDDEN void release_mapping(const void* start, size_t length);
HIDDEN void reseed(void);

static inline void release(const void* block) {
  if (!LIKELY(blocks_at_home[home_of(block)] == 0)) release_if_sampled(block);
}

// sending.c

// Null if there is no recorder, or none yet.
HIDDEN struct HeapChannel* open_channel(void);
HIDDEN int has_started(void);
enum Runtime { kNative, kInterpreter, kV8 };
HIDDEN void start_sending(enum Runtime runtime);
HIDDEN void send_record(enum HeapRecordKind kind, unsigned flags, const void* address, size_t length);
HIDDEN uint64_t monotonic_ns(void);
