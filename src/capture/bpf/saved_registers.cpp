#include "capture/bpf/saved_registers.h"

#include <linux/perf_event.h>

#include <algorithm>

namespace locus::capture {

// By way of the order that perf gives them in.
const arch::Arch* read_saved_registers(const arch::Arch& kernel, const bpf_u64 (&saved)[kMostRegisters],
                                       arch::Registers& out) {
  std::array<uint64_t, kMostRegisters> values{};
  size_t count = 0;
  bool is_32_bit = false;
  if (kernel.id == arch::ArchId::x86_64) {
    constexpr size_t kCodeSegment = 17;
    is_32_bit = saved[kCodeSegment] == 0x23;
    for (const size_t slot :
         {10, 5, 11, 12, 13, 14, 4, 19, 16, 18, 17, 20, 20, 20, 20, 20, 9, 8, 7, 6, 3, 2, 1, 0})
      values[count++] = saved[slot];
  } else {
    constexpr size_t kPc = 32;
    constexpr size_t kState = 33;
    is_32_bit = (saved[kState] & 0x10U) != 0;
    count = kState;
    std::copy_n(saved, count, values.begin());
    if (is_32_bit) values[15] = values[kPc];
  }
  const Bytes bytes(reinterpret_cast<const uint8_t*>(values.data()), count * sizeof(uint64_t));
  const arch::Arch* arch =
      arch::registers_from_perf(kernel, is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
                                (uint64_t{1} << count) - 1, bytes, out);
  return out.pc != 0 ? arch : nullptr;
}

}  // namespace locus::capture
