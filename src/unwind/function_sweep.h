// Finds the functions in a stretch of code that no table and no symbol describes, by decoding it from end
// to end. A function goes on for as long as a branch leads further, and ends at the next return or jump.
#pragma once

#include <vector>

#include "unwind/path_search.h"

namespace locus::unwind {

struct SweptFunction {
  CodeRange range;
  // It is called, or begins by making a frame. If not, it may be a part that only a computed jump leads to.
  bool is_surely_entry = false;
};

// In order. Not for ARMv7, whose code is mixed with data and has two instruction sets.
std::vector<SweptFunction> sweep_functions(CodeReader code, const arch::Arch& arch, CodeRange stretch);

// The row for a site, from what its function has done since its entry. For code that never returns.
std::optional<Row> row_since_entry(CodeReader code, const arch::Arch& arch, CodeRange function, Site site);

// The same for each instruction that can be reached, in no order.
void visit_rows_since_entry(CodeReader code, const arch::Arch& arch, CodeRange function,
                            absl::FunctionRef<void(const Row&)> visit);

// Whether no instruction in the function returns, or jumps out of it.
bool never_returns(CodeReader code, const arch::Arch& arch, CodeRange function);

}  // namespace locus::unwind
