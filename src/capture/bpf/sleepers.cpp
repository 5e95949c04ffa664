#include "capture/bpf/sleepers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/file.h"
#include "capture/bpf/saved_registers.h"

namespace locus::capture {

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
    sleeper.arch = read_saved_registers(kernel, raw.registers, sleeper.registers);
    sleeper.kernel_chain.assign(raw.frames,
                                raw.frames + std::min<size_t>(raw.frame_count, kMostSleeperFrames));
  }
  return sleepers;
}

}  // namespace locus::capture
