// How an engine can follow the frames of a runtime's generated code up the stack. It is in C, for the BPF
// program.
//
// The program only finds out which words of the stack matter, and sends those. The pipeline walks that
// excerpt as it would a copy, with all its checks. So a rule here that fails or is stale can make a stack
// short, but not wrong.
#pragma once

enum { kNoFrames, kHotspotFrames, kV8Frames };
enum { kMostCodeSpans = 8 };

// Stands in an excerpt for each word that was not sent. Zero would pass for the end of a fiber.
static const unsigned long long kUnsentWord = ~0ULL;

struct CodeSpan {
  unsigned long long start;
  unsigned long long size;
  unsigned long long segment_map;  // of a HotSpot code heap
};

struct BlobField {
  unsigned short offset;  // from the start of the blob's block
  unsigned short size;
};

struct FrameRecipe {
  unsigned walker;
  unsigned span_count;
  struct CodeSpan spans[kMostCodeSpans];

  // The rest is HotSpot's.
  struct CodeSpan code_cache;  // all its heaps
  struct CodeSpan interpreter;
  unsigned long long call_stub_return;
  unsigned segment_shift;
  unsigned block_header_size;
  unsigned bytecode_slot;  // bytes below an interpreted frame's FP
  struct BlobField frame_size;
  struct BlobField stub_offset;
  struct BlobField original_pc_slot;
};
