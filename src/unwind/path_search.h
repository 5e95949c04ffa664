// Follows machine code from a site to a return. Whatever a function has done to the stack it undoes before
// it returns, so any path to a return shows where the caller is.
//
// A path with no call in it is certain, and those are tried first. A call may never return, and the path
// then runs on into the next function. That function undoes only its own frame, so such a path gives itself
// away: it finds that the frame was empty at the call, which compiled code never has.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "unwind/row_source.h"

namespace locus::unwind {

// The code from an address on: at least one whole instruction, if there is one.
using CodeReader = absl::FunctionRef<Bytes(Vma)>;

struct PathOptions {
  int max_instructions = 30'000;
  bool is_thumb = false;
  bool passes_calls = true;
  // Believes a path whose frame is empty at a call, unless a function seems to start after that call.
  bool allows_calls_without_frame = false;
  // If set, a path ends at its first call, where this table takes over.
  RowSource* table_at_calls = nullptr;
  // If set, and no path returns, a computed jump is taken to lead to code with this row.
  const Row* row_after_computed_jump = nullptr;
  // If set, it gets the targets of the jumps that were followed.
  std::vector<Vma>* jump_targets = nullptr;
  // Just after a computed jump that is known to be a return.
  std::optional<Vma> returning_jump{};
};

struct FoundPath {
  Row row;
  Vma end{};  // just after its last instruction
};

std::optional<FoundPath> find_path_to_return(CodeReader code, const arch::Arch& arch, Site site,
                                             const PathOptions& options);

// Whether a function that lands exceptions is so near its exit that it may have rewritten its frame.
bool is_about_to_land(CodeReader code, const arch::Arch& arch, Vma pc);

// Whether the row is that of a function's first instruction.
bool has_empty_frame(const arch::Arch& arch, const Row& row);

}  // namespace locus::unwind
