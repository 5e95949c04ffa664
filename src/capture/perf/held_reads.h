// Reads chains for the perf engine, without privilege and without stopping anything.
//
// Each CPU has a reader, pinned there, which the kernel wakes for every sample. It so takes the CPU from the
// sampled thread, typically 15 µs after the sample, walks the chain, and sleeps. Nothing guarantees that, so
// a chain counts only if two checks pass: switch records show that the thread left its CPU at once and ran
// nowhere until the read ended; and the top of its stack is still what the sample has.
#pragma once

#include <deque>
#include <thread>

#include "capture/chain_reader.h"
#include "capture/perf/event_set.h"

namespace locus::capture {

class HeldReads {
 public:
  HeldReads(const FollowedProcesses& followed, RingSet& rings, EventSet& events, const arch::Arch& kernel);
  ~HeldReads();

  // Has every sample wake its reader, or no longer. Readers are started as they are needed.
  Result<void> set_awake(bool is_awake, bool for_waits);
  bool is_awake() const { return is_awake_; }

  // Before the rings are drained: takes what the readers have, and then the switch records that judge it.
  void collect();
  // True if this is a sample that its reader will soon have dealt with.
  bool is_awaited(const RingSet::Record& record) const;
  // Valid until the next call.
  events::ChainView take(const events::Sample& sample, size_t cpu_index);

  struct Read {
    events::Origin sample;
    uint64_t ended = 0;
    OwnedChain chain;
    std::vector<uint8_t> stack_top;
  };

 private:
  class Reader;
  struct Switch {
    uint64_t time = 0;
    bool is_out = false;
  };
  struct Cpu {
    std::unique_ptr<Reader> reader;
    std::deque<Read> reads;
    uint64_t read_until = 0;  // the time of the last sample that its reader had dealt with
    RingView switches;
  };

  bool left_at_once(uint64_t delay);
  bool stood_still(const Read& read, bool begins_wait);

  const FollowedProcesses& followed_;
  RingSet& rings_;
  EventSet& events_;
  const arch::Arch& kernel_;
  std::deque<Cpu> cpus_;
  bool is_awake_ = false;
  absl::flat_hash_map<int32_t, std::vector<Switch>> switches_;  // by TID
  uint64_t collected_at_ = 0;
  Read taken_;
  // From a sample until its thread left the CPU.
  uint64_t shortest_delay_ = UINT64_MAX;
  uint64_t delays_seen_ = 0;
};

}  // namespace locus::capture
