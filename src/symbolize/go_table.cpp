#include "symbolize/go_table.h"

#include <algorithm>

#include "elf/symbols.h"

namespace locus::symbolize {
namespace {

constexpr uint32_t kNoGoValue = UINT32_MAX;

// Reads the number at `index` in an array of `size`-byte numbers; 0 if there is none.
uint64_t element(Bytes array, uint64_t index, unsigned size) {
  ByteReader reader(array);
  reader.seek(index * size);
  return reader.word(size);
}

}  // namespace

// Tables are given by their offsets in GoModule::values.
struct GoTable::Function {
  uint32_t name = 0;
  uint32_t file_table = 0;
  uint32_t line_table = 0;
  uint32_t first_unit_file = 0;
  uint32_t first_line = 0;  // from Go 1.20 on
  uint32_t inlining_table = 0;
  Bytes inlining_tree;
};

struct GoTable::InlinedCall {
  std::string name;
  uint64_t distance = 0;
  uint32_t first_line = 0;
};

std::unique_ptr<GoTable> GoTable::find(const elf::ElfFile& file) {
  const std::optional<elf::GoModule> module = elf::find_go_module(file);
  if (!module) return nullptr;
  auto table = std::make_unique<GoTable>();
  table->file_ = &file;
  table->module_ = *module;
  table->find_function_data();
  return table;
}

// The field `gofunc` moves between releases that have one magic number. It is the one under which the
// program's inlining trees make sense; with any other they give the names of unrelated functions.
void GoTable::find_function_data() {
  constexpr uint64_t kFirstField = 36;
  constexpr uint64_t kLastField = 52;
  for (uint64_t field = kFirstField; field <= kLastField; ++field) {
    function_data_ = element(module_.module_data, field, module_.word_size);
    if (function_data_ != 0 && has_sound_inlining_trees()) return;
  }
  function_data_ = 0;
}

bool GoTable::has_sound_inlining_trees() const {
  constexpr uint64_t kMostFunctions = 4000;
  constexpr int kEnoughTrees = 64;
  int trees = 0;
  for (uint64_t index = 0; index < std::min(module_.function_count, kMostFunctions) && trees < kEnoughTrees;
       ++index) {
    const Function function = function_at(index);
    if (function.inlining_table == 0) continue;
    // The first call is made by the function itself.
    const InlinedCall call = inlined_call(function, 0);
    if (call.name.empty() || call.name == name_at(0) || !value_at(function.line_table, call.distance) ||
        value_at(function.inlining_table, call.distance)) {
      return false;
    }
    ++trees;
  }
  return trees > 0;
}

// A call has its function's name, and then the place of an instruction with the call's own line.
GoTable::InlinedCall GoTable::inlined_call(const Function& function, uint32_t index) const {
  const uint64_t name_field = module_.version >= 20 ? uint64_t{index} * 4 + 1 : uint64_t{index} * 5 + 3;
  if (function.inlining_tree.size() < (name_field + 2) * 4) return {};
  return {
      name_at(static_cast<uint32_t>(element(function.inlining_tree, name_field, 4))),
      element(function.inlining_tree, name_field + 1, 4),
      module_.version >= 20 ? static_cast<uint32_t>(element(function.inlining_tree, name_field + 2, 4)) : 0};
}

uint64_t GoTable::entry_of(uint64_t index) const {
  return module_.text + element(module_.functions, index * 2, module_.version >= 18 ? 4 : module_.word_size);
}

GoTable::Function GoTable::function_at(uint64_t index) const {
  constexpr uint32_t kInliningTable = 2;
  constexpr uint32_t kInliningTree = 3;
  const unsigned field_size = module_.version >= 18 ? 4 : module_.word_size;
  ByteReader reader(module_.functions);
  reader.seek(element(module_.functions, index * 2 + 1, field_size) + field_size);
  Function function;
  function.name = reader.u32();
  reader.skip(12);  // argument size, defer return, stack table
  function.file_table = reader.u32();
  function.line_table = reader.u32();
  const uint32_t table_count = reader.u32();
  function.first_unit_file = reader.u32();
  if (module_.version >= 20) function.first_line = reader.u32();
  reader.skip(3);  // ID, flags
  const uint32_t data_count = reader.u8();
  const Bytes tables = reader.bytes(uint64_t{table_count} * 4);
  const uint64_t tree = element(reader.rest(), kInliningTree, 4);
  if (module_.version >= 18 && data_count > kInliningTree && tree != kNoGoValue) {
    function.inlining_table = static_cast<uint32_t>(element(tables, kInliningTable, 4));
    if (function_data_ != 0) function.inlining_tree = file_->bytes_at(Vma(function_data_ + tree));
  }
  return function;
}

// A table is a list of steps: a zigzag change of the value, and for how many instructions it then holds.
std::optional<uint32_t> GoTable::value_at(uint32_t table, uint64_t distance) const {
  if (table == 0) return std::nullopt;
  ByteReader reader(module_.values);
  reader.seek(table);
  uint32_t value = kNoGoValue;
  for (uint64_t end = 0; end <= distance;) {
    const auto change = static_cast<uint32_t>(reader.uleb128());
    if (!reader.ok() || (change == 0 && end != 0)) return std::nullopt;
    value += (change & 1U) != 0 ? ~(change >> 1U) : change >> 1U;
    const uint64_t length = reader.uleb128() * module_.instruction_size;
    if (end + length <= end) return std::nullopt;
    end += length;
  }
  return value != kNoGoValue ? std::optional(value) : std::nullopt;
}

std::string GoTable::name_at(uint32_t offset) const {
  const bool starts_a_name = offset == 0 || (offset < module_.names.size() && module_.names[offset - 1] == 0);
  return starts_a_name ? std::string(elf::string_at(module_.names, offset)) : "";
}

profile::NamedFrame GoTable::position_at(const Function& function, uint64_t distance) const {
  const auto file = value_at(function.file_table, distance);
  const auto line = value_at(function.line_table, distance);
  if (!file || !line) return {};
  const uint64_t path = element(module_.unit_files, uint64_t{function.first_unit_file} + *file, 4);
  return {.file = std::string(elf::string_at(module_.files, path)), .line = *line};
}

SourceAnswer GoTable::at(Vma vma) const {
  constexpr size_t kMaxInlined = 256;
  if (vma.value < entry_of(0) || vma.value >= entry_of(module_.function_count)) return {};
  uint64_t low = 0;
  for (uint64_t high = module_.function_count; high - low > 1;) {
    const uint64_t middle = low + (high - low) / 2;
    (entry_of(middle) <= vma.value ? low : high) = middle;
  }
  const Function function = function_at(low);
  SourceAnswer answer{.entry = Vma(entry_of(low))};
  uint64_t distance = vma - *answer.entry;
  // Past the end of its tables lies padding, or C code.
  if (!value_at(function.line_table, distance)) return {};

  while (const auto call = value_at(function.inlining_table, distance)) {
    InlinedCall inlined = inlined_call(function, *call);
    // The line here is one of the inlined function, so without that name it is left out too.
    if (inlined.name.empty() || !value_at(function.line_table, inlined.distance) ||
        answer.frames.size() > kMaxInlined) {
      answer.frames = {{.function = name_at(function.name), .first_line = function.first_line}};
      return answer;
    }
    answer.frames.push_back(position_at(function, distance));
    answer.frames.back().function = std::move(inlined.name);
    answer.frames.back().first_line = inlined.first_line;
    distance = inlined.distance;
  }
  answer.frames.push_back(position_at(function, distance));
  answer.frames.back().function = name_at(function.name);
  answer.frames.back().first_line = function.first_line;
  return answer;
}

}  // namespace locus::symbolize
