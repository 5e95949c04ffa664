// Layouts are those of NT_PRSTATUS, and numbers those of the kernel's system call tables.
#include "capture/ptrace/stopped_thread.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/clock.h"
#include "process/proc_fs.h"

namespace locus::capture {

struct RegisterSet {
  arch::ArchId arch;
  arch::RegisterLayout layout;
  // Calls that the kernel resumes where they were, with what is left of their timeout.
  std::span<const uint16_t> resumed_calls;

  // The rest is for x86. ARM has settled the call's fate, and forgotten the call, before the stop.
  bool can_restart = false;
  uint8_t call_slot = 0;
  uint8_t result_slot = 0;
  uint16_t close_call = 0;
  std::array<uint16_t, 2> epoll_waits{};
  std::array<uint8_t, 6> argument_slots{};
  uint8_t pc_slot = 0;
  std::array<uint8_t, 2> call_instruction{};
};

namespace {

constexpr uint8_t kPc = arch::kPcSlot;
constexpr uint8_t kNo = arch::kUnusedSlot;

constexpr uint8_t kX86_64Status[] = {15, 14,  13,  12,  6,   3, 11,  10,  9,   8,   0,   2,   1,  4,
                                     5,  kNo, kPc, kNo, kNo, 7, kNo, kNo, kNo, kNo, kNo, kNo, kNo};
constexpr uint8_t kX86_32Status[] = {3, 1, 2, 6, 7, 5, 0, kNo, kNo, kNo, kNo, kNo, kPc, kNo, kNo, 4, kNo};
constexpr uint8_t kArm64Status[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,  16,
                                    17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, kPc, kNo};
constexpr uint8_t kArmv7Status[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, kPc, kNo, kNo};

// In this order, where they exist: restart_syscall, futex, nanosleep, clock_nanosleep, ppoll, pselect6,
// wait4, waitid, rt_sigsuspend, flock, fcntl, read, readv; poll, select, pause; accept, accept4; waitpid;
// and the forms with 64-bit times. On ARM, calls on sockets are left out: with a timeout they give EINTR.
constexpr uint16_t kX86_64Resumed[] = {219, 202, 35, 230, 271, 270, 61, 247, 130,
                                       73,  72,  0,  19,  7,   23,  34, 43,  288};
constexpr uint16_t kX86_32Resumed[] = {0, 240, 162, 267, 309, 308, 114, 284, 179, 143, 221,
                                       3, 145, 168, 142, 29,  364, 7,   422, 407, 414, 413};
constexpr uint16_t kArm64Resumed[] = {128, 98, 101, 115, 73, 72, 260, 95, 133, 32, 25};
constexpr uint16_t kArmv7Resumed[] = {0,   240, 162, 265, 336, 335, 114, 280, 179,
                                      143, 221, 168, 142, 29,  422, 407, 414, 413};

// In the order of ArchId. Their sizes differ, which tells a 32-bit thread from a 64-bit one.
constexpr RegisterSet kRegisterSets[] = {
    {arch::ArchId::x86_64,
     kX86_64Status,
     kX86_64Resumed,
     true,
     15,
     10,
     3,
     {232, 281},
     {14, 13, 12, 7, 9, 8},
     16,
     {0x0f, 0x05}},
    {arch::ArchId::x86_32,
     kX86_32Status,
     kX86_32Resumed,
     true,
     11,
     6,
     6,
     {256, 319},
     {0, 1, 2, 3, 4, 5},
     12,
     {0xcd, 0x80}},
    {arch::ArchId::arm64, kArm64Status, kArm64Resumed},
    {arch::ArchId::armv7, kArmv7Status, kArmv7Resumed},
};

size_t size_of(const RegisterSet& set) { return set.layout.size() * arch::descriptor(set.arch).word_size; }

bool transfer_registers(int request, int32_t tid, iovec& buffer) {
  return syscall(SYS_ptrace, long{request}, long{tid}, long{NT_PRSTATUS}, &buffer) == 0;
}

}  // namespace

bool trace_request(int request, int32_t tid, uintptr_t data) {
  return syscall(SYS_ptrace, long{request}, long{tid}, 0L, data) == 0;
}

std::optional<StoppedThread> StoppedThread::read(int32_t tid) {
  StoppedThread thread;
  thread.tid_ = tid;
  iovec buffer{thread.bytes_.data(), thread.bytes_.size()};
  if (!transfer_registers(PTRACE_GETREGSET, tid, buffer)) return std::nullopt;
  for (const RegisterSet& set : kRegisterSets) {
    if (size_of(set) == buffer.iov_len) thread.set_ = &set;
  }
  return thread.set_ == nullptr ? std::nullopt : std::optional(thread);
}

const arch::Arch& StoppedThread::arch() const { return arch::descriptor(set_->arch); }

uint64_t StoppedThread::word(size_t slot) const {
  const unsigned size = arch().word_size;
  return ByteReader(Bytes(bytes_).subspan(slot * size)).word(size);
}

int64_t StoppedThread::signed_word(size_t slot) const {
  return arch().word_size == 4 ? static_cast<int32_t>(word(slot)) : static_cast<int64_t>(word(slot));
}

arch::Registers StoppedThread::registers() const {
  arch::Registers registers{};
  for (size_t slot = 0; slot < set_->layout.size(); ++slot) {
    const uint8_t number = set_->layout[slot];
    if (number == kPc) registers.pc = word(slot);
    if (number < arch::Registers::kCount) registers.set(number, word(slot));
  }
  return registers;
}

bool StoppedThread::may_be_in_call() const { return !set_->can_restart || signed_word(set_->call_slot) >= 0; }

std::optional<uint64_t> StoppedThread::call_number() const {
  return set_->can_restart && may_be_in_call() ? std::optional(word(set_->call_slot)) : std::nullopt;
}

bool StoppedThread::follows_native_call() const {
  std::array<uint8_t, 2> code{};
  return process::read_memory(tid_, RuntimeAddress(word(set_->pc_slot) - code.size()), code.data(),
                              code.size()) &&
         code == set_->call_instruction;
}

int64_t StoppedThread::result() const { return signed_word(set_->result_slot); }
uint64_t StoppedThread::argument(size_t index) const { return word(set_->argument_slots[index]); }

void StoppedThread::set_word(size_t slot, uint64_t value) {
  std::memcpy(&bytes_[slot * arch().word_size], &value, arch().word_size);
}

void StoppedThread::set_result(int64_t result) { set_word(set_->result_slot, static_cast<uint64_t>(result)); }
void StoppedThread::set_argument(size_t index, uint64_t value) {
  set_word(set_->argument_slots[index], value);
}

void StoppedThread::go_back_to_call(uint64_t number) {
  set_word(set_->result_slot, number);
  set_word(set_->call_slot, UINT64_MAX);  // or the kernel might go back a second time
  set_word(set_->pc_slot, word(set_->pc_slot) - set_->call_instruction.size());
}

void StoppedThread::write() {
  iovec buffer{bytes_.data(), size_of(*set_)};
  transfer_registers(PTRACE_SETREGSET, tid_, buffer);
}

void StoppedThread::restart_interrupted_call() {
  // The descriptor is gone even though close() failed.
  if (!call_number() || result() != -EINTR || call_number() == set_->close_call) return;
  // The kernel turns this back into EINTR if it runs a handler, and otherwise makes the call again.
  constexpr int64_t kRestartUnlessHandled = -514;  // ERESTARTNOHAND
  set_result(kRestartUnlessHandled);
  write();
}

bool survives_a_stop(const arch::Arch& arch, const BlockedCall& call, uint64_t blocked_ns) {
  const RegisterSet& set = kRegisterSets[static_cast<size_t>(arch.id)];
  const auto is_among = [&](std::span<const uint16_t> calls) {
    return std::find(calls.begin(), calls.end(), call.number) != calls.end();
  };
  if (is_among(set.resumed_calls)) return true;
  if (!set.can_restart || !is_among(set.epoll_waits)) return false;
  // Its timeout starts again, which may add a fiftieth to it.
  const auto timeout_ms = static_cast<int32_t>(call.arguments[3]);
  return timeout_ms < 0 || blocked_ns <= static_cast<uint64_t>(timeout_ms) * (kMillisecond / 50);
}

}  // namespace locus::capture
