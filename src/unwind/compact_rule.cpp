// Decides whether a row fits a compact rule.
#include "unwind/compact_rule.h"

#include <optional>

#include "unwind/row.h"

namespace locus::unwind {
namespace {

std::optional<int16_t> slot_of(RegisterRule rule, int32_t word_size) {
  if (rule.kind == RegisterRule::Kind::same) return 0;
  if (rule.kind != RegisterRule::Kind::at_offset) return std::nullopt;
  // Dividing by a variable would be a large part of compiling a whole image's rules.
  const int32_t slot = word_size == 8 ? rule.value / 8 : rule.value / 4;
  if (slot * word_size != rule.value) return std::nullopt;
  if (slot >= 0 || slot < INT16_MIN) return std::nullopt;
  return static_cast<int16_t>(slot);
}

}  // namespace

CompactRule compact(const arch::Arch& arch, const Row& row) {
  if (row.kind == Row::Kind::outermost) return {.kind = CompactRule::Kind::outermost};
  const std::optional<int16_t> return_address = slot_of(row.registers[row.return_column], arch.word_size);
  const std::optional<int16_t> fp = slot_of(row.registers[arch.fp], arch.word_size);
  const RegisterRule sp = row.registers[arch.sp];
  const bool sp_is_cfa = sp == RegisterRule{} || sp == RegisterRule{RegisterRule::Kind::is_offset, 0};
  if (row.kind != Row::Kind::call || row.origin == Row::Origin::frame_pointer || !return_address || !fp ||
      row.lands_exceptions || row.cfa.through || !sp_is_cfa ||
      (row.cfa.base != arch.sp && row.cfa.base != arch.fp) ||
      (*return_address == 0 && row.return_column != arch.return_address)) {
    return {.kind = CompactRule::Kind::general};
  }
  return {row.cfa.offset, *return_address, *fp,
          row.cfa.base == arch.sp ? CompactRule::Kind::from_sp : CompactRule::Kind::from_fp,
          row.origin == Row::Origin::instructions};
}

}  // namespace locus::unwind
