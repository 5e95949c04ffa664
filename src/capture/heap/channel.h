// The memory that locus shares with the library that it preloads, in C for both.
//
// It is a ring with many writers and one reader. A writer reserves room by moving `head`, stamps the record's
// size, fills it, and stamps it as done. Stamps are made of the record's position, so old bytes never pass
// for them. A record that begins near the end of the ring runs on into the slack behind it.
#pragma once

#include <stdint.h>

// "TOKEN PATH": a random number, in hexadecimal, that the channel starts with; and where to open it.
#define HEAP_CHANNEL_VARIABLE "LOCUS_ALLOC"

enum {
  kHeapRingSize = 1 << 22,
  kLargestHeapStack = 1 << 17,
  kHeapRegisterSlots = 32,
  kHeapPidSlots = 1 << 12,
  // If the reader has shown no sign of life for this long, writers stop waiting for it.
  kHeapPatienceMs = 1000,
};

enum HeapRecordKind {
  kHeapHello,
  kHeapAllocation,  // these two are followed by a HeapStack
  kHeapMapping,
  kHeapFree,
  kHeapUnmapping,
};

enum {
  kHeapIsHeld = 1,       // the thread waits until the record has been read
  kHeapIsUntracked = 2,  // the library will not notice when the block is freed
};

struct HeapRecord {
  uint64_t sized_stamp;
  uint64_t done_stamp;
  uint32_t size;  // a multiple of 8
  uint16_t kind;
  uint16_t flags;
  int32_t pid;
  int32_t tid;
  uint64_t time;
  uint64_t address;
  uint64_t length;
};

// The bytes from SP up follow.
struct HeapStack {
  uint64_t pc;
  uint32_t known;  // a bit for each register
  uint32_t size;
  uint64_t registers[kHeapRegisterSlots];  // by DWARF number
};

struct HeapChannel {
  uint64_t token;
  uint64_t mean;
  uint64_t pid_namespace;  // its inode
  uint32_t is_closed;
  uint32_t is_sampling;
  uint32_t heartbeat_ms;
  uint32_t bell;  // a futex that wakes the reader
  // Positions wrap around. `tail` is a futex too.
  uint32_t head;
  uint32_t tail;
  uint32_t unwound;  // the position of the last record whose frames have been named
  uint32_t lost_allocations;
  uint32_t lost_frees;
  // By PID: whether the process has frames that must be read while its thread waits.
  uint8_t holds[kHeapPidSlots];
  __attribute__((aligned(64))) uint8_t ring[kHeapRingSize];
  uint8_t slack[sizeof(struct HeapRecord) + sizeof(struct HeapStack) + kLargestHeapStack];
};

static inline uint64_t heap_stamp(const struct HeapChannel* channel, uint32_t position) {
  return channel->token ^ position;
}
