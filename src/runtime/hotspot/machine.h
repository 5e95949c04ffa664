// All that the walker knows of an architecture: HotSpot's use of its registers, and the few
// instructions with which generated code builds and leaves frames.
//
// On both, a whole frame ends with the caller's frame pointer and then the return address.
#pragma once

#include <optional>

#include "unwind/walker.h"

namespace locus::runtime::hotspot {

// How much of a frame exists at some instruction. Offsets are from SP.
struct FrameShape {
  uint64_t size = 0;                    // up to the caller's SP
  std::optional<uint64_t> return_slot;  // none: in the link register
  std::optional<uint64_t> fp_slot;      // none: the register holds the caller's value

  static FrameShape whole(uint64_t size) { return {size, size - 8, size - 16}; }
  bool operator==(const FrameShape&) const = default;
};

// Below an interpreted frame's FP, on every architecture.
constexpr uint64_t kSenderSpSlot = 1 * kWord;
constexpr uint64_t kMethodSlot = 3 * kWord;

struct Caller {
  uint64_t pc = 0;
  uint64_t sp = 0;
  std::optional<uint64_t> fp;
};

struct Machine {
  // DWARF numbers of the interpreter's registers.
  uint8_t method_register;     // the callee's Method, during a call
  uint8_t bytecode_register;   // the current bytecode's address
  uint8_t sender_sp_register;  // the caller's SP, during a call
  uint8_t return_register;     // the return address, while arguments are being moved
  // An interpreted frame keeps the bytecode's address this many words below FP.
  uint8_t bytecode_slot;
  uint64_t address_mask;  // removes a return address's signature
  FrameShape frameless;   // at a function's first instruction

  // What the first `executed` bytes of a compiled method have built. `code` goes on beyond them.
  FrameShape (*after_prologue)(Bytes code, size_t executed);
  // The frame that these next instructions imply, if they plainly begin or end one.
  std::optional<FrameShape> (*from_next_instructions)(Bytes ahead);
  // The bytes that these instructions, just after a call, take off the stack.
  uint64_t (*popped_after_call)(Bytes ahead);
  // The target of the call that ends these bytes: 0 if it is indirect, none if there is no call.
  std::optional<uint64_t> (*call_before)(Bytes behind, uint64_t return_address);
  // In the interpreter's entry to a method: the offset from which FP is the new frame's.
  std::optional<size_t> (*interpreter_frame_start)(Bytes codelet);
  // The caller, if the interpreter has just dropped its frame, before offset `pc` of `code`.
  std::optional<Caller> (*after_interpreter_exit)(Bytes code, size_t pc, const unwind::Cursor& cursor);
  // Whether this first part of an adapter has put a compiled caller's SP in `sender_sp_register`.
  bool (*has_set_sender_sp)(Bytes adapter);
};

// None where HotSpot's frames are not known.
std::optional<Machine> machine_for(const arch::Arch* arch, unsigned java_version);
Machine x86_64_machine(unsigned java_version);
Machine arm64_machine(unsigned java_version);

}  // namespace locus::runtime::hotspot
