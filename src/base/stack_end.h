// Why a stack ends where it does. The numbers are stored in profiles.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace locus {

enum class StackEnd : uint8_t {
  complete = 0,        // the last frame is marked outermost, or is an image's entry point
  kernel_only = 1,     // a kernel-mode sample with no usable user stack
  truncated = 2,       // the copy of the stack, or the depth limit, ran out
  no_unwind_info = 3,  // nothing says how to leave the last frame
  bad_frame = 4,       // the next frame made no sense
  not_unwound = 5,     // no unwinding was asked for, or possible
};

inline constexpr std::array<std::string_view, 6> kStackEndNames = {
    "complete", "kernel_only", "truncated", "no_unwind_info", "bad_frame", "not_unwound"};

constexpr std::string_view name_of(StackEnd end) { return kStackEndNames[static_cast<size_t>(end)]; }

// What the recorder saw at the place where a stack was cut short. The numbers are stored in profiles.
enum class CutCause : uint8_t {
  unknown = 0,            // also for a stack that is whole
  copy_limit = 1,         // the stack goes on past a copy of the full size
  unreadable_page = 2,    // the copy stops early, at a page that is not in memory
  other_stack = 3,        // the callers are on another stack
  frame_limit = 4,        // there are more frames than a stack may have
  rewritten_frame = 5,    // the code is overwriting its frame, to leave for another than its caller
  missing_registers = 6,  // a rule needs a register that the sample lacks
  no_tables = 7,          // the image has no unwind tables at all
  gap_in_tables = 8,      // it has, but none for this code
  generated_code = 9,     // neither its runtime nor its instructions say how to leave it
  unreadable_image = 10,  // the file could not be read
  wrong_table = 11,       // the table leads to something that is no return address
};

inline constexpr std::array<std::string_view, 12> kCutCauseNames = {
    "unknown",       "copy_limit",      "unreadable_page",   "other_stack",
    "frame_limit",   "rewritten_frame", "missing_registers", "no_tables",
    "gap_in_tables", "generated_code",  "unreadable_image",  "wrong_table"};

constexpr std::string_view name_of(CutCause cause) { return kCutCauseNames[static_cast<size_t>(cause)]; }

}  // namespace locus
