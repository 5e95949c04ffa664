// Rows for a file's code that no table describes, from its instructions: which of them to believe.
// path_search.h and function_sweep.h have the two ways to find one.
#pragma once

#include <optional>

#include "unwind/function_sweep.h"

namespace locus::unwind {

// Gives the function that holds the site, if that can be told. It is asked only if the answer is needed.
using FunctionFinder = absl::FunctionRef<std::optional<SweptFunction>()>;

// For a site with no unwind information. Nothing if neither the code nor the frame pointer can be trusted.
std::optional<Row> infer_row(const elf::ElfFile& file, const arch::Arch& arch, Site site,
                             FunctionFinder find_function);

// For an interrupted instruction whose table says that there is no frame, as assembly's often does for a
// whole function. Gives another row if the code is certain to have a frame, or to return elsewhere.
std::optional<Row> correct_empty_frame(const elf::ElfFile& file, const arch::Arch& arch, Vma pc);

// For an interrupted instruction, given a table that only holds at calls. Nothing if no path tells.
std::optional<Row> row_between_calls(const elf::ElfFile& file, const arch::Arch& arch, Vma pc,
                                     RowSource& table);

// Assumes that FP points at the caller's FP and the return address.
Row frame_pointer_row(const arch::Arch& arch);
// Whether a row leaves its frame by such a record.
bool uses_frame_record(const arch::Arch& arch, const Row& row);

inline auto code_of(const elf::ElfFile& file) {
  return [&file](Vma vma) { return file.bytes_at(vma); };
}

bool is_thumb_at(const elf::ElfFile& file, const arch::Arch& arch, Vma pc);
// Up to `size` bytes that end at `end`.
Bytes code_before(const elf::ElfFile& file, Vma end, size_t size);

}  // namespace locus::unwind
