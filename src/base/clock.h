// The time base of live events: CLOCK_MONOTONIC, in nanoseconds, as the kernel has it outside any time
// namespace.
#pragma once

#include <cstdint>
#include <ctime>
#include <string>

namespace locus {

inline constexpr uint64_t kMillisecond = 1'000'000;
inline constexpr uint64_t kSecond = 1'000'000'000;

inline uint64_t to_ns(const timespec& time) {
  return static_cast<uint64_t>(time.tv_sec) * kSecond + static_cast<uint64_t>(time.tv_nsec);
}

inline uint64_t now_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return to_ns(time);
}

// Of the ticks that /proc counts in.
uint64_t ticks_to_ns(uint64_t ticks);

// What its time namespace adds to a process's CLOCK_MONOTONIC. `process` is a PID, or "self".
int64_t monotonic_offset_of(const std::string& process);

inline uint64_t now_ns() {
  static const auto offset = static_cast<uint64_t>(monotonic_offset_of("self"));
  return now_ns(CLOCK_MONOTONIC) - offset;
}

}  // namespace locus
