// Gives each sample of a followed process its chain: the one that the BPF program sent ahead of it, or that a
// held read got.
#pragma once

#include "capture/perf/coverage.h"
#include "capture/perf/held_reads.h"

namespace locus::capture {

class SampleChains final : public ChainSink {
 public:
  // `walker` is null on the perf engine.
  SampleChains(const Sampling& sampling, const Target& target, KernelWalker* walker, RingSet& rings,
               EventSet& events, Coverage& coverage, const arch::Arch* kernel, Warn warn);

  void follow(int32_t pid, const events::ChainWalker& walker) override;
  void forget(int32_t pid) override;
  const FollowedProcesses& followed() const { return followed_; }

  void begin_drain();
  bool wakes_readers() const { return held_ && held_->is_awake(); }
  bool is_awaited(const RingSet::Record& record) const { return held_ && held_->is_awaited(record); }
  // False if what the BPF program has sent is not a chain.
  bool take_sent(Bytes sent, const RingSet::Record& record);
  // Valid until the next call.
  std::optional<events::ChainView> chain_of(const events::Sample& sample, size_t cpu_index);

 private:
  struct Sent {
    int32_t tid = 0;
    KernelWalker::SentChain chain;
  };

  void wake_readers(bool are_needed);

  const Sampling& sampling_;
  bool is_family_;
  KernelWalker* walker_;
  Coverage& coverage_;
  Warn warn_;
  FollowedProcesses followed_;
  std::optional<HeldReads> held_;
  uint64_t last_needed_ = 0;
  absl::flat_hash_map<size_t, Sent> sent_;  // by CPU
};

}  // namespace locus::capture
