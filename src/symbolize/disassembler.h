// Turns machine code into text with GNU's or LLVM's objdump. The tool gets a small ELF file that holds
// nothing but the code, so no path and no name of the profiled program ever reaches it.
#pragma once

#include "arch/arch.h"
#include "base/result.h"
#include "profile/model.h"

namespace locus::symbolize {

struct Instruction {
  Vma vma;
  std::string text;
  std::optional<Vma> target;  // of a direct jump or call
};

struct DisassemblerOptions {
  std::string program;  // empty to look for one that knows the architecture
  bool intel_syntax = false;
};

// `code` starts on an instruction, and lies at `vma`. The result is in the order of addresses.
Result<std::vector<Instruction>> disassemble(const arch::Arch& arch, profile::ArmMode mode,
                                             std::string_view code, Vma vma,
                                             const DisassemblerOptions& options);

// The instructions in objdump's output that lie in `size` bytes from `start`.
std::vector<Instruction> parse_listing(std::string_view listing, Vma start, uint64_t size);

}  // namespace locus::symbolize
