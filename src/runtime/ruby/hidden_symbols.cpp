#include "runtime/ruby/hidden_symbols.h"

#include "arch/instruction.h"
#include "elf/symbols.h"
#include "unwind/row_source.h"

namespace locus::runtime::ruby {
namespace {

// The address that the first instruction of its kind in an exported function refers to.
template <typename DistanceOf>
std::optional<Vma> first_target_in(const elf::ElfFile& file, const std::string& name,
                                   DistanceOf distance_of) {
  const std::optional<elf::Symbol> function = elf::find_exported(file, name);
  if (!function) return std::nullopt;
  const Bytes code = ByteReader(file.bytes_at(function->vma)).bytes(function->size);
  for (size_t at = 0; at < code.size();) {
    const arch::Instruction instruction = file.arch()->decode(code.subspan(at), false);
    if (instruction.length == 0 || instruction.length > code.size() - at) break;
    if (const std::optional<int64_t> distance =
            distance_of(instruction, code.subspan(at, instruction.length))) {
      const uint64_t target = at + static_cast<uint64_t>(*distance);
      if (target >= code.size()) return function->vma + target;
    }
    at += instruction.length;
  }
  return std::nullopt;
}

std::optional<int64_t> distance_of_load(const arch::Instruction& /*instruction*/, Bytes code) {
  // mov distance(%rip), to any register
  const bool is_load =
      code.size() == 7 && (code[0] & 0xfbU) == 0x48 && code[1] == 0x8b && (code[2] & 0xc7U) == 5;
  return is_load ? std::optional(int64_t{7} + ByteReader(code.subspan(3)).read<int32_t>()) : std::nullopt;
}

std::optional<int64_t> distance_of_jump(const arch::Instruction& instruction, Bytes /*code*/) {
  return instruction.flow == arch::Flow::jump ? std::optional(instruction.distance) : std::nullopt;
}

}  // namespace

std::optional<Vma> find_vm_pointer(const elf::ElfFile& file) {
  if (const std::optional<Vma> named = file.symbol_address("ruby_current_vm_ptr")) return named;
  const std::optional<Vma> loaded = first_target_in(file, "ruby_vm_at_exit", distance_of_load);
  const elf::Section* variables = file.section(".bss");
  return loaded && variables != nullptr && *loaded - variables->vma < variables->size ? loaded : std::nullopt;
}

// Both functions end with a tail call of it.
LoopCode find_vm_exec(const elf::ElfFile& file) {
  if (const LoopCode named = LoopCode::find(file, "rb_vm_exec"); named.parts[0].size != 0) return named;
  const std::optional<Vma> start = first_target_in(file, "rb_iseq_eval", distance_of_jump);
  if (!start || start != first_target_in(file, "rb_iseq_eval_main", distance_of_jump)) return {};
  const std::unique_ptr<unwind::RowSource> table = unwind::open_eh_frame(*file.arch(), file);
  const std::optional<unwind::CodeRange> entry = table ? table->entry_from(*start) : std::nullopt;
  return entry && entry->start == *start ? LoopCode{{Range{start->value, entry->end - *start}}} : LoopCode{};
}

}  // namespace locus::runtime::ruby
