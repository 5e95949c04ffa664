#include "output/pgo/blocks.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace locus::output {
namespace {

std::string_view mnemonic_of(std::string_view text) {
  std::string_view word = take_word(text);
  while (word == "notrack" || word == "bnd" || word == "cs" || word == "data16" || word == "repz")
    word = take_word(text);
  return word;
}

bool is_call(std::string_view mnemonic) {
  return mnemonic.starts_with("call") || mnemonic == "bl" || mnemonic == "blx";
}

bool ends_block(const symbolize::Instruction& instruction) {
  const std::string_view mnemonic = mnemonic_of(instruction.text);
  if (instruction.target) return !is_call(mnemonic);
  return mnemonic.starts_with("jmp") || mnemonic.starts_with("ret") || mnemonic == "br" ||
         mnemonic.starts_with("bx") || mnemonic == "ud2" || instruction.text.ends_with("pc}");
}

bool is_padding(const symbolize::Instruction& instruction) {
  const std::string_view mnemonic = mnemonic_of(instruction.text);
  return mnemonic.starts_with("nop") || mnemonic == "int3" || instruction.text.ends_with("%ax,%ax");
}

}  // namespace

std::vector<InstructionCount> average_over_blocks(std::span<const symbolize::Instruction> code,
                                                  const std::map<Vma, uint64_t>& samples) {
  std::set<Vma> targets;
  for (const symbolize::Instruction& instruction : code) {
    if (instruction.target) targets.insert(*instruction.target);
  }
  std::vector<InstructionCount> counts;
  size_t first = 0;
  uint64_t in_block = 0;
  const auto close_block = [&] {
    for (InstructionCount& each : std::span(counts).subspan(first))
      each.count = static_cast<double>(in_block) / static_cast<double>(counts.size() - first);
    first = counts.size();
    in_block = 0;
  };
  for (const symbolize::Instruction& instruction : code) {
    if (targets.contains(instruction.vma)) close_block();
    if (const auto found = samples.find(instruction.vma); found != samples.end()) in_block += found->second;
    if (!is_padding(instruction)) counts.push_back({instruction.vma});
    if (ends_block(instruction)) close_block();
  }
  close_block();
  return counts;
}

}  // namespace locus::output
