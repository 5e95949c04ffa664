#include "unwind/saved_sp.h"

#include <dwarf.h>

namespace locus::unwind {

CfaRule simplified_cfa(const Row& row) {
  if (row.cfa.base != CfaRule::kExpression) return row.cfa;
  ByteReader code(row.expression_at(row.cfa.offset));
  const auto base = static_cast<uint8_t>(code.u8() - DW_OP_breg0);
  const int64_t through = code.sleb128();
  if (base >= arch::Registers::kCount || code.u8() != DW_OP_deref) return row.cfa;
  if (!code.at_end() && code.u8() != DW_OP_plus_uconst) return row.cfa;
  const uint64_t offset = code.at_end() ? 0 : code.uleb128();
  const bool fits =
      code.ok() && code.at_end() && offset <= INT32_MAX && through >= INT32_MIN && through <= INT32_MAX;
  return fits ? CfaRule{base, static_cast<int32_t>(offset), static_cast<int32_t>(through)} : row.cfa;
}

bool is_fp_saved_at_fp(const arch::Arch& arch, const Row& row) {
  const RegisterRule rule = row.registers[arch.fp];
  if (rule.kind != RegisterRule::Kind::at_expression) return false;
  ByteReader code(row.expression_at(rule.value));
  return code.u8() == DW_OP_breg0 + arch.fp && code.sleb128() == 0 && code.ok() && code.at_end();
}

std::optional<Row> row_by_second_saved_sp(const Row& row, const Cursor& cursor,
                                          absl::FunctionRef<bool(RuntimeAddress)> is_return_address) {
  constexpr int32_t kLargestFrame = 8192;
  const arch::Arch& arch = cursor.arch;
  Row found = row;
  found.cfa = simplified_cfa(row);
  const RegisterRule slot = row.registers[row.return_column];
  if (found.cfa.base != arch.sp || found.cfa.through.value_or(0) >= 0 ||
      slot.kind != RegisterRule::Kind::at_offset)
    return std::nullopt;
  const uint64_t sp = cursor.registers.values[arch.sp];
  for (int32_t offset = 0; offset < kLargestFrame; offset += arch.word_size) {
    const uint64_t saved = cursor.stack.word_at(sp + offset, arch.word_size).value_or(0);
    if (saved - (sp + offset) - 1 >= kLargestFrame) continue;
    const auto address = cursor.stack.word_at(saved + found.cfa.offset + slot.value, arch.word_size);
    if (!address || !is_return_address(RuntimeAddress(*address))) continue;
    found.cfa.through = offset;
    return found;
  }
  return std::nullopt;
}

}  // namespace locus::unwind
