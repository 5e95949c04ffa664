// Recognises entry points, the roots of threads, and signal trampolines.
#include "unwind/landmarks.h"

#include <elf.h>

#include <algorithm>

#include "arch/instruction.h"
#include "unwind/code_scan.h"

namespace locus::unwind {

bool is_started_by_kernel(const elf::ElfFile& file, const arch::Arch& arch) {
  if (file.entry() == Vma()) return false;
  const std::optional<Segment> dynamic = file.program_header(PT_DYNAMIC);
  if (!dynamic || file.program_header(PT_INTERP)) return true;
  // The loader and static PIEs need no library.
  for (ByteReader reader(file.bytes_at(dynamic->vma)); reader.ok(); reader.skip(arch.word_size)) {
    const uint64_t tag = reader.word(arch.word_size);
    if (tag == DT_NULL || tag == DT_NEEDED) return tag == DT_NULL;
  }
  return false;
}

std::optional<CodeRange> entry_code(const elf::ElfFile& file, const arch::Arch& arch) {
  constexpr int kMaxInstructions = 64;
  const bool thumb = arch.has_thumb && (file.entry().value & 1) != 0;
  CodeRange range{file.entry() - (thumb ? 1 : 0), file.entry() - (thumb ? 1 : 0)};
  std::optional<CodeRange> up_to_last_call;
  for (int count = 0; count < kMaxInstructions; ++count) {
    const arch::Instruction instruction = arch.decode(file.bytes_at(range.end), thumb);
    const bool follows_call = up_to_last_call && up_to_last_call->end == range.end;
    range.end = range.end + instruction.length;
    if (instruction.flow == arch::Flow::call) {
      up_to_last_call = range;
      if (follows_call) break;  // of abort, with constants after it
    } else if (instruction.flow == arch::Flow::stop) {
      return up_to_last_call ? std::optional(range) : std::nullopt;
    } else if (instruction.flow == arch::Flow::leave) {
      return std::nullopt;
    } else if (instruction.flow == arch::Flow::jump) {
      break;
    }
  }
  return up_to_last_call;
}

bool is_thread_root(const elf::ElfFile& file, const arch::Arch& arch, Site site) {
  constexpr size_t kLongestRoot = 12;
  const std::string_view code = as_text(file.bytes_at(site.pc));
  return std::any_of(arch.thread_exits.begin(), arch.thread_exits.end(), [&](std::string_view exit) {
    return code.substr(0, exit.size() + (site.is_return_address ? 0 : kLongestRoot)).find(exit) != code.npos;
  });
}

bool branches_to_root(const elf::ElfFile& file, const arch::Arch& arch, Vma pc,
                      absl::FunctionRef<bool(Vma)> is_outermost) {
  constexpr int kMaxInstructions = 8;
  constexpr int64_t kNear = 64;
  const bool thumb = is_thumb_at(file, arch, pc);
  for (int count = 0; count < kMaxInstructions; ++count) {
    const arch::Instruction instruction = arch.decode(file.bytes_at(pc), thumb);
    if (instruction.flow == arch::Flow::branch) {
      const int64_t distance = instruction.distance;
      if (distance > 0 && distance < kNear && is_outermost(pc + distance)) return true;
    } else if (instruction.flow != arch::Flow::next) {
      break;
    }
    pc = pc + instruction.length;
  }
  return false;
}

bool is_fiber_exit(const elf::ElfFile& file, const arch::Arch& arch, Vma pc, std::optional<Vma> limit) {
  constexpr int kMaxInstructions = 48;
  bool follows_call = false;
  for (int count = 0; count < kMaxInstructions; ++count) {
    const arch::Instruction instruction = arch.decode(file.bytes_at(pc), false);
    const bool is_end = pc == limit || instruction.flow == arch::Flow::stop;
    if (follows_call && (is_end || instruction.is_padding)) return !instruction.is_computed_jump;
    if (is_end || instruction.flow == arch::Flow::leave || instruction.flow == arch::Flow::jump) return false;
    follows_call = instruction.flow == arch::Flow::call;
    pc = pc + instruction.length;
  }
  return false;
}

// A handler returns to a trampoline's start. A sample can be anywhere in it, or just after its system call.
const arch::SignalTrampoline* signal_trampoline_at(const elf::ElfFile& file, const arch::Arch& arch,
                                                   Site site) {
  constexpr size_t kLongest = 9;
  const size_t before = site.is_return_address ? 0 : code_before(file, site.pc, kLongest).size();
  const std::string_view code = as_text(file.bytes_at(site.pc - before));
  for (size_t done = 0; done <= before; ++done) {
    for (const arch::SignalTrampoline& trampoline : arch.signal_trampolines) {
      if (done <= trampoline.code.size() && code.substr(before - done).starts_with(trampoline.code)) {
        return &trampoline;
      }
    }
  }
  return nullptr;
}

Row signal_row(const arch::Arch& arch, const arch::SignalTrampoline& trampoline) {
  // ARM64's PC has no column. The interrupted x0 is of no use to a walk, so it gives up its own.
  const uint8_t pc_column = arch.pc < arch::Registers::kCount ? arch.pc : 0;
  Row row{.kind = Row::Kind::signal, .return_column = pc_column, .cfa = {arch.sp, trampoline.context_offset}};
  int32_t offset = 0;
  for (const uint8_t number : arch.signal_context) {
    if (number != arch::kUnusedSlot) row.saved_at(number == arch::kPcSlot ? pc_column : number, offset);
    offset += arch.word_size;
  }
  return row;
}

}  // namespace locus::unwind
