// What the engines' threads ask of the kernel's scheduler.
#pragma once

#include <cstdint>

namespace locus::capture {

// Long enough for the thread that our arrival displaced to be running again.
inline constexpr uint64_t kShortestSleep = 30'000;

// For the calling thread. A sample is fair only if its timer takes the CPU from the target at once.
void ask_for_prompt_wakeups();

// The same for a thread that never runs for long: a real-time priority, if it is allowed one.
void ask_to_preempt();

// A `tid` of 0 is the calling thread. Fails if our cpuset lacks that CPU.
bool pin_thread(int32_t tid, int cpu);

}  // namespace locus::capture
