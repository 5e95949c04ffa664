// Threads that are blocked already when sampling starts. The kernel has no event for them until they
// wake, which may be never.
#pragma once

#include "capture/chain_reader.h"
#include "capture/engine.h"

namespace locus::capture {

// What is read from outside of a thread that stands still.
class BlockedStack {
 public:
  void read(const events::Origin& thread, const arch::Arch& arch, const arch::Registers& registers,
            const Sampling& sampling, const FollowedProcesses& followed);
  // The sample then refers to this.
  void add_to(events::Sample& sample) const;

 private:
  const arch::Arch* arch_ = nullptr;
  arch::Registers registers_{};
  std::vector<uint8_t> stack_;
  std::optional<OwnedChain> chain_;
};

// Sends the beginning of a wait, at `time`, for each thread of the process that is not running.
void announce_blocked_threads(int32_t pid, uint64_t time, const Sampling& sampling,
                              const FollowedProcesses& followed, events::Sink& sink);

}  // namespace locus::capture
