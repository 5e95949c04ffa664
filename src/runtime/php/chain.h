// Walks PHP's frames. The recipe's root is executor_globals.
//
// A function may be gone a moment later, with its closure or its request. So a frame has all that names it:
// the strings of its name, class and file, their hashes as `check`, and its line as `position`.
#pragma once

#include "events/chain.h"

// NOLINTBEGIN(modernize-*): this is C.
// Offsets, and a few numbers.
struct PhpLayout {
  chain_u16 globals_frame, frame_instruction, frame_function, frame_flags, frame_previous, top_call_bit;
  chain_u16 function_name, function_class, function_file, function_first_line;
  chain_u16 function_instructions, function_instruction_count;
  chain_u16 instruction_size, instruction_line, instruction_code, instruction_variant, include_code;
  chain_u16 class_name, string_hash, string_length, string_data;
  chain_u16 generator_frame, generator_parent, generator_placeholder;
};

enum { kPhpStart, kPhpFrames, kPhpCountGenerators, kPhpTakeGenerators };
enum { kPhpInternalFunction = 1, kPhpEvalCode = 4 };
// A frame's flags have its first line above these. The variant is that of the `include` that runs a file.
enum { kPhpFiberRoot = 2, kPhpVariantShift = 2, kPhpVariantMask = 0x1f, kPhpFirstLineShift = 8 };

// Of the strings that `frame` points to.
CHAIN_FUNCTION chain_u64 php_hash(struct ChainWalk* walk, const struct PhpLayout* layout,
                                  const struct ChainFrame* frame) {
  chain_u64 hash = frame->code != 0 ? chain_word(walk, frame->code + layout->string_hash) : 0;
  hash = hash * 31 + (frame->owner != 0 ? chain_word(walk, frame->owner + layout->string_hash) : 0);
  return hash * 31 + (frame->file != 0 ? chain_word(walk, frame->file + layout->string_hash) : 0);
}

CHAIN_FUNCTION void php_take_position(struct ChainWalk* walk, const struct PhpLayout* layout, chain_u64 at,
                                      chain_u64 function, struct ChainFrame* frame) {
  const chain_u64 first = chain_word(walk, function + layout->function_instructions);
  const chain_u64 size =
      chain_read(walk, function + layout->function_instruction_count, 4) * layout->instruction_size;
  // The frame's own copy is brought up to date only for calls.
  const int is_live = walk->chain.head.count == 0 && walk->live_register - first < size;
  const chain_u64 instruction =
      is_live ? walk->live_register : chain_word(walk, at + layout->frame_instruction);
  frame->file = chain_word(walk, function + layout->function_file);
  frame->flags = (chain_u32)chain_read(walk, function + layout->function_first_line, 4) << kPhpFirstLineShift;
  if (instruction - first >= size) return;
  frame->position = (chain_u32)chain_read(walk, instruction + layout->instruction_line, 4);
  struct ChainFrame* callee = chain_frame(walk, walk->chain.head.count - 1);
  if (walk->chain.head.count != 0 && callee->code == 0 &&
      chain_read(walk, instruction + layout->instruction_code, 1) == layout->include_code) {
    const chain_u64 variant =
        chain_read(walk, instruction + layout->instruction_variant, 4) & kPhpVariantMask;
    callee->flags |= (chain_u32)variant << kPhpVariantShift;
    // It is marked as a top call, though the same call of the loop runs it.
    callee->flags &= ~(chain_u32)kEndsRun;
  }
}

// False if `function` is none.
CHAIN_FUNCTION int php_read_frame(struct ChainWalk* walk, const struct PhpLayout* layout, chain_u64 at,
                                  chain_u64 function, struct ChainFrame* frame) {
  const chain_u64 type = chain_read(walk, function, 1);
  if (type == 0 || type > kPhpEvalCode) return 0;
  frame->code = chain_word(walk, function + layout->function_name);
  const chain_u64 class_entry = frame->code != 0 ? chain_word(walk, function + layout->function_class) : 0;
  if (class_entry != 0) frame->owner = chain_word(walk, class_entry + layout->class_name);
  if (type != kPhpInternalFunction) {
    php_take_position(walk, layout, at, function, frame);
    if ((chain_read(walk, at + layout->frame_flags, 4) >> layout->top_call_bit & 1) != 0)
      frame->flags |= kEndsRun;
  } else if (frame->code == 0) {
    frame->flags = kPhpFiberRoot;
  }
  // A page of the shared cache that this process has not touched cannot be read from the kernel.
  const chain_u32 had_failed = walk->has_failed;
  frame->check = php_hash(walk, layout, frame);
  if (walk->has_failed) frame->check = 0;
  walk->has_failed = had_failed;
  return 1;
}

// One placeholder stands for all the generators that wait in `yield from`. It is part of the outermost, and
// they are linked from there inwards. So they are counted first, and then filled in from the far end.
CHAIN_FUNCTION int php_count_generator(struct ChainWalk* walk, const struct PhpLayout* layout) {
  walk->outer = chain_word(walk, walk->outer + layout->generator_parent);
  if (walk->outer != 0) {
    struct ChainFrame* last = chain_frame(walk, walk->chain.head.count - 1);
    const struct ChainFrame waiting = {0, 0, 0, 0, 0, 0, last->flags & kEndsRun};
    last->flags &= ~(chain_u32)kEndsRun;
    return chain_add(walk, &waiting);
  }
  walk->outer = walk->end;
  walk->end = walk->chain.head.count;
  walk->phase = kPhpTakeGenerators;
  return kChainGoesOn;
}

CHAIN_FUNCTION int php_step(struct ChainWalk* walk) {
  const struct PhpLayout* layout = (const struct PhpLayout*)walk->recipe.layout;
  if (walk->phase == kPhpCountGenerators) return php_count_generator(walk, layout);
  if (walk->phase == kPhpStart) {
    walk->at = chain_word(walk, walk->recipe.root + layout->globals_frame);
    walk->has_failed = 0;
  }
  const chain_u64 awaited =
      walk->phase == kPhpTakeGenerators ? chain_word(walk, walk->outer + layout->generator_parent) : 0;
  const chain_u64 at = awaited != 0 ? chain_word(walk, walk->outer + layout->generator_frame) : walk->at;
  if (at == 0) return chain_end(walk, awaited == 0 ? kChainWhole : kChainBroken);
  if (awaited == 0) {
    walk->phase = kPhpFrames;
    walk->at = chain_word(walk, at + layout->frame_previous);
  }
  const chain_u64 function = chain_word(walk, at + layout->frame_function);
  if (function == 0 && awaited == 0) {
    // A placeholder's object, which precedes its flags, is its generator.
    walk->outer = walk->end = at - layout->generator_placeholder;
    if (walk->chain.head.count != 0 && chain_word(walk, at + layout->frame_flags - 8) == walk->outer)
      walk->phase = kPhpCountGenerators;
    return kChainGoesOn;
  }
  struct ChainFrame frame = {0, 0, 0, 0, 0, 0, 0};
  if (!php_read_frame(walk, layout, at, function, &frame)) return chain_end(walk, kChainBroken);
  if (awaited == 0) return chain_add(walk, &frame);
  struct ChainFrame* place = chain_frame(walk, --walk->end);
  frame.flags = (frame.flags & ~(chain_u32)kEndsRun) | place->flags;
  *place = frame;
  walk->outer = awaited;
  return kChainGoesOn;
}
// NOLINTEND(modernize-*)
