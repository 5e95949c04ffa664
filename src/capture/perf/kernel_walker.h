// A BPF program that is run for each sample, and may send the stack in its place.
#pragma once

#include <optional>
#include <vector>

#include "capture/chain_sink.h"
#include "capture/rule_sink.h"
#include "events/events.h"

namespace locus::capture {

class KernelWalker : public ChainSink {
 public:
  // What the kernel adds to a record of the program. A copy takes its whole size in the ring, however little
  // of it there is to fill, so short stacks get short ones.
  enum class Output : uint8_t { plain, short_copy, copy };
  static constexpr uint32_t kShortCopy = 16 << 10;

  // The event that was sampled.
  struct Overflow {
    uint64_t event_id = 0;
    uint64_t period = 0;
  };
  // It comes ahead of its sample, which has this SP.
  struct SentChain {
    uint64_t sp = 0;
    ChainHead head{};
    std::vector<ChainFrame> frames;
  };

  // A thread that is not running.
  struct Sleeper {
    int32_t pid = 0;
    int32_t tid = 0;
    uint64_t since = 0;
    uint64_t switches = 0;
    const arch::Arch* arch = nullptr;  // null if the thread has run again, or has no user code
    arch::Registers registers{};
    std::vector<uint64_t> kernel_chain;
  };

  virtual int program() const = 0;
  // For the event of context switches under --wall; -1 if no such event is needed.
  virtual int switch_program() const = 0;
  // Gives the program a bpf-output event that it writes to on one CPU.
  virtual Result<void> set_output(int cpu, int event, Output output) = 0;
  virtual void set_timing_waits(bool is_on) = 0;
  // The threads of a process of the target. Those that were asleep already count as waiting since `time`.
  virtual std::vector<Sleeper> first_sleepers(int32_t pid, uint64_t time) = 0;
  // Under --wall: all threads of the target that are in a wait that began in this range.
  virtual std::vector<Sleeper> sleepers(uint64_t from, uint64_t to) = 0;
  // From now on the program drops the samples of all but this process and its future descendants.
  virtual Result<void> keep_only_family_of(int32_t pid) = 0;
  // Or of all but the tasks whose waits it times.
  virtual void keep_only_waiters() = 0;
  // Gives a sample of such an event the stack that its raw data has. That is valid until the next call.
  virtual std::optional<Overflow> read_stack(Bytes sent, events::Sample& sample) = 0;
  // True if the data is only a part of the stack that a later sample will get.
  virtual bool take_part_of_stack(Bytes sent, const events::Sample& sample) = 0;
  // As read_stack(). Also adds what it says of a wait or a wake-up to the sample; false if it is of neither.
  virtual bool read_wait(Bytes sent, events::Sample& sample) = 0;
  // False if the data is not a chain.
  virtual bool read_chain(Bytes sent, SentChain& chain) = 0;

  virtual RuleSink& rules() = 0;
  // What was offered of these addresses is no longer there.
  virtual void on_replaced(int32_t pid, RuntimeAddress start, RuntimeAddress end) = 0;
};

}  // namespace locus::capture
