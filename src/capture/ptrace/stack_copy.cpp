#include "capture/ptrace/stack_copy.h"

#include <algorithm>

#include "base/clock.h"
#include "unwind/walker.h"

namespace locus::capture {
namespace {

// The outermost frame may look a few words above the first stack pointer.
constexpr uint64_t kAboveFirstSp = 256;
constexpr uint64_t kLargestOwnStack = 32 << 20;
constexpr uint64_t kLargestPresumedStack = 8 << 20;

// A thread's own stack is read up to where it began. A coroutine's or a signal handler's may lie
// anywhere in a heap, and nothing says where it ends.
uint64_t bytes_to_copy(const Tracee& tracee, RuntimeAddress sp) {
  const auto area = tracee.process->mappings.area_at(sp);
  if (!area) return kMaxStackSize;
  const uint64_t rest = area->end - sp;
  if (tracee.first_sp >= sp && tracee.first_sp <= area->end)
    return std::min({rest, tracee.first_sp - sp + kAboveFirstSp, kLargestOwnStack});
  if (tracee.first_sp == RuntimeAddress() && rest <= kLargestPresumedStack) return rest;
  return std::min<uint64_t>(rest, kMaxStackSize);
}

// The chain may cross to another stack, as Go's does, and is then read from the thread.
std::vector<uint64_t> follow_frame_pointers(int32_t tid, const arch::Arch& arch,
                                            const arch::Registers& registers, Bytes stack) {
  constexpr int kMaxReads = 16;
  std::vector<uint64_t> chain = {registers.pc};
  if (!arch.has_frame_records || !registers.has(arch.fp)) return chain;
  std::array<uint8_t, 4096> elsewhere;  // NOLINT(*-member-init): the read fills it
  unwind::StackCopy copy{registers.values[arch.sp], stack};
  int reads = 0;
  for (uint64_t frame = registers.values[arch.fp]; frame != 0 && frame % arch.word_size == 0;) {
    if (!copy.word_at(frame, arch.word_size) || !copy.word_at(frame + arch.word_size, arch.word_size)) {
      if (++reads > kMaxReads) break;
      const auto size = process::read_memory(tid, RuntimeAddress(frame), elsewhere.data(), elsewhere.size());
      copy = {frame, Bytes(elsewhere).first(size.value_or(0))};
    }
    const auto callers_frame = copy.word_at(frame, arch.word_size);
    const auto return_address = copy.word_at(frame + arch.word_size, arch.word_size);
    if (!callers_frame || !return_address || *return_address == 0) break;
    chain.push_back(*return_address);
    if (*callers_frame <= frame && *callers_frame >= copy.start) break;
    frame = *callers_frame;
  }
  return chain;
}

}  // namespace

std::optional<OwnedSample> copy_stack(Tracee& tracee, const arch::Arch& arch,
                                      const arch::Registers& registers, const Sampling& sampling,
                                      EventQueue& queue) {
  OwnedSample copy{.sample = {tracee.at(now_ns())}, .registers = registers};
  if (!tracee.has_known_mappings && !tracee.process->mappings.update(copy.sample, queue)) return std::nullopt;
  copy.sample.cpu = static_cast<uint32_t>(tracee.cpu);
  copy.sample.ip = RuntimeAddress(registers.pc);

  const RuntimeAddress sp(registers.values[arch.sp]);
  auto size = static_cast<size_t>(sampling.call_graph == CallGraph::none ? 0 : bytes_to_copy(tracee, sp));
  if (sampling.stack_size != 0) size = std::min<size_t>(size, sampling.stack_size);
  auto stack = std::make_unique_for_overwrite<uint8_t[]>(size);
  size = process::read_memory(tracee.tid, sp, stack.get(), size).value_or(0);
  if (!tracee.has_known_mappings)
    tracee.process->mappings.update_for(copy, arch.word_size, {stack.get(), size}, queue);
  if (sampling.call_graph == CallGraph::none) return copy;
  copy.chain = follow_frame_pointers(tracee.tid, arch, registers, {stack.get(), size});
  if (sampling.call_graph == CallGraph::dwarf) {
    copy.sample.arch = &arch;
    copy.stack = std::move(stack);
    copy.stack_size = size;
    queue.add_runtime_chain(copy, arch);
  }
  return copy;
}

}  // namespace locus::capture
