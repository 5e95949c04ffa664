// Where a Go program keeps its table of functions (the pclntab), which stripping leaves in place, and the
// addresses that the table counts from. Those are in the runtime's `moduledata`, which has no symbol in a
// stripped file but starts with the table's address. It reads the formats of Go 1.16 and later.
#pragma once

#include <optional>

#include "elf/elf_file.h"

namespace locus::elf {

struct GoModule {
  unsigned version = 0;  // the minor version of Go that brought the format: 16, 18 or 20
  unsigned instruction_size = 1;
  unsigned word_size = 8;
  uint64_t function_count = 0;
  uint64_t text = 0;  // what entries count from
  // Each runs to the end of the segment.
  Bytes names, unit_files, files, values, functions;
  // From the start of `moduledata`; empty if that was not found. Its later fields move between releases.
  Bytes module_data;
};

// Nothing if the file has no such table. The file outlives the result.
std::optional<GoModule> find_go_module(const ElfFile& file);

}  // namespace locus::elf
