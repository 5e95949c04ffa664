// One table of unwind information in an image. It is made of entries, as a rule one for each function.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <optional>

#include "elf/elf_file.h"
#include "unwind/row.h"

namespace locus::unwind {

// Returns whether it wants the next row.
using RowVisitor = absl::FunctionRef<bool(const Row&)>;

inline constexpr size_t kMaxSkippedEntries = 64;

class RowSource {
 public:
  virtual ~RowSource() = default;
  // The entry that covers `vma`, or else the first one above it. After kMaxSkippedEntries that are of no
  // use, it gives an empty range at the place to go on from.
  virtual std::optional<CodeRange> entry_from(Vma vma) = 0;
  // Visits the row that covers `vma` and then the rest of its entry, for as far as that is sound.
  virtual void visit_rows(Vma vma, RowVisitor visit) = 0;

  std::optional<Row> row_at(Vma vma) {
    std::optional<Row> found;
    visit_rows(vma, [&](const Row& row) {
      found = row;
      return false;
    });
    return found;
  }
};

// Each gives null if the file has no such table. The file, or the bytes, must outlive the result.
std::unique_ptr<RowSource> open_eh_frame(const arch::Arch& arch, const elf::ElfFile& file);
std::unique_ptr<RowSource> open_eh_frame(const arch::Arch& arch, Bytes eh_frame, Vma address);
std::unique_ptr<RowSource> open_debug_frame(const arch::Arch& arch, const elf::ElfFile& file);
// Its rows hold at calls, but not in prologues and epilogues.
std::unique_ptr<RowSource> open_exidx(const arch::Arch& arch, const elf::ElfFile& file);

// The number of leading indices below `count` for which `holds` is true, by bisection. It is safe on
// a damaged table that is not sorted, as std::partition_point need not be.
template <typename Predicate>
size_t count_leading(size_t count, Predicate holds) {
  size_t low = 0;
  while (low < count) {
    const size_t middle = low + (count - low) / 2;
    if (holds(middle)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

}  // namespace locus::unwind
