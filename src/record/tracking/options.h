// What tracking needs to know about a recording.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/root_dir.h"
#include "capture/chain_sink.h"
#include "capture/engine.h"

namespace locus::record {

struct TrackingOptions {
  // The events are of processes that run here and now, so /proc may be read.
  bool live = true;
  // Where an import's perf maps and jitdumps are looked for; null for nowhere.
  std::shared_ptr<const RootDir> recorded_root;
  // The command that the recorder starts, if any: it may be gone before /proc can be read.
  int32_t launched_pid = 0;
  std::vector<std::string> launched_command;
  // Leave a process's files alone until it is sampled. The engine sends each sample at once.
  bool is_sparse = false;
  // Null if samples have no stack to merge script frames into.
  capture::ChainSink* chains = nullptr;
  // Set if the allocations of runtimes are wanted.
  capture::Engine* watcher_of_calls = nullptr;
};

}  // namespace locus::record
