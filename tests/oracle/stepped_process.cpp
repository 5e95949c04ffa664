#include "stepped_process.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "process/mapped_file.h"
#include "process/proc_fs.h"

namespace locus::oracle {

SteppedProcess::SteppedProcess(char** command) : pid_(fork()) {
  if (pid_ == 0) {
    ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execvp(command[0], command);
    _exit(127);
  }
  if (wait_for_stop() != 0) read_code();
}

SteppedProcess::~SteppedProcess() {
  if (has_ended_ || pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

int SteppedProcess::wait_for_stop() {
  int status = 0;
  has_ended_ = pid_ < 0 || waitpid(pid_, &status, 0) != pid_ || !WIFSTOPPED(status);
  if (has_ended_) return 0;
  ptrace(PTRACE_GETREGS, pid_, nullptr, &registers_);
  return WSTOPSIG(status);
}

SteppedProcess::Event SteppedProcess::step() {
  if (has_ended_) return Event::ended;
  const int delivered = std::exchange(pending_signal_, 0);
  const bool is_caught =
      delivered != 0 &&
      (process::read_status(pid_).value_or(process::TaskStatus()).caught_signals >> (delivered - 1) & 1U) !=
          0;
  ptrace(PTRACE_SINGLESTEP, pid_, nullptr, delivered);
  const int signal = wait_for_stop();
  if (signal == 0) return Event::ended;
  if (registers_.orig_rax == SYS_mmap) read_code();
  if (signal == SIGTRAP) return is_caught ? Event::handler_entered : Event::instruction;
  pending_signal_ = signal;
  return Event::none;
}

bool SteppedProcess::run_for(unsigned microseconds) {
  if (has_ended_) return false;
  ptrace(PTRACE_CONT, pid_, nullptr, std::exchange(pending_signal_, 0));
  usleep(microseconds);
  syscall(SYS_tgkill, pid_, pid_, SIGSTOP);
  for (int signal = wait_for_stop(); signal != SIGSTOP; signal = wait_for_stop()) {
    if (signal == 0) return false;
    ptrace(PTRACE_CONT, pid_, nullptr, signal == SIGTRAP ? 0 : signal);
  }
  read_code();
  return true;
}

uint64_t SteppedProcess::word_at(uint64_t address) const {
  uint64_t word = 0;
  return process::read_memory(pid_, RuntimeAddress(address), &word, sizeof word) ? word : 0;
}

void SteppedProcess::read_code() {
  code_.clear();
  for (const process::MapsEntry& entry :
       process::read_maps(pid_).value_or(std::vector<process::MapsEntry>())) {
    if (!entry.executable) continue;
    const auto [known, is_new] = images_.try_emplace(entry.path);
    Image& image = known->second;
    if (is_new) {
      image.file = (entry.path == "[vdso]"
                        ? elf::ElfFile::from_memory(process::read_own_vdso().value_or(""), entry.path)
                        : elf::ElfFile::open(entry.path))
                       .value_or(nullptr);
      if (image.file) image.table = std::make_unique<unwind::UnwindTable>(image.file);
    }
    unwind::Code& code =
        code_.emplace_back(unwind::Code{entry.start, entry.end, nullptr, 0, !image.file, &image});
    for (const Segment& segment : image.file ? image.file->segments() : std::span<const Segment>()) {
      const bool overlaps = segment.offset < entry.offset + (entry.end - entry.start) &&
                            entry.offset < segment.offset + segment.file_size;
      if ((segment.flags & 1U) == 0 || !overlaps) continue;
      code.table = image.table.get();
      code.bias = entry.start.value - entry.offset.value - (segment.vma.value - segment.offset.value);
    }
  }
}

const unwind::Code* SteppedProcess::find_code(RuntimeAddress address) {
  for (const unwind::Code& code : code_) {
    if (address >= code.start && address < code.end) return &code;
  }
  return nullptr;
}

StackEnd SteppedProcess::walk(std::vector<unwind::Frame>& frames) {
  const user_regs_struct& r = registers_;
  arch::Registers all{.pc = r.rip};
  unsigned number = 0;
  for (const uint64_t value : {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10,
                               r.r11, r.r12, r.r13, r.r14, r.r15})
    all.set(number++, value);
  // Most stacks are short, and a read costs more the more it asks for.
  StackEnd end = StackEnd::truncated;
  for (size_t wanted = 16 << 10; end == StackEnd::truncated && wanted <= stack_.size(); wanted *= 8) {
    const size_t size = process::read_memory(pid_, RuntimeAddress(r.rsp), stack_.data(), wanted).value_or(0);
    end = unwind::walk(arch::native(), all, Bytes(stack_).first(size), *this, frames);
  }
  return end;
}

std::string SteppedProcess::describe(uint64_t address) {
  const unwind::Code* code = find_code(RuntimeAddress(address));
  if (code == nullptr || code->generated) return fmt::format("{:#x}", address);
  return fmt::format("{}+{:#x}", base_name(static_cast<const Image*>(code->handle)->file->name()),
                     address - code->bias);
}

}  // namespace locus::oracle
