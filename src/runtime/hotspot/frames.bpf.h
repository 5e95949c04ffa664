// HotSpot's part of the BPF program: the usual cases of frame_walker.cpp. A frame's size is read from the
// code cache as in code_cache.cpp, so code that was compiled a moment ago needs no word from locus.
#pragma once

enum { kMostSegmentHops = 512, kFreeSegment = 0xff };

static long hotspot_hop_back(__u32 step, struct Walk** holder) {
  (void)step;
  struct Walk* walk = *holder;
  const __u64 back = read_number(walk, walk->low, 1);
  if (back == 0 || back == kFreeSegment) return kStop;
  walk->low -= back;
  return kGoOn;
}

static __always_inline __u64 hotspot_blob_field(struct Walk* walk, __u64 block, struct BlobField field) {
  return read_number(walk, block + field.offset, field.size);
}

// Sets `walk->blob` for the PC. What a CPU has learned holds for a quarter of a second.
__noinline int hotspot_find_blob(struct Walk* walk, const struct FrameRecipe* recipe) {
  if (walk == 0 || recipe == 0) return 0;
  struct KnownBlob* known = &walk->blobs[below(walk->pc ^ walk->pc >> 12, kBlobSlots)];
  if (known->pc != walk->pc || known->stamp != walk->stamp) {
    const struct CodeSpan* heap = &recipe->spans[below(walk->span, kMostCodeSpans)];
    const __u64 shift = recipe->segment_shift & 31;
    walk->low = heap->segment_map + ((walk->pc - 1 - heap->start) >> shift);
    struct Walk* holder = walk;
    bpf_loop(kMostSegmentHops, hotspot_hop_back, &holder, 0);
    const __u64 block = heap->start + ((walk->low - heap->segment_map) << shift);
    const __u64 words = hotspot_blob_field(walk, block, recipe->frame_size);
    *known = (struct KnownBlob){walk->pc, walk->stamp, words <= 0x7fff ? words : 0, 0};
    // A deoptimised frame returns to one of its method's stubs, and keeps its true address in a slot.
    if (walk->pc - block - recipe->block_header_size >= hotspot_blob_field(walk, block, recipe->stub_offset))
      known->extra_slot = hotspot_blob_field(walk, block, recipe->original_pc_slot) / 8 + 1;
  }
  walk->blob = *known;
  return 1;
}

static __always_inline int hotspot_is_code(const struct Walk* walk, const struct FrameRecipe* recipe,
                                           __u64 pc) {
  return (pc & walk->address_mask) - recipe->code_cache.start < recipe->code_cache.size;
}

// Leaves a frame that ends with a return address into the code cache, and below that with FP if it has room.
static __always_inline int hotspot_leave_sized(struct Walk* walk, const struct FrameRecipe* recipe,
                                               __u64 size) {
  if (!read_word(walk, walk->sp + size - 8) || !hotspot_is_code(walk, recipe, walk->word)) return 0;
  walk->pc = walk->word & walk->address_mask;
  walk->sp += size;
  if (size > 8) walk->fp_address = walk->sp - 16;
  return 1;
}

static __always_inline int hotspot_leave_interpreted(struct Walk* walk, const struct FrameRecipe* recipe) {
  if (!has_frame_pointer(walk, walk->is_leaf) || walk->fp == walk->sp) return 0;
  read_word(walk, walk->fp - recipe->bytecode_slot);
  read_word(walk, walk->fp - 24);  // the Method
  if (!read_word(walk, walk->fp - 8)) return 0;
  const __u64 sender_sp = walk->word;
  if (!leave_by_frame_pointer(walk)) return 0;
  if (sender_sp > walk->sp) walk->sp = sender_sp;
  return hotspot_is_code(walk, recipe, walk->pc);
}

// The leaf's frame may be half built. A wrong guess there either leads nowhere, or joins the true frames
// within the window.
static __always_inline int hotspot_leave_leaf(struct Walk* walk, const struct FrameRecipe* recipe) {
  if (settings.link == 0)
    return hotspot_leave_sized(walk, recipe, 8) || hotspot_leave_sized(walk, recipe, 16);
  const __u64 link = walk->registers[below(settings.link, kRegisterSlots)];
  if (!hotspot_is_code(walk, recipe, link)) return 0;
  walk->pc = link & walk->address_mask;
  return 1;
}

__noinline int hotspot_leave_frame(struct Walk* walk, const struct FrameRecipe* recipe) {
  if (walk == 0 || recipe == 0) return 0;
  if (walk->pc - recipe->interpreter.start < recipe->interpreter.size)
    return hotspot_leave_interpreted(walk, recipe);
  if (walk->pc == recipe->call_stub_return) return has_frame_pointer(walk, 0) && leave_by_frame_pointer(walk);

  hotspot_find_blob(walk, recipe);
  const __u64 words = walk->blob.words;
  if (walk->blob.extra_slot - 1ULL < words) read_word(walk, walk->sp + (walk->blob.extra_slot - 1ULL) * 8);
  if (walk->is_leaf && words * 8 > kWindowReach) return 0;
  if (words != 0 && hotspot_leave_sized(walk, recipe, words * 8)) return 1;
  if (walk->is_leaf && hotspot_leave_leaf(walk, recipe)) return 1;
  return walk->is_top_frame && has_frame_pointer(walk, 1) && leave_by_frame_pointer(walk);
}
