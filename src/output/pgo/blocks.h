// Estimates how often each instruction ran. A timer's samples gather on slow instructions, but all of a basic
// block run equally often, so each gets the block's mean.
#pragma once

#include <map>

#include "symbolize/disassembler.h"

namespace locus::output {

struct InstructionCount {
  Vma vma;
  double count = 0;  // in samples
};

// For the code of one function. Padding is left out.
std::vector<InstructionCount> average_over_blocks(std::span<const symbolize::Instruction> code,
                                                  const std::map<Vma, uint64_t>& samples);

}  // namespace locus::output
