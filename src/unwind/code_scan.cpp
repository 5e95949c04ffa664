#include "unwind/code_scan.h"

#include <algorithm>

#include "unwind/symbolic_frame.h"

namespace locus::unwind {
namespace {

bool is_in_section(const elf::ElfFile& file, std::string_view name, Vma vma, uint64_t limit = UINT64_MAX) {
  const elf::Section* section = file.section(name);
  return section != nullptr && vma - section->vma < std::min(section->size, limit);
}

// The head of ARM's PLTs pushes the link register and jumps on, which looks like a tail call once pushed.
bool is_in_lazy_binder(const elf::ElfFile& file, const arch::Arch& arch, Vma pc) {
  return arch.has_link_register && file.section(".dynamic") != nullptr &&
         is_in_section(file, ".plt", pc, 4 * arch.word_size);
}

// A context switch takes its SP from an argument, so its return leads into another stack.
bool stays_on_stack(const arch::Arch& arch, const Row& row) {
  return row.cfa.base == arch.sp || arch.is_callee_saved(row.cfa.base);
}

// A context switch loads the return address into a register, and only later jumps to it.
std::optional<Row> row_before_returning_jump(const elf::ElfFile& file, const arch::Arch& arch, Vma entry,
                                             Site site) {
  constexpr int kMaxInstructions = 100;
  PathOptions options{.max_instructions = kMaxInstructions, .passes_calls = false};
  const std::optional<FoundPath> whole = find_path_to_return(code_of(file), arch, {entry}, options);
  if (!whole || site.is_return_address) return std::nullopt;
  options.returning_jump = whole->end;
  const std::optional<FoundPath> rest = find_path_to_return(code_of(file), arch, site, options);
  return rest && stays_on_stack(arch, rest->row) ? std::optional(rest->row) : std::nullopt;
}

}  // namespace

std::optional<Row> infer_row(const elf::ElfFile& file, const arch::Arch& arch, Site site,
                             FunctionFinder find_function) {
  if (is_in_lazy_binder(file, arch, site.pc)) return std::nullopt;
  // ARMv7 has constants after a call that never returns, and they may decode as anything. The C library's
  // start files make no such call.
  const bool passes_calls =
      !arch.has_thumb || is_in_section(file, ".init", site.pc) || is_in_section(file, ".fini", site.pc);
  if (site.is_return_address && !passes_calls) return std::nullopt;
  const std::optional<FoundPath> path = find_path_to_return(code_of(file), arch, site,
                                                            {.is_thumb = is_thumb_at(file, arch, site.pc),
                                                             .passes_calls = passes_calls,
                                                             .allows_calls_without_frame = true});
  if (path && stays_on_stack(arch, path->row)) return path->row;
  if (const std::optional<SweptFunction> function = find_function()) {
    std::optional<Row> row = row_before_returning_jump(file, arch, function->range.start, site);
    if (!row && function->is_surely_entry) row = row_since_entry(code_of(file), arch, function->range, site);
    if (row) return row;
  }
  if (path) return path->row;
  return arch.has_frame_records ? std::optional(frame_pointer_row(arch)) : std::nullopt;
}

std::optional<Row> correct_empty_frame(const elf::ElfFile& file, const arch::Arch& arch, Vma pc) {
  constexpr int kMaxInstructions = 2000;
  if (arch.has_thumb) return std::nullopt;
  // setcontext and its like push the address that they then return to.
  SymbolicFrame frame(arch);
  Vma at = pc;
  for (int count = 0; count < 32 && !frame.has_lost_sp(); ++count) {
    const arch::Instruction instruction = arch.decode(file.bytes_at(at), false);
    frame.apply(instruction);
    at = at + instruction.length;
    if (instruction.flow == arch::Flow::next) continue;
    if (instruction.flow != arch::Flow::leave || !frame.sp_change()) break;
    frame.apply_return();
    if (!frame.row_at_start()) return Row{.kind = Row::Kind::rewritten};
    break;
  }
  const std::optional<FoundPath> path = find_path_to_return(
      code_of(file), arch, {pc}, {.max_instructions = kMaxInstructions, .passes_calls = false});
  const bool has_frame = path && !has_empty_frame(arch, path->row) && stays_on_stack(arch, path->row);
  return has_frame ? std::optional(path->row) : std::nullopt;
}

std::optional<Row> row_between_calls(const elf::ElfFile& file, const arch::Arch& arch, Vma pc,
                                     RowSource& table) {
  constexpr int kMaxInstructions = 2000;
  const std::optional<FoundPath> path = find_path_to_return(code_of(file), arch, {pc},
                                                            {.max_instructions = kMaxInstructions,
                                                             .is_thumb = is_thumb_at(file, arch, pc),
                                                             .table_at_calls = &table});
  return path ? std::optional(path->row) : std::nullopt;
}

bool uses_frame_record(const arch::Arch& arch, const Row& row) {
  const RegisterRule fp = row.registers[arch.fp];
  return row.cfa.base == arch.fp && fp.kind == RegisterRule::Kind::at_offset && fp.value == -row.cfa.offset;
}

Row frame_pointer_row(const arch::Arch& arch) {
  Row row{.origin = Row::Origin::frame_pointer,
          .return_column = arch.return_address,
          .cfa = {arch.fp, 2 * arch.word_size}};
  for (unsigned number = 0; number < row.registers.size(); ++number) {
    if (arch.is_callee_saved(number)) row.registers[number].kind = RegisterRule::Kind::undefined;
  }
  row.saved_at(arch.fp, -2 * arch.word_size);
  row.saved_at(arch.return_address, -arch.word_size);
  return row;
}

bool is_thumb_at(const elf::ElfFile& file, const arch::Arch& arch, Vma pc) {
  if (!arch.has_thumb) return false;
  if (pc.value % 4 != 0) return true;
  const size_t before = code_before(file, pc, 32).size();
  return arch::looks_like_thumb(file.bytes_at(pc - before), before);
}

Bytes code_before(const elf::ElfFile& file, Vma end, size_t size) {
  for (; size > 0; --size) {
    const Bytes code = file.bytes_at(end - size);
    if (code.size() >= size) return code.first(size);
  }
  return {};
}

}  // namespace locus::unwind
