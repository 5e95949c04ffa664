// The four descriptors. Layouts are those of the kernel's asm/perf_regs.h and asm/sigcontext.h.
#include "arch/arch.h"

#include <elf.h>
#include <linux/perf_event.h>

#include <bit>

#include "arch/instruction.h"

namespace locus::arch {
namespace {

using namespace std::string_view_literals;

constexpr uint8_t kPc = kPcSlot;
constexpr uint8_t kSkip = kUnusedSlot;

constexpr uint32_t register_span(unsigned first, unsigned last) { return (2U << last) - (1U << first); }

constexpr uint8_t kX86_32Perf[] = {0, 3, 1, 2, 6, 7, 5, 4, kPc};
constexpr uint8_t kX86_32Context[] = {7, 6, 5, 4, 3, 2, 1, 0, kSkip, kSkip, kPc};
constexpr SignalTrampoline kX86_32Trampolines[] = {
    {"\x58\xb8\x77\0\0\0\xcd\x80"sv, 20},  // pop %eax; sigreturn
    {"\xb8\x77\0\0\0\xcd\x80"sv, 16},      // the same, after the pop
    {"\xb8\xad\0\0\0\xcd\x80"sv, 176},     // rt_sigreturn
};
constexpr Arch kX86_32 = {
    .id = ArchId::x86_32,
    .name = "i386",
    .elf_machine = EM_386,
    .word_size = 4,
    .sp = 4,
    .fp = 5,
    .return_address = 8,
    .has_link_register = false,
    .pc = 8,
    .callee_saved = 1U << 3 | register_span(5, 7),
    .has_frame_records = true,
    .perf_registers = kX86_32Perf,
    .signal_context = kX86_32Context,
    .signal_trampolines = kX86_32Trampolines,
    .decode = decode_x86_32,
    .ends_with_call = ends_with_x86_call,
};

constexpr uint8_t kX86_64Perf[] = {0,     3,     2,     1,     4, 5, 6,  7,  kPc, kSkip, kSkip, kSkip,
                                   kSkip, kSkip, kSkip, kSkip, 8, 9, 10, 11, 12,  13,    14,    15};
constexpr uint8_t kX86_64Context[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, kPc};
constexpr SignalTrampoline kX86_64Trampolines[] = {
    {"\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv, 40},  // rt_sigreturn
};
constexpr Arch kX86_64 = {
    .id = ArchId::x86_64,
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .sp = 7,
    .fp = 6,
    .return_address = 16,
    .has_link_register = false,
    .pc = 16,
    .callee_saved = 1U << 3 | 1U << 6 | register_span(12, 15),
    .has_frame_records = true,
    .perf_registers = kX86_64Perf,
    .compat = &kX86_32,
    .compat_perf_registers = kX86_32Perf,
    .signal_context = kX86_64Context,
    .signal_trampolines = kX86_64Trampolines,
    .decode = decode_x86_64,
    .ends_with_call = ends_with_x86_call,
};

constexpr uint8_t kArmv7Registers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, kPc};
constexpr SignalTrampoline kArmv7Trampolines[] = {
    // sigreturn and rt_sigreturn, each in ARM, Thumb and Thumb-2.
    {"\x77\x70\xa0\xe3\0\0\0\xef"sv, 32},  {"\x77\x27\0\xdf"sv, 32},  {"\x4f\xf0\x77\x07\0\xdf"sv, 32},
    {"\xad\x70\xa0\xe3\0\0\0\xef"sv, 160}, {"\xad\x27\0\xdf"sv, 160}, {"\x4f\xf0\xad\x07\0\xdf"sv, 160},
};
// The exit system call, in the same three.
constexpr std::string_view kArmv7ThreadExits[] = {"\x01\x70\xa0\xe3\0\0\0\xef"sv, "\x01\x27\0\xdf"sv,
                                                  "\x4f\xf0\x01\x07\0\xdf"sv};
constexpr Arch kArmv7 = {
    .id = ArchId::armv7,
    .name = "armv7",
    .elf_machine = EM_ARM,
    .word_size = 4,
    .sp = 13,
    .fp = 7,  // Thumb's, which distributions build for
    .return_address = 14,
    .has_link_register = true,
    .pc = 15,
    .callee_saved = register_span(4, 11),
    .has_thumb = true,
    .perf_registers = kArmv7Registers,
    .signal_context = kArmv7Registers,
    .signal_trampolines = kArmv7Trampolines,
    .thread_exits = kArmv7ThreadExits,
    .decode = decode_armv7,
    .ends_with_call = ends_with_armv7_call,
};

constexpr uint8_t kArm64Registers[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                                       17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, kPc};
// Only newer kernels put a 32-bit task's PC in slot 15. All put it in slot 32, which is read last.
constexpr uint8_t kArm64CompatPerf[] = {0,     1,     2,     3,     4,     5,     6,     7,     8,
                                        9,     10,    11,    12,    13,    14,    kPc,   kSkip, kSkip,
                                        kSkip, kSkip, kSkip, kSkip, kSkip, kSkip, kSkip, kSkip, kSkip,
                                        kSkip, kSkip, kSkip, kSkip, kSkip, kPc};
constexpr SignalTrampoline kArm64Trampolines[] = {
    // rt_sigreturn. The constant is FPSIMD_MAGIC, which heads the first record after the registers.
    {"\x68\x11\x80\xd2\x01\0\0\xd4"sv, 312, 592, 0x46508001},
};
constexpr Arch kArm64 = {
    .id = ArchId::arm64,
    .name = "arm64",
    .elf_machine = EM_AARCH64,
    .word_size = 8,
    .sp = 31,
    .fp = 29,
    .return_address = 30,
    .has_link_register = true,
    .pc = 32,
    .callee_saved = register_span(19, 29),
    .has_frame_records = true,
    .signs_return_addresses = true,
    .perf_registers = kArm64Registers,
    .compat = &kArmv7,
    .compat_perf_registers = kArm64CompatPerf,
    .signal_context = kArm64Registers,
    .signal_trampolines = kArm64Trampolines,
    .decode = decode_arm64,
    .ends_with_call = ends_with_arm64_call,
};

// In the order of ArchId.
constexpr std::array<const Arch*, 4> kAll = {&kX86_64, &kX86_32, &kArm64, &kArmv7};

}  // namespace

const Arch& descriptor(ArchId id) { return *kAll[static_cast<size_t>(id)]; }

const Arch* from_elf_machine(uint16_t machine) {
  for (const Arch* arch : kAll) {
    if (arch->elf_machine == machine) return arch;
  }
  return nullptr;
}

const Arch* from_name(std::string_view name) {
  for (const Arch* arch : kAll) {
    if (arch->name == name) return arch;
  }
  if (name == "amd64") return &kX86_64;
  if (name == "i486" || name == "i586" || name == "i686") return &kX86_32;
  if (name == "aarch64") return &kArm64;
  // A final "b" means big-endian.
  if (name == "arm" || (name.starts_with("armv") && name.ends_with('l'))) return &kArmv7;
  return nullptr;
}

const Arch& native() {
#if defined(__x86_64__)
  return kX86_64;
#elif defined(__i386__)
  return kX86_32;
#elif defined(__aarch64__)
  return kArm64;
#elif defined(__arm__)
  return kArmv7;
#else
#error "locus does not know this architecture: see docs/contributing.md"
#endif
}

std::array<uint64_t, 2> system_call_arguments(const Arch& arch, const Registers& registers) {
  const auto value = [&](unsigned number) { return registers.has(number) ? registers.values[number] : 0; };
  if (arch.id == ArchId::x86_64) return {value(5), value(4)};
  if (arch.id == ArchId::x86_32) return {value(3), value(1)};
  return {value(0), value(1)};
}

uint64_t perf_register_mask(const Arch& kernel) {
  uint64_t mask = 0;
  for (size_t slot = 0; slot < kernel.perf_registers.size(); ++slot) {
    if (kernel.perf_registers[slot] != kUnusedSlot) mask |= uint64_t{1} << slot;
  }
  return mask;
}

const Arch* registers_from_perf(const Arch& kernel, uint64_t abi, uint64_t mask, Bytes values,
                                Registers& out) {
  const Arch* task = &kernel;
  RegisterLayout layout = kernel.perf_registers;
  if (abi == PERF_SAMPLE_REGS_ABI_32 && kernel.compat != nullptr) {
    task = kernel.compat;
    layout = kernel.compat_perf_registers;
  }
  if (abi != (task->word_size == 4 ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64)) return nullptr;

  const uint64_t word_mask = task->word_size == 4 ? UINT32_MAX : UINT64_MAX;
  ByteReader reader(values);
  bool has_pc = false;
  out.known = 0;
  for (; mask != 0; mask &= mask - 1) {
    const auto slot = static_cast<size_t>(std::countr_zero(mask));
    const uint64_t value = reader.u64() & word_mask;
    if (slot >= layout.size() || layout[slot] == kUnusedSlot) continue;
    if (layout[slot] == kPcSlot) {
      out.pc = task->has_thumb ? value & ~uint64_t{1} : value;
      has_pc = true;
    } else {
      out.set(layout[slot], value);
    }
  }
  return reader.ok() && has_pc && out.has(task->sp) ? task : nullptr;
}

}  // namespace locus::arch
