#include "capture/perf/blocked_threads.h"

#include <fcntl.h>

#include "base/fuse_file.h"
#include "base/text.h"
#include "elf/elf_file.h"
#include "process/proc_fs.h"

namespace locus::capture {
namespace {

const arch::Arch* arch_of_program(int32_t pid) {
  const auto handle = open_file(fmt::format("/proc/{}/exe", pid), O_PATH);
  const auto status = handle.and_then(cached_status);
  if (!status || is_on_fuse(status->st_dev)) return nullptr;
  const auto file = reopen_regular_file(*handle, "the program");
  const auto program =
      file.and_then([](const UniqueFd& fd) { return elf::ElfFile::open(fd, "the program"); });
  return program ? (*program)->arch() : nullptr;
}

}  // namespace

void BlockedStack::read(const events::Origin& thread, const arch::Arch& arch,
                        const arch::Registers& registers, const Sampling& sampling,
                        const FollowedProcesses& followed) {
  arch_ = &arch;
  registers_ = registers;
  stack_.resize(sampling.stack_size);
  const RuntimeAddress sp(registers.values[arch.sp]);
  stack_.resize(process::read_memory(thread.tid, sp, stack_.data(), stack_.size()).value_or(0));
  if (const auto walker = followed.find(thread.pid)) chain_ = ChainReader().read(thread, *walker, 0);
}

void BlockedStack::add_to(events::Sample& sample) const {
  if (arch_ == nullptr) return;
  sample.arch = arch_;
  sample.registers = &registers_;
  sample.stack = stack_;
  if (chain_) sample.runtime_chain = chain_->view();
}

void announce_blocked_threads(int32_t pid, uint64_t time, const Sampling& sampling,
                              const FollowedProcesses& followed, events::Sink& sink) {
  const std::vector<int32_t> threads = process::list_threads(pid);
  const arch::Arch* arch = arch_of_program(pid);
  for (const int32_t tid : threads) {
    // "running", or a system call with its arguments, then SP and the PC: all that can be had of the
    // registers without stopping the thread.
    const auto read_call = [&] { return read_file(fmt::format("/proc/{}/syscall", tid)).value_or(""); };
    const std::string text = read_call();
    const std::vector<std::string_view> words = split(trim(text), ' ');
    if (words.size() < 3) continue;
    arch::Registers registers{};
    registers.pc = parse_number(words.back(), 16).value_or(0);
    if (registers.pc == 0) continue;  // a kernel thread, or one that has ended

    events::Sample sample{{time, pid, tid}, sampling.off_cpu_event()};
    sample.ip = RuntimeAddress(registers.pc);
    sample.begins_wait = true;
    if (words.size() > 4)
      sample.call_arguments = {parse_number(words[1], 16).value_or(0),
                               parse_number(words[2], 16).value_or(0)};
    BlockedStack stack;
    if (arch != nullptr && sampling.call_graph == CallGraph::dwarf) {
      registers.set(arch->sp, parse_number(words[words.size() - 2], 16).value_or(0));
      stack.read(sample, *arch, registers, sampling, followed);
      stack.add_to(sample);
    }
    if (sample.runtime_chain && read_call() != text) sample.runtime_chain = {{.status = kChainLate}};
    sink.on_sample(sample);
  }
}

}  // namespace locus::capture
