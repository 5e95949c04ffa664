// What the names of functions say about a wait. docs/waiting.md has the method.
#pragma once

#include "profile/model.h"

namespace locus::query {

struct WaitRule {
  enum Flag : uint8_t {
    kFinal = 1,       // no caller changes the reason
    kParks = 2,       // its futex is the thread's own, and not the lock's
    kSystemCall = 4,  // it counts only where there is no kernel stack
    kInnermost = 8,   // it calls back, so it counts only as the script's innermost frame
    kIsGil = 16,
  };
  profile::WaitReason reason = profile::WaitReason::other;
  unsigned flags = 0;

  bool has(Flag flag) const { return (flags & flag) != 0; }
};

enum class KernelRole : uint8_t {
  none,
  scheduler,
  // These are on a waiter's stack.
  preemption,
  futex,
  // And these on a waker's.
  wake_up,
  timer,
  interrupt,
  soft_interrupt,
  sending,   // a packet that the soft interrupt then delivers at once
  own_work,  // of the thread, on its way out of an interrupt
  kernel_thread,
};

KernelRole kernel_role_of(std::string_view function);
std::optional<profile::WaitReason> kernel_reason_of(std::string_view function);
std::optional<WaitRule> user_rule_of(std::string_view function);
// CPython's builds are often stripped, so its waits are told by what its own code calls.
std::optional<WaitRule> rule_of_call_from_python(std::string_view callee);
bool is_python_image(std::string_view path);
// In these files a Python lock only serves to wait for a condition.
bool builds_conditions(std::string_view script_file);

// The code of a system or language library, which waits on the program's behalf.
bool is_library_image(std::string_view path);
bool is_library_function(std::string_view function, bool is_java);
bool is_library_script(std::string_view file);

}  // namespace locus::query
