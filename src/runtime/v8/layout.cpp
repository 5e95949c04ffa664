#include "runtime/v8/layout.h"

#include <elf.h>

#include <map>

#include "elf/symbols.h"
#include "runtime/interpreter.h"

namespace locus::runtime::v8 {
namespace {

constexpr unsigned kOldest = 10;  // Node 18
constexpr unsigned kNewest = 14;  // Node 26

class Constants {
 public:
  explicit Constants(const elf::ElfFile& file) {
    constexpr std::string_view kPrefix = "v8dbg_";
    const elf::SymbolList symbols = elf::SymbolList::dynamic(file);
    for (size_t index = 0; index < symbols.size(); ++index) {
      const std::string_view name = symbols.name(symbols[index]);
      if (name.starts_with(kPrefix))
        values_[name.substr(kPrefix.size())] = ByteReader(file.bytes_at(symbols[index].vma)).u32();
    }
  }

  // By the start of its name, since the type at its end changes between versions.
  uint16_t get(std::string_view start, uint32_t otherwise = 0) const {
    const auto found = values_.lower_bound(start);
    return static_cast<uint16_t>(found != values_.end() && found->first.starts_with(start) ? found->second
                                                                                           : otherwise);
  }

 private:
  std::map<std::string_view, uint32_t> values_;
};

// They have no symbols in a stripped file. But they are over a megabyte of code without unwind information.
Range find_builtins(const elf::ElfFile& file) {
  constexpr uint32_t kUsualHeader = 0x3b031b01;  // version 1, and a table of 4-byte offsets from its start
  const auto header = file.program_header(PT_GNU_EH_FRAME);
  ByteReader table(header ? file.bytes_at(header->vma) : Bytes());
  if (table.u32() != kUsualHeader) return {};
  table.skip(4);
  Range widest;
  uint64_t previous = 0;
  for (uint32_t left = table.u32(); left > 0 && table.ok(); --left) {
    const uint64_t start = header->vma.value + static_cast<uint64_t>(int64_t{table.read<int32_t>()});
    table.skip(4);
    if (previous != 0 && start > previous && start - previous > widest.size)
      widest = {previous, start - previous};
    previous = start;
  }
  return widest;
}

}  // namespace

std::optional<Result<Layout>> read_layout(const elf::ElfFile& file) {
  if (!elf::find_exported(file, "v8dbg_SmiTag")) return std::nullopt;
  LOCUS_TRY(check_word_size(file, "V8"));
  const auto version = elf::find_exported(file, "_ZN2v88internal7Version6major_E");
  const unsigned major = version ? ByteReader(file.bytes_at(version->vma)).u32() : 0;
  if (major < kOldest || major > kNewest)
    return fail("its V8 has version {}, and locus knows those of Node 18 to 26, which are 10 to 14", major);
  const Constants known(file);
  if (known.get("SmiShiftSize") != 31) return fail("its V8 compresses pointers");

  Layout layout{.major = major};
  layout.map_type = known.get("type_Map__");
  layout.code_type = known.get("type_Code__");
  layout.stream_type = known.get("type_InstructionStream__");
  layout.bytecode_type = known.get("type_BytecodeArray__");
  layout.interpreter_data_type = known.get("type_InterpreterData__");
  layout.shared_type = known.get("type_SharedFunctionInfo__");
  layout.shared_wrapper_type = known.get("type_SharedFunctionInfoWrapper__");
  layout.script_type = known.get("type_Script__");
  layout.scope_type = known.get("type_ScopeInfo__");
  // The constructors of classes and of built-in types follow the plain function.
  constexpr unsigned kKindsOfFunction = 15;
  layout.first_function_type = known.get("FirstJSFunctionType", known.get("type_JSFunction__"));
  layout.last_function_type = known.get("LastJSFunctionType", layout.first_function_type + kKindsOfFunction);
  layout.baseline_kind = known.get("CodeKindBaseline");
  layout.function_shared = known.get("class_JSFunction__shared__");
  layout.shared_name = known.get("class_SharedFunctionInfo__name_or_scope_info__");
  layout.shared_script = known.get("class_SharedFunctionInfo__script");
  layout.scope_first_variable = known.get("scopeinfo_idx_first_vars");
  layout.bytecode_positions = major <= 11 ? 32 : 24;
  layout.bytecode_data = known.get("class_BytecodeArray__data__");
  layout.code_data = known.get("class_Code__deoptimization_data__", major <= 11 ? 16 : 8);
  layout.code_positions = layout.code_data + kWord;
  layout.code_start = known.get("class_Code__instruction_start__", 40);
  layout.code_size = known.get("class_Code__instruction_size__", 56);
  layout.code_flags = known.get("class_Code__flags__", 48);
  layout.data_literals = known.get("DeoptimizationDataLiteralArrayIndex", 2);
  layout.data_shared = known.get("DeoptimizationDataWrappedSharedFunctionInfoIndex",
                                 known.get("DeoptimizationDataSharedFunctionInfoIndex", 6));
  layout.data_inlined = known.get("DeoptimizationDataInliningPositionsIndex", 7);

  layout.builtins = find_builtins(file);
  if (const auto sizes = elf::find_defined(file, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"))
    layout.bytecode_sizes =
        as_text(ByteReader(file.bytes_at(sizes->vma)).bytes(std::min<uint64_t>(sizes->size, 3 * 256)));
  if (const auto counts = elf::find_defined(
          file, "_ZZN2v88internal29TranslationOpcodeOperandCountENS0_17TranslationOpcodeEE6counts")) {
    for (ByteReader reader(
             ByteReader(file.bytes_at(counts->vma)).bytes(std::min<uint64_t>(counts->size, 512)));
         reader.remaining() >= 4;)
      layout.operand_counts += static_cast<char>(reader.u32());
  }
  return layout;
}

}  // namespace locus::runtime::v8
