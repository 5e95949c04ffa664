// A BPF program that is run for each sample, and may send the stack in its place.
#pragma once

#include <optional>
#include <vector>

#include "capture/chain_sink.h"
#include "capture/rule_sink.h"

namespace locus::capture {

class KernelWalker : public ChainSink {
 public:
  struct Stack {
    uint64_t event_id = 0;  // of the event that was sampled
    uint64_t period = 0;
    std::span<const uint64_t> frames;
    std::span<const uint64_t> sps;
  };
  // It comes ahead of its sample, which has this SP.
  struct SentChain {
    uint64_t sp = 0;
    ChainHead head{};
    std::vector<ChainFrame> frames;
  };

  virtual int program() const = 0;
  // Gives the program the bpf-output event that it writes to on one CPU.
  virtual Result<void> set_output(int cpu, int event) = 0;
  // From now on the program drops the samples of all but this process and its future descendants.
  virtual Result<void> keep_only_family_of(int32_t pid) = 0;
  // From the raw data of such an event's sample. Valid until the next call.
  virtual std::optional<Stack> read_stack(Bytes sent) = 0;
  // False if the data is not a chain.
  virtual bool read_chain(Bytes sent, SentChain& chain) = 0;

  virtual RuleSink& rules() = 0;
  // What was offered of these addresses is no longer there.
  virtual void on_replaced(int32_t pid, RuntimeAddress start, RuntimeAddress end) = 0;
};

}  // namespace locus::capture
