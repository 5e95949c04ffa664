// V8's part of the BPF program. Every frame that has made a call keeps a frame pointer.
#pragma once

// Below FP: the bytecode's offset, the bytecode, the function and the context.
static __always_inline int v8_leave_frame(struct Walk* walk) {
  if (!has_frame_pointer(walk, walk->is_top_frame)) return 0;
  for (__u64 distance = 40; distance > 0; distance -= distance == 32 ? 16 : 8)
    read_word(walk, walk->fp - distance);
  return leave_by_frame_pointer(walk);
}
