// From the pipeline to an engine: the processes whose samples need a chain of frames from their runtime.
#pragma once

#include <cstdint>

#include "events/events.h"

namespace locus::capture {

class ChainSink {
 public:
  virtual ~ChainSink() = default;
  // Each holds until the other is called for that PID.
  virtual void follow(int32_t pid, const events::ChainWalker& walker) = 0;
  virtual void forget(int32_t pid) = 0;
};

}  // namespace locus::capture
