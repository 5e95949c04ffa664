// Copies the stack chunks in which a running virtual thread has its older frames. The recipe's root is where
// the JVM keeps its list of threads, and its landmark is the base of compressed references.
//
// Each entry of the chain holds four words of a chunk, from the saved FP and return address of its top frame
// on.
#pragma once

#include "events/chain.h"

// NOLINTBEGIN(modernize-*): this is C.
enum { kPlainReferences, kNarrowReferences, kColorBelowAddress, kColorDecidesShift };

// Offsets, but for the first two.
struct HotspotLayout {
  chain_u16 references, narrow_shift;
  chain_u16 list_length, list_threads;
  chain_u16 thread_native, native_id, thread_object;
  chain_u16 object_continuation, continuation_tail;
  chain_u16 chunk_parent, chunk_size, chunk_sp, chunk_stack;
  chain_u16 chunk_bottom, chunk_arguments;  // a version has one of these, and the other is 0
};

enum { kHotspotStart, kHotspotThreads, kHotspotChunk, kHotspotWords };
// Such an entry's `position` says how many words lie before the bottom of the chunk's frames.
enum { kHotspotStartsChunk = kFirstWalkerFlag << 7 };

// ZGC keeps its marks in the low bits. On x86-64 the address starts just above whichever of bits 12 to 15 is
// set.
CHAIN_FUNCTION chain_u64 hotspot_uncolor(chain_u64 reference, chain_u32 references) {
  if (references == kColorBelowAddress) return reference >> 16;
  if (references != kColorDecidesShift) return reference;
  const chain_u64 color = reference >> 12 & 15;
  return reference >> (13 + (color >> 1) - (color >> 3));
}

CHAIN_FUNCTION chain_u64 hotspot_field(struct ChainWalk* walk, const struct HotspotLayout* layout,
                                       chain_u64 object, chain_u64 offset) {
  if (object == 0) return 0;
  if (layout->references != kNarrowReferences)
    return hotspot_uncolor(chain_word(walk, object + offset), layout->references);
  const chain_u64 narrow = chain_read(walk, object + offset, 4);
  return narrow == 0 ? 0 : walk->recipe.landmark + (narrow << (layout->narrow_shift & 63));
}

CHAIN_FUNCTION int hotspot_try_thread(struct ChainWalk* walk, const struct HotspotLayout* layout,
                                      chain_u64 thread) {
  const chain_u64 id =
      chain_read(walk, chain_word(walk, thread + layout->thread_native) + layout->native_id, 4);
  walk->has_failed = 0;
  if (id != walk->thread_id) return 0;
  walk->chain.head.thread = thread;
  const chain_u64 object =
      hotspot_uncolor(chain_word(walk, chain_word(walk, thread + layout->thread_object)), layout->references);
  walk->outer = hotspot_field(walk, layout, hotspot_field(walk, layout, object, layout->object_continuation),
                              layout->continuation_tail);
  walk->phase = kHotspotChunk;
  return 1;
}

CHAIN_FUNCTION int hotspot_take_words(struct ChainWalk* walk, chain_u32 position, chain_u32 flags) {
  const chain_u64 at = walk->at;
  const struct ChainFrame words = {chain_word(walk, at),
                                   chain_word(walk, at + 8),
                                   chain_word(walk, at + 16),
                                   chain_word(walk, at + 24),
                                   0,
                                   position,
                                   flags};
  walk->at += 32;
  walk->phase = walk->at < walk->end ? kHotspotWords : kHotspotChunk;
  return chain_add(walk, &words);
}

CHAIN_FUNCTION int hotspot_begin_chunk(struct ChainWalk* walk, const struct HotspotLayout* layout) {
  const chain_u64 chunk = walk->outer;
  if (chunk == 0) return chain_end(walk, kChainWhole);
  walk->outer = hotspot_field(walk, layout, chunk, layout->chunk_parent);
  const chain_u64 size = chain_read(walk, chunk + layout->chunk_size, 4);
  const chain_u64 sp = chain_read(walk, chunk + layout->chunk_sp, 4);
  const chain_u64 bottom = layout->chunk_bottom != 0
                               ? chain_read(walk, chunk + layout->chunk_bottom, 4)
                               : size - chain_read(walk, chunk + layout->chunk_arguments, 4);
  if (walk->has_failed || sp < 2 || bottom > size) return chain_end(walk, kChainBroken);
  if (sp >= bottom) return kChainGoesOn;  // it is empty
  walk->at = chunk + layout->chunk_stack + 8 * (sp - 2);
  walk->end = chunk + layout->chunk_stack + 8 * bottom;
  return hotspot_take_words(walk, (chain_u32)(bottom - sp + 2), kHotspotStartsChunk);
}

CHAIN_FUNCTION int hotspot_step(struct ChainWalk* walk) {
  const struct HotspotLayout* layout = (const struct HotspotLayout*)walk->recipe.layout;
  switch (walk->phase) {
    case kHotspotStart:
      if (walk->hint != 0 && hotspot_try_thread(walk, layout, walk->hint)) return kChainGoesOn;
      walk->outer = chain_word(walk, walk->recipe.root);
      walk->at = chain_word(walk, walk->outer + layout->list_threads);
      walk->end = walk->at + 8 * chain_read(walk, walk->outer + layout->list_length, 4);
      walk->phase = kHotspotThreads;
      return kChainGoesOn;
    case kHotspotThreads:
      if (walk->end <= walk->at) return chain_end(walk, kChainWhole);
      walk->end -= 8;
      hotspot_try_thread(walk, layout, chain_word(walk, walk->end));
      return kChainGoesOn;
    case kHotspotChunk:
      return hotspot_begin_chunk(walk, layout);
    default:
      return hotspot_take_words(walk, 0, 0);
  }
}
// NOLINTEND(modernize-*)
