// The registers of a thread in a ptrace stop, and the system call that the stop may have cut short.
#pragma once

#include <array>
#include <optional>

#include "arch/arch.h"
#include "capture/ptrace/task_files.h"

namespace locus::capture {

// ptrace(2) for the requests that take a number, or nothing. Returns whether it succeeded.
bool trace_request(int request, int32_t tid, uintptr_t data = 0);

struct RegisterSet;

class StoppedThread {
 public:
  // Empty if the thread has been killed meanwhile.
  static std::optional<StoppedThread> read(int32_t tid);

  int32_t tid() const { return tid_; }
  const arch::Arch& arch() const;
  arch::Registers registers() const;
  // False only if it is known to have been stopped in its own code.
  bool may_be_in_call() const;
  // Makes a call that has just failed with EINTR start again, unless a signal handler runs first.
  void restart_interrupted_call();

  // Empty outside a call, and on ARM. The rest may be used only if this has a value.
  std::optional<uint64_t> call_number() const;
  // False if a 64-bit thread has made a 32-bit call, whose numbers differ.
  bool follows_native_call() const;
  int64_t result() const;
  uint64_t argument(size_t index) const;
  // These change this copy, until write().
  void set_result(int64_t result);
  void set_argument(size_t index, uint64_t value);
  void go_back_to_call(uint64_t number);
  void write();

 private:
  uint64_t word(size_t slot) const;
  int64_t signed_word(size_t slot) const;
  void set_word(size_t slot, uint64_t value);

  int32_t tid_ = 0;
  const RegisterSet* set_ = nullptr;
  std::array<uint8_t, 512> bytes_{};
};

// Whether a thread that has been blocked in `call` for at most `blocked_ns` can be stopped and let go
// again with no effect on that call.
bool survives_a_stop(const arch::Arch& arch, const BlockedCall& call, uint64_t blocked_ns);

}  // namespace locus::capture
