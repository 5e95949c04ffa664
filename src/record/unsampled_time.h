// The target's CPU time that neither a sample nor a counted loss stands for.
//
// An engine's own count of CPU time stops at a task's exit event, before its memory is torn down, and at the
// exec of a set-user-ID program. The kernel's accounts miss neither: they give a child's whole time to the
// parent that waits for it. But they lose the children that nobody here waits for. So the larger of the two
// counts.
#pragma once

#include <map>
#include <span>

#include "capture/engine.h"

namespace locus::record {

class UnsampledTime {
 public:
  // Sampling starts now, with these processes.
  void begin(std::span<const int32_t> pids);
  bool is_due(uint64_t now) const { return now >= next_update_; }
  // `pids` may have started since.
  void update(std::span<const int32_t> pids, capture::Engine& engine);
  // `command_ns` is from the exit status of a command that was sampled from its start, or else 0.
  uint64_t total(const capture::CpuTime& engine, uint64_t command_ns) const;

 private:
  uint64_t read_accounts(std::span<const int32_t> more_pids);

  std::map<int32_t, uint64_t> start_times_;  // by PID; they tell when one is used again
  uint64_t at_start_ = 0;
  uint64_t beyond_count_ = 0;  // the most by which the accounts have exceeded the engine's count
  uint64_t next_update_ = UINT64_MAX;
};

}  // namespace locus::record
