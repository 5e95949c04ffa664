// Threads that are blocked already when sampling starts. The kernel has no event for them until they
// wake, which may be never.
#pragma once

#include "capture/chain_reader.h"
#include "capture/engine.h"

namespace locus::capture {

// Sends the beginning of a wait, at `time`, for each thread of the process that is not running.
void announce_blocked_threads(int32_t pid, uint64_t time, const Sampling& sampling,
                              const FollowedProcesses& followed, events::Sink& sink);

}  // namespace locus::capture
