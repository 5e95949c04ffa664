// Walks Ruby's control frames, which are an array. The recipe's root is ruby_current_vm_ptr.
//
// A frame's `owner` is its method's class. Its `code` is the body of its instructions, or a C method's ID.
#pragma once

#include "events/chain.h"

// NOLINTBEGIN(modernize-*): this is C.
// Offsets, which are 0 for what a version lacks, and a few numbers.
struct RubyLayout {
  chain_u16 release;  // 301 for 3.1
  chain_u16 vm_ractors, ractor_node, ractor_threads;
  chain_u16 thread_native, thread_handle, thread_context, thread_name;
  chain_u16 context_stack, context_stack_words, context_frame;
  chain_u16 frame_size, frame_pc, frame_iseq, frame_environment;
  chain_u16 iseq_body, body_size, body_instructions, body_path, body_base_label, body_label, body_first_line;
  chain_u16 body_lines, body_line_count, body_line_index, line_size;
  chain_u16 method_definition, method_owner, definition_id;
  chain_u16 last_operator_id, singleton_bit;
  chain_u16 class_path, class_attached, class_values, vm_shapes, class_extension, extension_variables;
};

enum { kRubyStart, kRubyRactors, kRubyThreads, kRubyFrames };
enum { kRubyCMethod = kFirstWalkerFlag };
// Of an environment's flags.
enum {
  kRubyLocal = 0x2,
  kRubyFinish = 0x20,
  kRubyMagic = 0x7fff0001,
  kRubyMagicMethod = 0x11110001,
  kRubyMagicC = 0x55550001,
  kRubyMagicCBlock = 0x66660001,
  kRubyMagicDummy = 0x79990001,
};
// Of an object's.
enum { kRubyInternalType = 0xf01f, kRubyMethodEntry = 0x601a, kRubySpecialVariables = 0x201a };
enum { kRubyDeepestBlock = 12 };

CHAIN_FUNCTION int ruby_try_thread(struct ChainWalk* walk, const struct RubyLayout* layout,
                                   chain_u64 thread) {
  const chain_u64 native =
      layout->thread_native != 0 ? chain_word(walk, thread + layout->thread_native) : thread;
  if (!chain_is_own_handle(walk, chain_word(walk, native + layout->thread_handle))) return 0;
  const chain_u64 context = chain_word(walk, thread + layout->thread_context);
  const chain_u64 stack = chain_word(walk, context + layout->context_stack);
  if (stack == 0) return 0;
  walk->chain.head.thread = thread;
  walk->at = chain_word(walk, context + layout->context_frame);
  walk->end = stack + 8 * chain_word(walk, context + layout->context_stack_words);
  walk->phase = kRubyFrames;
  return 1;
}

// A block has the method entry of an environment further out. 0 outside any method.
CHAIN_FUNCTION chain_u64 ruby_method_entry(struct ChainWalk* walk, chain_u64 environment) {
  for (int depth = 0; depth < kRubyDeepestBlock; depth++) {
    chain_u64 entry = chain_word(walk, environment - 16);
    chain_u64 type = entry != 0 ? chain_word(walk, entry) & kRubyInternalType : 0;
    if (type == kRubySpecialVariables) {
      entry = chain_word(walk, entry + 8);
      type = entry != 0 ? chain_word(walk, entry) & kRubyInternalType : 0;
    }
    if (type == kRubyMethodEntry) return entry;
    if ((chain_word(walk, environment) & kRubyLocal) != 0) break;
    environment = chain_word(walk, environment - 8) & ~3ULL;
  }
  return 0;
}

// YJIT makes a frame the current one before it fills it in. The new call has written its method entry by
// then. A definition starts with its type, which is 0 for Ruby code, and then has its instructions.
CHAIN_FUNCTION int ruby_is_stale(struct ChainWalk* walk, const struct RubyLayout* layout, chain_u64 method,
                                 chain_u64 iseq) {
  if (method == 0) return 1;
  const chain_u64 definition = chain_word(walk, method + layout->method_definition);
  return (chain_word(walk, definition) & 15) == 0 && chain_word(walk, definition + 8) != iseq;
}

CHAIN_FUNCTION int ruby_take_frame(struct ChainWalk* walk, const struct RubyLayout* layout) {
  const chain_u64 at = walk->at;
  if (at >= walk->end) return chain_end(walk, at == walk->end ? kChainWhole : kChainBroken);
  walk->at += layout->frame_size;
  const chain_u64 environment = chain_word(walk, at + layout->frame_environment);
  const chain_u64 flags = chain_word(walk, environment);
  const chain_u64 magic = flags & kRubyMagic;
  if ((flags & 1) == 0) return chain_end(walk, kChainBroken);
  if (magic == kRubyMagicCBlock || magic == kRubyMagicDummy) return kChainGoesOn;

  const chain_u64 method = ruby_method_entry(walk, environment);
  struct ChainFrame frame = {0, method != 0 ? chain_word(walk, method + layout->method_owner) : 0, 0, 0, 0, 0,
                             0};
  if (magic == kRubyMagicC) {
    frame.code =
        chain_word(walk, chain_word(walk, method + layout->method_definition) + layout->definition_id);
    frame.flags = kRubyCMethod;
    return chain_add(walk, &frame);
  }
  const chain_u64 pc = chain_word(walk, at + layout->frame_pc);
  const chain_u64 iseq = chain_word(walk, at + layout->frame_iseq);
  if (magic == kRubyMagicMethod && walk->chain.head.count == 0 && ruby_is_stale(walk, layout, method, iseq))
    return kChainGoesOn;
  frame.code = chain_word(walk, iseq + layout->iseq_body);
  frame.file = chain_word(walk, frame.code + layout->body_instructions);
  frame.check = chain_word(walk, frame.code + layout->body_label);
  // Compiled code stores its position only when it calls out.
  const chain_u64 position = (pc - frame.file) >> 3;
  frame.position = position <= chain_read(walk, frame.code + layout->body_size, 4) ? (chain_u32)position : 0;
  frame.flags = (flags & kRubyFinish) != 0 ? kEndsRun : 0;
  return chain_add(walk, &frame);
}

// Its lists are rings, whose head is a node that belongs to no member.
CHAIN_FUNCTION int ruby_step(struct ChainWalk* walk) {
  const struct RubyLayout* layout = (const struct RubyLayout*)walk->recipe.layout;
  switch (walk->phase) {
    case kRubyStart:
      if (walk->hint != 0 && ruby_try_thread(walk, layout, walk->hint)) return kChainGoesOn;
      walk->end = chain_word(walk, walk->recipe.root);
      walk->has_failed = 0;
      if (walk->end == 0) return chain_end(walk, kChainWhole);
      walk->outer = walk->end += layout->vm_ractors;
      walk->phase = kRubyRactors;
      return kChainGoesOn;
    case kRubyRactors:
      walk->outer = chain_word(walk, walk->outer);
      if (walk->outer == walk->end || walk->outer == 0) return chain_end(walk, kChainWhole);
      walk->at = walk->outer - layout->ractor_node + layout->ractor_threads;
      walk->phase = kRubyThreads;
      return kChainGoesOn;
    case kRubyThreads:
      walk->at = chain_word(walk, walk->at);
      if (walk->at == 0 || walk->at == walk->outer - layout->ractor_node + layout->ractor_threads) {
        walk->phase = kRubyRactors;
      } else {
        ruby_try_thread(walk, layout, walk->at);
      }
      return kChainGoesOn;
    default:
      return ruby_take_frame(walk, layout);
  }
}
// NOLINTEND(modernize-*)
