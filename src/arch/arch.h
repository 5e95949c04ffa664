// What differs between architectures, as data. All four are always compiled in; a sample chooses one.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/byte_reader.h"

namespace locus::arch {

enum class ArchId : uint8_t { x86_64, x86_32, arm64, armv7 };

// General registers by DWARF number, and the PC.
struct Registers {
  static constexpr unsigned kCount = 32;

  std::array<uint64_t, kCount> values;
  uint32_t known = 0;  // a bit for each of `values`
  uint64_t pc = 0;

  bool has(unsigned number) const { return number < kCount && (known >> number & 1U) != 0; }
  void set(unsigned number, uint64_t value) {
    values[number] = value;
    known |= 1U << number;
  }
  void forget(unsigned number) { known &= ~(1U << number); }
};

struct Instruction;  // arch/instruction.h

// In a register layout: the PC, and a slot that holds nothing of use.
inline constexpr uint8_t kPcSlot = 0xfe;
inline constexpr uint8_t kUnusedSlot = 0xff;
// The DWARF number of the register in each word of some kernel structure.
using RegisterLayout = std::span<const uint8_t>;

// The code that a signal handler returns to, and the frame that the kernel made for it.
struct SignalTrampoline {
  std::string_view code;
  uint16_t context_offset = 0;  // from SP to the registers of Arch::signal_context
  // A 32-bit constant in the frame that gives it away when the code cannot be read; 0 for none.
  uint16_t magic_offset = 0;
  uint32_t magic = 0;
};

struct Arch {
  ArchId id;
  std::string_view name;  // as stored in profiles: "x86_64", "i386", "arm64", "armv7"
  uint16_t elf_machine;
  uint8_t word_size;
  // DWARF numbers.
  uint8_t sp;
  uint8_t fp;
  uint8_t return_address;
  bool has_link_register;
  uint8_t pc;
  uint32_t callee_saved;  // a bit for each DWARF number

  // A function that keeps a frame pointer points it at the caller's, with the return address above.
  bool has_frame_records = false;
  // Bit 0 of a code address chooses the instruction set.
  bool has_thumb = false;
  // Return addresses may carry a signature in their high bits.
  bool signs_return_addresses = false;

  // By bit of perf_event_attr.sample_regs_user.
  RegisterLayout perf_registers;
  // The 32-bit architecture whose programs this kernel also runs, and its layout for them.
  const Arch* compat = nullptr;
  RegisterLayout compat_perf_registers;

  RegisterLayout signal_context;
  std::span<const SignalTrampoline> signal_trampolines;
  // What follows the call of a thread's function, where unwind information cannot mark it outermost.
  std::span<const std::string_view> thread_exits;

  Instruction (*decode)(Bytes code, bool thumb) = nullptr;
  // Whether `code` can end with a call.
  bool (*ends_with_call)(Bytes code) = nullptr;

  bool is_callee_saved(unsigned number) const {
    return number < Registers::kCount && (callee_saved >> number & 1U) != 0;
  }
  // From SP at a function's first instruction to its CFA.
  int32_t entry_to_cfa() const { return has_link_register ? 0 : word_size; }
};

const Arch& descriptor(ArchId id);
// These give null for an architecture that locus does not know.
const Arch* from_elf_machine(uint16_t machine);
// Takes Arch::name, and what `uname -m` prints.
const Arch* from_name(std::string_view name);
// The architecture that this program was built for.
const Arch& native();

// The first two arguments of the system call that a thread is in; 0 where the register is unknown.
std::array<uint64_t, 2> system_call_arguments(const Arch& arch, const Registers& registers);

// The registers to ask a kernel of this architecture for, as perf_event_attr.sample_regs_user.
uint64_t perf_register_mask(const Arch& kernel);
// Converts a sample's registers: `abi` is PERF_SAMPLE_REGS_ABI_*, and `values` holds 8 bytes for each
// bit of `mask`. Returns the task's architecture, or null if there are no usable registers.
const Arch* registers_from_perf(const Arch& kernel, uint64_t abi, uint64_t mask, Bytes values,
                                Registers& out);

}  // namespace locus::arch
