#include "capture/ptrace/waits.h"

#include <elf.h>

#include <algorithm>

#include "capture/ptrace/stack_copy.h"

namespace locus::capture {
namespace {

const arch::Arch& arch_of(const Tracee& tracee) {
  const arch::Arch*& known = tracee.process->arch;
  if (known != nullptr) return *known;
  const std::string header =
      read_file(fmt::format("/proc/{}/exe", tracee.tid), sizeof(Elf32_Ehdr)).value_or("");
  constexpr size_t kMachine = offsetof(Elf32_Ehdr, e_machine);
  if (header.size() > kMachine) known = arch::from_elf_machine(static_cast<uint8_t>(header[kMachine]));
  if (known == nullptr) known = &arch::native();
  return *known;
}

}  // namespace

bool Waits::on_blocked(Tracee& tracee, const TaskTimes& times, char state, uint64_t now) {
  const auto call = tracee.files.blocked_call();
  const auto& wait = tracee.wait;
  if (call && wait && times.runs == wait->runs && call->sp == wait->sp) return false;
  on_running(tracee, now);
  if (!call) return false;

  const arch::Arch& arch = arch_of(tracee);
  const uint64_t blocked_ns = times.has_run_since(tracee.seen) ? now - tracee.last_look : UINT64_MAX;
  if (state == 'S' && survives_a_stop(arch, *call, blocked_ns)) return true;

  // /proc gives two registers, which is enough unless a frame's rule needs another.
  arch::Registers registers{.pc = call->pc};
  registers.set(arch.sp, call->sp);
  auto copy = copy_stack(tracee, arch, registers, sampling_, queue_);
  const auto afterwards = tracee.files.times();
  if (!copy || !afterwards || afterwards->has_run_since(times)) return false;
  copy->sample.call_arguments = {call->arguments[0], call->arguments[1]};
  begin(tracee, std::move(*copy), {now, call->sp, times.runs});
  return false;
}

void Waits::on_stopped(Tracee& tracee, const StoppedThread& thread, const TaskTimes& times) {
  const arch::Registers registers = thread.registers();
  const uint64_t sp = registers.values[thread.arch().sp];
  auto copy = copy_stack(tracee, thread.arch(), registers, sampling_, queue_);
  // It runs once more, to go back into its call.
  if (copy && thread.may_be_in_call()) begin(tracee, std::move(*copy), {tracee.asked_at, sp, times.runs + 1});
}

void Waits::begin(Tracee& tracee, OwnedSample copy, Tracee::Wait wait) {
  copy.sample.time = wait.since;
  copy.sample.event = sampling_.off_cpu_event();
  copy.sample.begins_wait = true;
  queue_.push(std::move(copy));
  tracee.wait = wait;
}

void Waits::on_running(Tracee& tracee, uint64_t now) {
  if (!tracee.wait) return;
  tracee.explained_until += now - tracee.wait->since;
  tracee.wait.reset();
  queue_.push([origin = tracee.at(now)](events::Sink& sink) { sink.on_resume({origin}); });
}

void Waits::charge_rest(Tracee& tracee, const OwnedSample& running, uint64_t at_least_ns) {
  if (running.sample.time < tracee.explained_until + at_least_ns) return;
  OwnedSample copy{running.sample,     running.registers, nullptr,
                   running.stack_size, running.chain,     running.runtime_chain};
  copy.stack = std::make_unique_for_overwrite<uint8_t[]>(running.stack_size);
  std::copy_n(running.stack.get(), running.stack_size, copy.stack.get());
  copy.sample.event = sampling_.off_cpu_event();
  copy.sample.period = running.sample.time - std::exchange(tracee.explained_until, running.sample.time);
  queue_.push(std::move(copy));
}

}  // namespace locus::capture
