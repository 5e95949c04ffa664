// The A64 instructions that branch, move SP, or save and restore registers.
#include "arch/instruction.h"

namespace locus::arch {
namespace {

constexpr unsigned kA64Sp = 31;  // as the register that is loaded or stored, 31 is zero instead

bool is_a64_call(uint32_t word) {
  return (word & 0xfc000000) == 0x94000000 ||  // bl
         (word & 0xfefff000) == 0xd63f0000;    // blr, and its authenticating forms
}

bool decode_a64_flow(uint32_t word, Instruction& out) {
  if (is_a64_call(word)) {
    out.is_direct_call = (word & 0xfc000000) == 0x94000000;
    out.go(Flow::call, out.is_direct_call ? int64_t{signed_bits(word, 0, 26)} * 4 : 0);
  } else if ((word & 0xfc000000) == 0x14000000) {  // b
    out.go(Flow::jump, int64_t{signed_bits(word, 0, 26)} * 4);
  } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {  // b.cond, cbz
    out.go(Flow::branch, int64_t{signed_bits(word, 5, 19)} * 4);
  } else if ((word & 0x7e000000) == 0x36000000) {  // tbz
    out.go(Flow::branch, int64_t{signed_bits(word, 5, 14)} * 4);
  } else if (word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff ||  // ret, retaa, retab
             word == 0xd61f0220) {                                       // br x17, as PLT stubs end
    out.flow = Flow::leave;
  } else if ((word & 0xfe000000) == 0xd6000000 || (word & 0xffe00000) == 0xd4200000 || word >> 16 == 0) {
    out.flow = Flow::stop;  // br, brk, udf
    out.is_computed_jump = (word & 0xfffffc1f) == 0xd61f0000;
  } else {
    return false;
  }
  return true;
}

void decode_a64_access(uint32_t word, int32_t offset, bool writes_back, bool post_indexed, bool is_x_register,
                       Instruction& out) {
  const unsigned base = bits(word, 5, 5);
  if (writes_back) out.set(base, base, offset);
  if (!is_x_register) return;
  out.access(bits(word, 22, 1) == 0, base, post_indexed ? 0 : offset);
  out.with(bits(word, 0, 5) == kA64Sp ? kNoRegister : bits(word, 0, 5));
}

void decode_a64_data(uint32_t word, Instruction& out) {
  const bool is_vector = bits(word, 26, 1) != 0;
  if ((word & 0xbf800000) == 0x91000000) {  // add and sub with a constant
    const auto amount = static_cast<int32_t>(bits(word, 10, 12) << (bits(word, 22, 1) * 12));
    out.set(bits(word, 0, 5), bits(word, 5, 5), bits(word, 30, 1) != 0 ? -amount : amount);
  } else if ((word & 0x3a000000) == 0x28000000) {  // ldp and stp
    const unsigned size = bits(word, 30, 2);
    const int32_t offset = signed_bits(word, 15, 7) * (is_vector ? 4 << size : 4 << (size >> 1));
    const bool is_x_pair = !is_vector && size == 2;
    decode_a64_access(word, offset, bits(word, 23, 1) != 0, bits(word, 23, 2) == 1, is_x_pair, out);
    if (is_x_pair) out.with(bits(word, 10, 5) == kA64Sp ? kNoRegister : bits(word, 10, 5));
  } else if ((word & 0x3b200000) == 0x38000000) {  // ldr and str: unscaled, pre-indexed or post-indexed
    decode_a64_access(word, signed_bits(word, 12, 9), bits(word, 10, 1) != 0, bits(word, 10, 2) == 1,
                      (word & 0xff800000) == 0xf8000000, out);
  } else if ((word & 0xff800000) == 0xf9000000) {  // ldr and str with a scaled offset
    decode_a64_access(word, static_cast<int32_t>(bits(word, 10, 12) * 8), false, false, true, out);
  } else if ((word & 0xbfe0001f) == 0x8b20001f ||  // add and sub of a register to SP
             (word & 0xff80001f) == 0x9200001f ||  // and
             (word & 0xffa0f81f) == 0x0420501f) {  // addvl and addpl
    out.set(kA64Sp, kNoRegister);
  }
}

}  // namespace

Instruction decode_arm64(Bytes code, bool /*thumb*/) {
  if (code.size() < 4) return {};
  const uint32_t word = ByteReader(code).u32();
  Instruction out{.length = 4, .flow = Flow::next, .is_padding = word == 0xd503201f};
  if (!decode_a64_flow(word, out)) decode_a64_data(word, out);
  return out;
}

bool ends_with_arm64_call(Bytes code) {
  return code.size() >= 4 && is_a64_call(ByteReader(code.last(4)).u32());
}

}  // namespace locus::arch
