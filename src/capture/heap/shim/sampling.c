// Chooses blocks, and remembers them until they are freed.
//
// The gaps between sampled bytes are exponential, so a block of s bytes is sampled with probability
// 1 - exp(-s / mean), whatever came before it.
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/heap/shim/shim.h"

// A block lies in the first free slot from its home's on.
enum { kSlotsPerHome = 8, kReach = 64 };

PER_THREAD size_t bytes_left;
uint8_t blocks_at_home[1 << kHomeBits];

static PER_THREAD uint64_t random_state;
static const void* slots[(kSlotsPerHome << kHomeBits) + kReach];
static int has_sampled_mappings;

// SplitMix64.
static uint64_t next_random(void) {
  uint64_t value = random_state += 0x9e3779b97f4a7c15U;
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
  value = (value ^ value >> 27) * 0x94d049bb133111ebU;
  return value ^ value >> 31;
}

// Minus the logarithm of a uniform number. libm may not be loaded.
static double next_exponential(void) {
  const uint64_t bits = next_random() >> 11 | 1;
  const int halvings = __builtin_clzll(bits) - 10;
  const double mantissa = (double)(int64_t)(bits << halvings) / 0x1p53;
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int power = 13; power > 0; power -= 2) series = series * ratio * ratio + 1.0 / power;
  return halvings * 0.6931471805599453 - 2 * ratio * series;
}

static size_t next_gap(const struct HeapChannel* channel) {
  const double gap = next_exponential() * (double)channel->mean + 1;
  return gap < (double)(SIZE_MAX / 2) ? (size_t)gap : SIZE_MAX / 2;
}

void reseed(void) {
  random_state = 0;
  bytes_left = 0;
}

static int remember(const void* block) {
  const size_t home = home_of(block);
  for (size_t slot = home * kSlotsPerHome; slot < home * kSlotsPerHome + kReach; slot++) {
    const void* empty = NULL;
    if (!__atomic_compare_exchange_n(&slots[slot], &empty, block, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
      continue;
    __atomic_fetch_add(&blocks_at_home[home], 1, __ATOMIC_RELEASE);
    return 1;
  }
  return 0;
}

void* consider(void* block, size_t size, enum HeapRecordKind kind) {
  if (block == NULL || !has_started()) return block;
  const int error = errno;
  const struct HeapChannel* channel = open_channel();
  if (channel == NULL) {
    bytes_left = SIZE_MAX;
    errno = error;
    return block;
  }
  if (random_state == 0) {
    random_state = monotonic_ns() ^ (uint64_t)syscall(SYS_gettid) << 40;
    bytes_left = next_gap(channel);
    if (passes_uncounted(size)) return block;
  }
  bytes_left = next_gap(channel);
  if (__atomic_load_n(&channel->is_sampling, __ATOMIC_RELAXED) && size != 0) {
    if (kind == kHeapMapping) __atomic_store_n(&has_sampled_mappings, 1, __ATOMIC_RELAXED);
    send_record(kind, kind == kHeapMapping || remember(block) ? 0 : kHeapIsUntracked, block, size);
  }
  errno = error;
  return block;
}

void release_if_sampled(const void* block) {
  const size_t home = home_of(block);
  for (size_t slot = home * kSlotsPerHome; block != NULL && slot < home * kSlotsPerHome + kReach; slot++) {
    if (__atomic_load_n(&slots[slot], __ATOMIC_RELAXED) != block) continue;
    __atomic_store_n(&slots[slot], NULL, __ATOMIC_RELAXED);
    __atomic_fetch_sub(&blocks_at_home[home], 1, __ATOMIC_RELAXED);
    send_record(kHeapFree, 0, block, 0);
    return;
  }
}

// It may cover several mappings or a part of one, which locus sorts out.
void release_mapping(const void* start, size_t length) {
  if (__atomic_load_n(&has_sampled_mappings, __ATOMIC_RELAXED)) send_record(kHeapUnmapping, 0, start, length);
}
