#include "unwind/function_sweep.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "unwind/symbolic_frame.h"

namespace locus::unwind {
namespace {

// Visits each instruction of a range, with its address. What cannot be decoded is a stop of one unit.
template <typename Visit>
void decode_all(CodeReader code, const arch::Arch& arch, CodeRange range, Visit visit) {
  for (Vma pc = range.start; pc < range.end;) {
    arch::Instruction instruction = arch.decode(code(pc), false);
    if (instruction.length == 0) instruction.length = arch.has_link_register ? 4 : 1;
    visit(pc, instruction);
    pc = pc + instruction.length;
  }
}

bool makes_frame(CodeReader code, const arch::Arch& arch, Vma pc) {
  constexpr int kLongestPreamble = 4;
  for (int count = 0; count < kLongestPreamble; ++count) {
    const arch::Instruction instruction = arch.decode(code(pc), false);
    const bool saves_register = instruction.transfer.is_store && instruction.transfer.count > 0 &&
                                arch.is_callee_saved(instruction.transfer.registers[0]);
    // i386 pushes arguments and makes room for them anywhere.
    const bool is_telling = arch.word_size == 8 ? saves_register || instruction.transfer.count == 0
                                                : count == 0 && instruction.transfer.registers[0] == arch.fp;
    if (instruction.move.to == arch.sp) return instruction.move.addend < 0 && is_telling;
    if (instruction.flow != arch::Flow::next) break;
    pc = pc + instruction.length;
  }
  return false;
}

// Visits the instructions that a function's entry leads to, each with the frame before it, until `visit`
// returns false. Returns false if it has had to give up.
template <typename Visit>
bool follow_from_entry(CodeReader code, const arch::Arch& arch, CodeRange function, Visit visit) {
  constexpr size_t kMaxWaitingPaths = 256;
  int budget = 30'000;
  std::vector<std::pair<Vma, SymbolicFrame>> paths{{function.start, SymbolicFrame(arch)}};
  absl::flat_hash_set<uint64_t> seen;
  while (!paths.empty()) {
    auto [pc, frame] = paths.back();
    paths.pop_back();
    while (function.contains(pc) && seen.insert(pc.value).second) {
      if (--budget == 0) return false;
      const arch::Instruction instruction = arch.decode(code(pc), false);
      if (!visit(pc, instruction, frame)) return true;
      frame.apply(instruction);
      if (instruction.flow == arch::Flow::call) frame.pass_call();
      const bool may_jump = instruction.flow == arch::Flow::branch || instruction.flow == arch::Flow::jump;
      if (may_jump && paths.size() < kMaxWaitingPaths) paths.emplace_back(pc + instruction.distance, frame);
      if (instruction.flow == arch::Flow::jump || instruction.flow == arch::Flow::leave ||
          instruction.flow == arch::Flow::stop)
        break;
      pc = pc + instruction.length;
    }
  }
  return true;
}

}  // namespace

std::vector<SweptFunction> sweep_functions(CodeReader code, const arch::Arch& arch, CodeRange stretch) {
  constexpr int64_t kLongestJumpWithin = 128 << 10;
  absl::flat_hash_set<uint64_t> called;
  decode_all(code, arch, stretch, [&](Vma pc, const arch::Instruction& instruction) {
    if (instruction.is_direct_call) called.insert((pc + instruction.distance).value);
  });

  std::vector<SweptFunction> functions;
  bool is_inside = false;
  Vma furthest_target;
  decode_all(code, arch, stretch, [&](Vma pc, const arch::Instruction& instruction) {
    const bool is_called = called.contains(pc.value);
    const bool is_filler =
        instruction.is_padding || (instruction.flow == arch::Flow::stop && !instruction.is_computed_jump);
    if (!is_inside && !is_called && is_filler) return;
    if (!is_inside || is_called) {
      functions.push_back({{pc, pc}, is_called || makes_frame(code, arch, pc)});
      furthest_target = pc;
    }
    const Vma next = pc + instruction.length;
    const Vma target = pc + instruction.distance;
    functions.back().range.end = next;
    const bool is_jump = instruction.flow == arch::Flow::jump;
    const bool is_tail_call = is_jump && (called.contains(target.value) || makes_frame(code, arch, target));
    if ((is_jump || instruction.flow == arch::Flow::branch) && !is_tail_call && target < stretch.end &&
        instruction.distance < kLongestJumpWithin) {
      furthest_target = std::max(furthest_target, target);
    }
    const bool goes_on =
        !is_jump && instruction.flow != arch::Flow::leave && instruction.flow != arch::Flow::stop;
    is_inside = goes_on || furthest_target >= next;
  });
  return functions;
}

std::optional<Row> row_since_entry(CodeReader code, const arch::Arch& arch, CodeRange function, Site site) {
  std::optional<Row> found;
  const bool saw_all = follow_from_entry(
      code, arch, function, [&](Vma pc, const arch::Instruction& instruction, const SymbolicFrame& frame) {
        const bool is_site = site.is_return_address
                                 ? instruction.flow == arch::Flow::call && pc + instruction.length == site.pc
                                 : pc == site.pc;
        // The cases of a switch have the frame that their computed jump has.
        if (is_site || (instruction.is_computed_jump && frame.sp_change() != 0))
          found = frame.row_since_entry();
        return !is_site;
      });
  return saw_all ? found : std::nullopt;
}

void visit_rows_since_entry(CodeReader code, const arch::Arch& arch, CodeRange function,
                            absl::FunctionRef<void(const Row&)> visit) {
  std::optional<Row> row;
  std::optional<Vma> row_holds_at;
  follow_from_entry(
      code, arch, function, [&](Vma pc, const arch::Instruction& instruction, const SymbolicFrame& frame) {
        if (pc != row_holds_at) row = frame.row_since_entry();
        const bool keeps_row = instruction.flow == arch::Flow::next && instruction.transfer.count == 0 &&
                               instruction.move.to == arch::kNoRegister;
        row_holds_at = keeps_row ? std::optional(pc + instruction.length) : std::nullopt;
        if (!row) return true;
        row->range = {pc, pc + instruction.length};
        visit(*row);
        return true;
      });
}

bool never_returns(CodeReader code, const arch::Arch& arch, CodeRange function) {
  constexpr uint64_t kLargest = 16 << 10;
  if (function.end - function.start > kLargest) return false;
  bool returns = false;
  bool calls = false;
  decode_all(code, arch, function, [&](Vma pc, const arch::Instruction& instruction) {
    calls |= instruction.flow == arch::Flow::call;
    returns |= instruction.flow == arch::Flow::leave || instruction.is_computed_jump;
    // A jump to a function's cold part comes with the frame still made; a tail call does not.
    if (instruction.flow == arch::Flow::jump && !function.contains(pc + instruction.distance) && !calls)
      returns = true;
    returns |=
        instruction.transfer.count > 0 && !instruction.transfer.is_store && instruction.move.to == arch.sp;
  });
  return calls && !returns;
}

}  // namespace locus::unwind
