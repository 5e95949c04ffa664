#include "unwind/go_table.h"

#include <algorithm>

#include "arch/instruction.h"
#include "elf/symbols.h"

namespace locus::unwind {
namespace {

constexpr uint8_t kGoTopFrame = 1;
constexpr uint8_t kGoWritesSp = 2;

// These leave their goroutine for good, or to move its stack. What runs under them is the scheduler's.
bool abandons_goroutine(std::string_view name) {
  return name == "runtime.mcall" || name == "runtime.morestack";
}

}  // namespace

std::unique_ptr<GoTable> GoTable::open(const arch::Arch& arch, const elf::ElfFile& file) {
  const std::optional<elf::GoModule> module = elf::find_go_module(file);
  return module && module->version >= 18 ? std::make_unique<GoTable>(arch, file, *module) : nullptr;
}

// The list of functions is count + 1 pairs: an offset from `text`, and that of the function's record.
uint32_t GoTable::word_at(size_t offset) const { return ByteReader(module_.functions.subspan(offset)).u32(); }

CodeRange GoTable::range_of(size_t index) const {
  return {Vma(module_.text + word_at(index * 8)), Vma(module_.text + word_at(index * 8 + 8))};
}

size_t GoTable::index_from(Vma vma) const {
  return count_leading(static_cast<size_t>(module_.function_count),
                       [&](size_t index) { return range_of(index).end <= vma; });
}

GoTable::Function GoTable::function(size_t index) const {
  ByteReader record(module_.functions);
  record.seek(word_at(index * 8 + 4));
  const Bytes fields = record.bytes(module_.version >= 20 ? 42 : 38);
  if (fields.empty()) return {range_of(index), {}};
  return {range_of(index), elf::string_at(module_.names, ByteReader(fields.subspan(4)).u32()),
          ByteReader(fields.subspan(16)).u32(), fields.back()};
}

std::optional<GoTable::Function> GoTable::function_at(Vma vma) const {
  const size_t index = index_from(vma);
  return index < module_.function_count && range_of(index).contains(vma) ? std::optional(function(index))
                                                                         : std::nullopt;
}

std::optional<CodeRange> GoTable::entry_from(Vma vma) {
  const size_t index = index_from(vma);
  return index < module_.function_count ? std::optional(range_of(index)) : std::nullopt;
}

void GoTable::visit_rows(Vma vma, RowVisitor visit) {
  const std::optional<Function> found = function_at(vma);
  if (!found) return;
  if ((found->flags & (kGoTopFrame | kGoWritesSp)) == 0) return visit_frame_sizes(*found, vma, visit);
  const bool is_root = (found->flags & kGoTopFrame) != 0 || abandons_goroutine(found->name);
  visit({.range = found->range, .kind = is_root ? Row::Kind::outermost : Row::Kind::stack_switch});
}

// The table is pairs of a change of the value, in zigzag form, and the length of code that it holds for.
void GoTable::visit_frame_sizes(const Function& function, Vma from, RowVisitor visit) const {
  if (function.frame_sizes == 0) return;
  ByteReader reader(module_.values);
  reader.seek(function.frame_sizes);
  uint64_t size = UINT64_MAX;
  for (Vma start = function.range.start; start < function.range.end;) {
    const uint64_t change = reader.uleb128();
    size += (change >> 1) ^ (0 - (change & 1));
    const Vma end = std::min(start + reader.uleb128() * module_.instruction_size, function.range.end);
    if (change == 0 || end <= start || size > INT32_MAX / 2) return;
    if (end > from && !visit(row_for({start, end}, static_cast<int32_t>(size)))) return;
    start = end;
  }
}

Row GoTable::row_for(CodeRange range, int32_t frame_size) const {
  Row row{.range = range, .return_column = arch_.return_address, .cfa = {arch_.sp, frame_size}};
  if (!arch_.has_link_register) {
    row.cfa.offset += arch_.word_size;
    row.saved_at(arch_.return_address, -arch_.word_size);
  } else if (frame_size != 0) {
    row.saved_at(arch_.return_address, -frame_size);
  }
  return row;
}

std::optional<Row> GoTable::row_outside_switch(Vma pc) const {
  const std::optional<Function> found = function_at(pc);
  if (!found) return std::nullopt;
  // Whether the code runs straight from `from` to `to`, or to a return, and moves SP only by constants.
  const auto keeps_stack = [&](Vma from, std::optional<Vma> to) {
    while (from != to) {
      const arch::Instruction instruction = arch_.decode(file_.bytes_at(from), false);
      const bool loads_sp = !instruction.transfer.is_store && instruction.transfer.count > 0 &&
                            instruction.transfer.registers[0] == arch_.sp;
      if (loads_sp || (instruction.move.to == arch_.sp && instruction.move.from != arch_.sp)) return false;
      if (instruction.flow != arch::Flow::next && (instruction.flow != arch::Flow::branch || !to))
        return !to && instruction.flow == arch::Flow::leave;
      from = from + instruction.length;
    }
    return true;
  };
  std::optional<Row> plain;
  if (keeps_stack(found->range.start, pc) || keeps_stack(pc, std::nullopt)) {
    visit_frame_sizes(*found, pc, [&](const Row& row) {
      plain = row;
      return false;
    });
  }
  return plain;
}

// A call between Go's two calling conventions may go by way of a wrapper that only jumps.
std::optional<Vma> GoTable::target_of_call(Vma pc, const arch::Instruction& call) const {
  if (!call.is_direct_call) return std::nullopt;
  const Vma target = pc + call.distance;
  const arch::Instruction first = arch_.decode(file_.bytes_at(target), false);
  return first.flow == arch::Flow::jump ? target + first.distance : target;
}

std::optional<GoTable::Function> GoTable::called_before(Vma return_address) const {
  const Vma call = return_address - (arch_.has_link_register ? 4 : 5);
  const std::optional<Vma> target = target_of_call(call, arch_.decode(file_.bytes_at(call), false));
  std::optional<Function> called = target ? function_at(*target) : std::nullopt;
  return called && called->range.start == target ? called : std::nullopt;
}

// The compiler calls the closures of f "f.func1" and so on.
std::optional<GoTable::Function> GoTable::maker_of_closure(Vma in_closure) const {
  const std::optional<Function> closure = function_at(in_closure);
  const size_t suffix = closure ? closure->name.rfind(".func") : std::string_view::npos;
  for (size_t index = 0; closure && suffix != std::string_view::npos && index < module_.function_count;
       ++index) {
    if (Function each = function(index); each.name == closure->name.substr(0, suffix)) return each;
  }
  return std::nullopt;
}

// If there are several calls, only the function is certain, and the site is its entry.
std::optional<Site> GoTable::find_call(const Function& caller, Vma callee) const {
  std::optional<Site> found;
  for (Vma pc = caller.range.start; pc < caller.range.end;) {
    const arch::Instruction instruction = arch_.decode(file_.bytes_at(pc), false);
    if (target_of_call(pc, instruction) == callee)
      found = found ? Site{caller.range.start} : Site{pc + instruction.length, true};
    pc = pc + std::max<unsigned>(instruction.length, module_.instruction_size);
  }
  return found;
}

GoTable::Join GoTable::join(Vma in_switch, std::optional<Vma> callee, Vma return_address) {
  constexpr size_t kMaxJoins = 50'000;
  const std::optional<Function> switcher = function_at(in_switch);
  if (!switcher || !function_at(return_address - 1)) return {};
  const std::optional<Function> called = called_before(return_address);
  if (called && called->range.start == switcher->range.start) return {.is_valid = true};

  if (joins_.size() == kMaxJoins) joins_.clear();
  const auto [entry, is_new] =
      joins_.try_emplace({switcher->range.start.value, callee.value_or(Vma()).value, return_address.value});
  if (!is_new) return entry->second;
  const std::optional<Function> caller = called || !callee ? called : maker_of_closure(*callee);
  const std::optional<Site> skipped = caller ? find_call(*caller, switcher->range.start) : std::nullopt;
  return entry->second = {skipped.has_value(), skipped};
}

}  // namespace locus::unwind
