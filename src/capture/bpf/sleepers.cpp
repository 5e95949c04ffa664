#include "capture/bpf/sleepers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>

#include "base/file.h"
#include "capture/bpf/tables.h"

namespace locus::capture {
namespace {

// From the kernel's pt_regs, by way of the order that perf gives them in.
const arch::Arch* read_saved_registers(const arch::Arch& kernel, const KernelSleeper& sleeper,
                                       arch::Registers& out) {
  std::vector<uint64_t> values;
  bool is_32_bit = false;
  if (kernel.id == arch::ArchId::x86_64) {
    constexpr size_t kCodeSegment = 17;
    is_32_bit = sleeper.registers[kCodeSegment] == 0x23;
    for (const size_t slot :
         {10, 5, 11, 12, 13, 14, 4, 19, 16, 18, 17, 20, 20, 20, 20, 20, 9, 8, 7, 6, 3, 2, 1, 0})
      values.push_back(sleeper.registers[slot]);
  } else {
    constexpr size_t kPc = 32;
    constexpr size_t kState = 33;
    is_32_bit = (sleeper.registers[kState] & 0x10U) != 0;
    values.assign(sleeper.registers, sleeper.registers + kState);
    if (is_32_bit) values[15] = values[kPc];
  }
  const Bytes bytes(reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(uint64_t));
  const arch::Arch* arch =
      arch::registers_from_perf(kernel, is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
                                (uint64_t{1} << values.size()) - 1, bytes, out);
  return out.pc != 0 ? arch : nullptr;
}

}  // namespace

std::vector<KernelWalker::Sleeper> list_sleepers(const bpf_program* program, int32_t pid,
                                                 const arch::Arch& kernel) {
  bpf_iter_link_info scope{};
  scope.task.pid = static_cast<uint32_t>(pid);
  bpf_link_create_opts options{};
  options.sz = sizeof options;
  options.iter_info = &scope;
  options.iter_info_len = sizeof scope;
  const UniqueFd link(std::max(-1, bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, &options)));
  const UniqueFd iterator(link ? std::max(-1, bpf_iter_create(link.get())) : -1);
  const std::string listed = read_all(iterator.get(), SIZE_MAX).value_or("");
  std::vector<KernelWalker::Sleeper> sleepers;
  for (ByteReader reader(as_bytes(listed)); reader.remaining() >= sizeof(KernelSleeper);) {
    const auto raw = reader.read<KernelSleeper>();
    KernelWalker::Sleeper& sleeper = sleepers.emplace_back(KernelWalker::Sleeper{
        static_cast<int32_t>(raw.pid), static_cast<int32_t>(raw.tid), raw.since, raw.switches});
    if (raw.has_run != 0) continue;
    sleeper.arch = read_saved_registers(kernel, raw, sleeper.registers);
    sleeper.kernel_chain.assign(raw.frames,
                                raw.frames + std::min<size_t>(raw.frame_count, kMostSleeperFrames));
  }
  return sleepers;
}

}  // namespace locus::capture
