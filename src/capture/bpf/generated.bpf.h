// The part of the BPF program that passes through generated code; see events/frame_recipe.h.
#pragma once

// The top frame of generated code is left by a guess, which must end within the window, with room to spare.
enum { kWindowReach = kWindowWords * 8 / 2 };

static __always_inline __u64 read_number(struct Walk* walk, __u64 address, __u64 size) {
  walk->word = 0;
  bpf_probe_read_user(&walk->word, below(size, 8), (const void*)address);
  return walk->word;
}

static __always_inline int has_frame_pointer(struct Walk* walk, __u64 is_guess) {
  return load_frame_pointer(walk) && walk->fp >= walk->sp &&
         (!is_guess || walk->fp - walk->sp < kWindowReach);
}

static __always_inline int leave_by_frame_pointer(struct Walk* walk) {
  const __u64 record = walk->fp;
  if (!read_word(walk, record)) return 0;
  walk->fp = walk->word;
  if (!read_word(walk, record + 8)) return 0;
  walk->pc = walk->word & walk->address_mask;
  walk->sp = record + 16;
  return 1;
}

#include "runtime/hotspot/frames.bpf.h"
#include "runtime/v8/frames.bpf.h"

enum { kNotGenerated, kHasLeft, kCannotLeave };

__noinline int leave_generated_frame(struct Walk* walk, const struct FrameRecipe* recipe) {
  if (walk == 0 || recipe == 0) return kCannotLeave;
  __u64 span = 0;
  while (span < kMostCodeSpans && walk->pc - recipe->spans[span].start >= recipe->spans[span].size) span++;
  if (span == kMostCodeSpans) {
    walk->is_top_frame = 1;
    return kNotGenerated;
  }
  walk->span = span;
  if (walk->window_address == 0) {
    walk->window_address = walk->sp;
    if (!load_frame_pointer(walk)) return kCannotLeave;
  }
  const int has_left = recipe->walker == kV8Frames ? v8_leave_frame(walk) : hotspot_leave_frame(walk, recipe);
  walk->is_top_frame = 0;
  return has_left ? kHasLeft : kCannotLeave;
}

// A record holds 64 KiB at most, so a deep stack's words go in several.
static __always_inline int send_kept_words(void* sample, struct Walk* walk) {
  __u64 count = walk->kept.count;
  asm volatile("" : "+r"(count));
  if (count > kMostKeptWords) return 0;
  walk->kept.tag = kKeptWordsTag;
  const long error = bpf_perf_event_output(
      sample, &outputs, bpf_get_smp_processor_id(), &walk->kept,
      __builtin_offsetof(struct KernelKeptWords, words) + count * sizeof(struct KeptWord));
  walk->kept.first += count;
  walk->kept.count = 0;
  walk->is_lost = error == kRingIsFull;
  return error == 0;
}

// Puts the rest of the excerpt in place of the frames' addresses.
static __always_inline int finish_excerpt(void* sample, struct Walk* walk) {
  struct KernelExcerpt* excerpt = &walk->stack.excerpt;
  if (walk->sp - walk->first_sp > kLargestWalkedStack ||
      bpf_probe_read_user(excerpt->window, sizeof excerpt->window, (const void*)walk->window_address) != 0 ||
      !send_kept_words(sample, walk))
    return 0;
  __builtin_memcpy(excerpt->registers, walk->registers, sizeof excerpt->registers);
  excerpt->slot = walk->kept.slot;
  excerpt->kept_count = walk->kept.first;
  excerpt->size = walk->sp - walk->first_sp;
  excerpt->window_offset = walk->window_address - walk->first_sp;
  walk->stack.words_in_frame = 0;
  walk->stack.word_count = sizeof *excerpt / 8;
  return 1;
}
