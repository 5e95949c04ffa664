// Walks CPython's frames. The recipe's root is _PyRuntime, and its landmark is PyCode_Type.
#pragma once

#include "events/chain.h"

// NOLINTBEGIN(modernize-*): this is C.
// Offsets, which are 0 for what a version lacks.
struct PythonLayout {
  chain_u16 minor, is_free_threaded;
  chain_u16 runtime_interpreters, interpreter_next, interpreter_threads, interpreter_modules;
  chain_u16 thread_next, thread_handle, thread_id, thread_frame, thread_cframe, cframe_frame, cframe_previous;
  chain_u16 frame_previous, frame_code, frame_instruction;
  chain_u16 frame_owner;  // in 3.11, of is_entry
  chain_u16 frame_copy_index, code_copies;
  chain_u16 object_type, code_name, code_file, code_first_line, code_lines, code_qualified_name,
      code_bytecode;
  chain_u16 code_first_traceable, code_version;
  chain_u16 bytes_size, bytes_data;
  chain_u16 string_length, string_hash, string_state, string_kind_bit, string_ascii_data, string_other_data;
  chain_u16 dict_keys, dict_values, keys_size, keys_kind, keys_count, keys_indices, values_items;
  chain_u16 module_dict, type_size, type_dict_offset, type_keys;
};

enum { kPythonStart, kPythonInterpreters, kPythonThreads, kPythonFrames };
enum { kPythonOwnedByCStack = 3 };

// What makes a code object itself. A name's address may be used again, so its hash counts too.
CHAIN_FUNCTION void python_identify(struct ChainWalk* walk, const struct PythonLayout* layout,
                                    struct ChainFrame* frame) {
  frame->owner = chain_word(walk, frame->code + layout->code_name);
  frame->file = chain_word(walk, frame->code + layout->code_file);
  frame->check = chain_read(walk, frame->code + layout->code_first_line, 4) << 32;
  frame->check ^= layout->code_version != 0 ? chain_read(walk, frame->code + layout->code_version, 4)
                                            : chain_word(walk, frame->owner + layout->string_hash);
}

// Takes the thread state if it is this thread's and runs something. In `outer` it leaves the innermost
// CFrame.
CHAIN_FUNCTION int python_try_thread(struct ChainWalk* walk, const struct PythonLayout* layout,
                                     chain_u64 thread) {
  const int is_own = layout->thread_id != 0
                         ? chain_word(walk, thread + layout->thread_id) == walk->thread_id
                         : chain_is_own_handle(walk, chain_word(walk, thread + layout->thread_handle));
  if (!is_own) return 0;
  walk->chain.head.thread = thread;
  const chain_u64 cframe = layout->thread_cframe != 0 ? chain_word(walk, thread + layout->thread_cframe) : 0;
  const chain_u64 top = chain_word(
      walk, layout->thread_frame != 0 ? thread + layout->thread_frame : cframe + layout->cframe_frame);
  if (top == 0) return 0;
  walk->at = top;
  walk->outer = cframe;
  walk->phase = kPythonFrames;
  return 1;
}

// In units of two bytes; before 3.10, of one.
CHAIN_FUNCTION chain_u32 python_position(struct ChainWalk* walk, const struct PythonLayout* layout,
                                         chain_u64 code) {
  if (layout->minor <= 10) return (chain_u32)chain_read(walk, walk->at + layout->frame_instruction, 4);
  // Without the GIL, a thread may run its own copy of the bytecode.
  const chain_u64 copy =
      layout->code_copies != 0 ? chain_read(walk, walk->at + layout->frame_copy_index, 4) : 0;
  const chain_u64 start = copy == 0
                              ? code + layout->code_bytecode
                              : chain_word(walk, chain_word(walk, code + layout->code_copies) + 8 + 8 * copy);
  return (chain_u32)((chain_word(walk, walk->at + layout->frame_instruction) - start) >> 1);
}

CHAIN_FUNCTION int python_take_frame(struct ChainWalk* walk, const struct PythonLayout* layout) {
  const chain_u64 previous = chain_word(walk, walk->at + layout->frame_previous);
  const chain_u64 owner = layout->minor >= 11 ? chain_read(walk, walk->at + layout->frame_owner, 1) : 1;
  // From 3.12, each call of the loop puts a frame of no function on the C stack.
  const int is_shim = layout->minor >= 12 && owner >= kPythonOwnedByCStack;
  if (is_shim) {
    chain_end_run(walk, walk->at);
  } else {
    struct ChainFrame frame = {chain_word(walk, walk->at + layout->frame_code) & ~3ULL, 0, 0, 0, 0, 0, 0};
    if (chain_word(walk, frame.code + layout->object_type) != walk->recipe.landmark)
      return chain_end(walk, kChainBroken);
    python_identify(walk, layout, &frame);
    frame.position = python_position(walk, layout, frame.code);
    if (chain_add(walk, &frame) == kChainEnds) return kChainEnds;
  }
  if (layout->minor <= 11 && owner != 0) {
    chain_end_run(walk, walk->outer);
    if (walk->outer != 0) walk->outer = chain_word(walk, walk->outer + layout->cframe_previous);
    if (layout->minor == 11 && previous != 0 &&
        chain_word(walk, walk->outer + layout->cframe_frame) != previous)
      return chain_end(walk, kChainBroken);
  }
  walk->at = previous;
  if (previous != 0 && !walk->has_failed) return kChainGoesOn;
  walk->chain.head.rest = walk->outer;
  return chain_end(walk, is_shim || (layout->minor <= 11 && owner != 0) ? kChainWhole : kChainBroken);
}

CHAIN_FUNCTION int python_step(struct ChainWalk* walk) {
  const struct PythonLayout* layout = (const struct PythonLayout*)walk->recipe.layout;
  switch (walk->phase) {
    case kPythonStart:
      if (walk->hint != 0 && python_try_thread(walk, layout, walk->hint)) return kChainGoesOn;
      walk->has_failed = 0;
      walk->end = chain_word(walk, walk->recipe.root + layout->runtime_interpreters);
      // Until the runtime has started, the page may not be there.
      walk->has_failed = 0;
      walk->phase = kPythonInterpreters;
      return kChainGoesOn;
    case kPythonInterpreters:
      if (walk->end == 0 || walk->has_failed) return chain_end(walk, kChainWhole);
      walk->at = chain_word(walk, walk->end + layout->interpreter_threads);
      walk->end = chain_word(walk, walk->end + layout->interpreter_next);
      walk->phase = kPythonThreads;
      return kChainGoesOn;
    case kPythonThreads:
      if (walk->at == 0) {
        walk->phase = kPythonInterpreters;
      } else if (!python_try_thread(walk, layout, walk->at)) {
        walk->at = chain_word(walk, walk->at + layout->thread_next);
      }
      return kChainGoesOn;
    default:
      return python_take_frame(walk, layout);
  }
}
// NOLINTEND(modernize-*)
