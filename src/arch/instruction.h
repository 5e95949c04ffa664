// What one machine instruction does to the flow of control and to the stack: all that the unwinder
// needs in order to follow code that has no unwind information to its return.
//
// Arithmetic on other registers is left out. A function restores every callee-saved register that it
// changes, so on a path to a return only the restoring matters.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "base/byte_reader.h"

namespace locus::arch {

inline constexpr uint8_t kNoRegister = 0xff;

enum class Flow : uint8_t {
  next,
  call,
  jump,    // to `distance`
  branch,  // to `distance`, or on
  leave,   // a return, or a tail call through a linker's table
  stop,    // a trap, a computed jump, or not understood
};

// Every source is read before any register is written.
struct Instruction {
  uint8_t length = 0;
  Flow flow = Flow::stop;
  int64_t distance = 0;  // from this instruction's start
  bool switches_instruction_set = false;
  bool is_direct_call = false;     // to `distance`
  bool is_computed_jump = false;   // with Flow::stop
  uint8_t jumps_to = kNoRegister;  // the register that holds a computed jump's target, if one does
  bool is_padding = false;
  // Generated code loads a distant address into a register, to jump to it.
  uint8_t constant_register = kNoRegister;
  uint64_t constant = 0;

  // Consecutive words at `base + offset` are loaded into, or stored from, `registers`.
  struct Transfer {
    bool is_store = false;
    uint8_t base = kNoRegister;
    int32_t offset = 0;
    uint8_t count = 0;
    std::array<uint8_t, 16> registers{};
  } transfer;

  // `to = from + addend`; if `from` is kNoRegister, `to` gets a value that cannot be told.
  struct Move {
    uint8_t to = kNoRegister;
    uint8_t from = kNoRegister;
    int32_t addend = 0;
  } move;

  void go(Flow how, int64_t how_far) {
    flow = how;
    distance = how_far;
  }
  void set(unsigned to, unsigned from, int32_t addend = 0) {
    move = {static_cast<uint8_t>(to), static_cast<uint8_t>(from), addend};
  }
  void access(bool is_store, unsigned base, int32_t offset) {
    transfer = {is_store, static_cast<uint8_t>(base), offset};
  }
  void with(unsigned number) { transfer.registers[transfer.count++] = static_cast<uint8_t>(number); }
  void with_all(uint16_t mask) {
    for (unsigned rest = mask; rest != 0; rest &= rest - 1) with(std::countr_zero(rest));
  }
};

// `width` bits of `word`, from bit `low` up.
constexpr uint32_t bits(uint32_t word, unsigned low, unsigned width) {
  return word >> low & ((1U << width) - 1);
}
constexpr int32_t signed_bits(uint32_t word, unsigned low, unsigned width) {
  return static_cast<int32_t>(word << (32 - low - width)) >> (32 - width);
}

Instruction decode_x86_64(Bytes code, bool thumb);
Instruction decode_x86_32(Bytes code, bool thumb);
Instruction decode_arm64(Bytes code, bool thumb);
Instruction decode_armv7(Bytes code, bool thumb);

bool ends_with_x86_call(Bytes code);
bool ends_with_arm64_call(Bytes code);
bool ends_with_armv7_call(Bytes code);

// Samples carry no status register, so the instruction set at `offset` is told from the code around it.
bool looks_like_thumb(Bytes code, size_t offset);

}  // namespace locus::arch
