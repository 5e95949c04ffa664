// Maglev, V8's middle tier, keeps no table of source positions. But wherever its code calls out or checks an
// assumption, it describes the interpreter's frames that could take its place, inlined ones included.
#pragma once

#include <vector>

#include "base/byte_reader.h"

namespace locus::runtime::v8 {

struct DeoptPoint {
  uint32_t offset = 0;  // where its instruction ends
  uint32_t exit = 0;    // an index into the code's exits
  // Of a call: where it returns to instead, once the code has been given up.
  uint32_t detour = 0;
};

// From the safepoint table that follows the instructions. `table` starts at its count of entries.
// An entry ends with `extra_size` bytes of the compiler's own.
std::vector<DeoptPoint> read_calls(Bytes table, size_t header_size, size_t extra_size);
// The conditional jumps of x86-64 that lead to `exits`, which are sorted offsets.
void add_checks(Bytes instructions, std::span<const uint32_t> exits, std::vector<DeoptPoint>& points);
// `points` is sorted, and not empty. For the last byte of a call it is that call's.
DeoptPoint nearest(std::span<const DeoptPoint> points, uint32_t offset);

struct DeoptFrame {
  uint32_t literal = 0;  // of its function
  int32_t bytecode_offset = 0;

  bool operator==(const DeoptFrame&) const = default;
};

// Outermost first, of the translation at `start`. `operand_counts` has one for each opcode.
std::vector<DeoptFrame> decode_frames(Bytes translations, size_t start, Bytes operand_counts);

}  // namespace locus::runtime::v8
