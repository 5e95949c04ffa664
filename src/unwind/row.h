// How to get from a frame to its caller, in full: one row of DWARF's call frame table. Every source of
// unwind information is turned into these.
//
// The CFA is the caller's SP at the call. Saved registers are found relative to it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "arch/arch.h"
#include "base/address.h"

namespace locus::unwind {

struct CodeRange {
  Vma start;
  Vma end;

  bool contains(Vma vma) const { return vma >= start && vma < end; }
};

// Where in an image a frame is.
struct Site {
  Vma pc;
  bool is_return_address = false;

  // A call can be the last instruction of its function, so a return address is looked up one byte back.
  Vma lookup_address() const { return is_return_address ? pc - 1 : pc; }
};

struct RegisterRule {
  enum class Kind : uint8_t {
    same,
    undefined,
    at_offset,      // saved at CFA + value
    is_offset,      // equal to CFA + value
    in_register,    // held in register `value`
    at_expression,  // saved at the address that the expression at `value` gives
    is_expression,
  };
  Kind kind = Kind::same;
  int32_t value = 0;

  bool operator==(const RegisterRule&) const = default;
};

struct CfaRule {
  static constexpr uint8_t kExpression = 0xff;

  uint8_t base = 0;    // a register, or kExpression
  int32_t offset = 0;  // from that register, or of the expression
  // If set, `offset` counts from the word that lies this far from the register: a saved SP.
  std::optional<int32_t> through{};

  bool operator==(const CfaRule&) const = default;
};

struct Row {
  enum class Kind : uint8_t {
    call,
    signal,        // the next frame was interrupted: its PC is no return address
    outermost,     // there is no next frame
    thread_fork,   // just after clone: outermost where that returned 0, and else a call
    stack_switch,  // the next frame may be on another stack, which the frame pointer leads to
    rewritten,     // the frame no longer tells who called it: an exception is landing, or a longjmp
  };
  // The walker checks what a row gives unless it is from a table.
  enum class Origin : uint8_t {
    table,
    instructions,
    frame_pointer,
  };

  CodeRange range;
  Kind kind = Kind::call;
  Origin origin = Origin::table;
  uint8_t return_column = 0;  // the one of `registers` that gives the next frame's PC
  // The function can return into an exception's handler (__builtin_eh_return), and rewrites its frame first.
  bool lands_exceptions = false;
  CfaRule cfa;
  std::array<RegisterRule, arch::Registers::kCount> registers{};
  // What the offsets of expressions refer to. Each expression starts with its length.
  Bytes expressions;

  void saved_at(unsigned number, int32_t offset) {
    registers[number] = {RegisterRule::Kind::at_offset, offset};
  }
  Bytes expression_at(int32_t offset) const {
    ByteReader block(expressions);
    block.seek(static_cast<uint32_t>(offset));
    return block.bytes(block.uleb128());
  }
};

}  // namespace locus::unwind
