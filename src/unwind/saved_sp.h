// Code that realigns its stack saves the old SP in memory, and its table says where with a DWARF expression.
#pragma once

#include <absl/functional/function_ref.h>

#include "unwind/walker.h"

namespace locus::unwind {

// The row's CFA rule, with `through` in place of an expression that only loads a saved SP.
CfaRule simplified_cfa(const Row& row);

// Whether an expression says that the caller's FP lies where FP points.
bool is_fp_saved_at_fp(const arch::Arch& arch, const Row& row);

// For a row whose saved SP lies below SP, where a copy of the stack does not reach. Such code has put it in
// its frame too: it is the first word that points at a return address. Gives the row that goes by that word.
std::optional<Row> row_by_second_saved_sp(const Row& row, const Cursor& cursor,
                                          absl::FunctionRef<bool(RuntimeAddress)> is_return_address);

}  // namespace locus::unwind
