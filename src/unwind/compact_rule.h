// The shape that nearly every row has, in twelve plain bytes: the CFA is SP or FP plus a constant, and
// the return address and FP are each saved near it or still in their register. Other registers are
// left out, as hardly any frame needs them.
#pragma once

#include <cstdint>

namespace locus::arch {
struct Arch;
}

namespace locus::unwind {

struct Row;

struct CompactRule {
  enum class Kind : uint8_t {
    none,  // nothing says how to leave this code
    from_sp,
    from_fp,
    outermost,
    general,            // only the whole row will do
    no_return_address,  // no call precedes the address
    fiber_root,         // nor here, but it is a stub that a fiber's first function returns to
  };

  int32_t cfa_offset = 0;
  // In words from the CFA, so negative; 0 if the value is still in its register.
  int16_t return_address_slot = 0;
  int16_t fp_slot = 0;
  Kind kind = Kind::none;
  bool is_from_instructions = false;  // and not from a table, so the walker checks where it leads

  bool operator==(const CompactRule&) const = default;
};

CompactRule compact(const arch::Arch& arch, const Row& row);

}  // namespace locus::unwind
