// Where V8 keeps what names a frame. Node exports most of it as v8dbg_* symbols; the rest goes by V8's
// version.
#pragma once

#include "elf/elf_file.h"
#include "runtime/memory.h"

namespace locus::runtime::v8 {

struct Layout {
  unsigned major = 0;
  // Instance types; 0 for one that this version lacks.
  uint16_t map_type = 0, code_type = 0, stream_type = 0, bytecode_type = 0, interpreter_data_type = 0;
  uint16_t shared_type = 0, shared_wrapper_type = 0, script_type = 0, scope_type = 0;
  uint16_t first_function_type = 0, last_function_type = 0;
  unsigned baseline_kind = 0;
  // Offsets.
  uint16_t function_shared = 0, shared_name = 0, shared_script = 0;
  uint16_t scope_first_variable = 0;
  uint16_t bytecode_positions = 0, bytecode_data = 0;
  uint16_t code_data = 0, code_positions = 0, code_start = 0, code_size = 0, code_flags = 0;
  // Indexes into the data of optimised code.
  uint16_t data_literals = 0, data_shared = 0, data_inlined = 0;

  // The VMAs of the builtins, the interpreter among them.
  Range builtins;
  // For each of three scales of operands, the size of each bytecode. Empty if the file has no symbol for
  // them.
  std::string bytecode_sizes;
  // The same for the operands of each opcode that describes frames for deoptimisation.
  std::string operand_counts;
};

// Empty if the file holds no V8.
std::optional<Result<Layout>> read_layout(const elf::ElfFile& file);

}  // namespace locus::runtime::v8
