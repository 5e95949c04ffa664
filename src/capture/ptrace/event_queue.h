// Carries events from the tracer's thread to the recorder's, so that a stopped program never waits
// for unwinding or for the disk.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/result.h"
#include "capture/chain_reader.h"

namespace locus::capture {

// A sample that owns what it refers to.
struct OwnedSample {
  events::Sample sample;
  arch::Registers registers;
  std::unique_ptr<uint8_t[]> stack;
  size_t stack_size = 0;
  std::vector<uint64_t> chain;
  std::optional<OwnedChain> runtime_chain;
};

class EventQueue {
 public:
  // These are for the tracer's thread. A sample that does not fit is counted as lost.
  void push(OwnedSample sample);
  void push(std::function<void(events::Sink&)> event);
  void push_map(const events::Map& map);
  void push_rename(const events::Origin& origin, std::string comm);
  void push_warning(std::string message);
  void wake_reader();

  // Reads the chain of a thread that stands still, if its process is followed.
  void add_runtime_chain(OwnedSample& copy, const arch::Arch& arch);

  // And these for the recorder's.
  void wait(uint64_t timeout_ns);
  void drain(events::Sink& sink, const Warn& warn);

  ChainSink& followed() { return followed_; }

 private:
  FollowedProcesses followed_;
  ChainReader chains_;
  std::mutex mutex_;
  std::condition_variable urgent_;
  bool is_urgent_ = false;
  std::vector<std::function<void(events::Sink&)>> events_;
  std::vector<std::string> warnings_;
  size_t sample_bytes_ = 0;
  uint64_t lost_ = 0;
};

}  // namespace locus::capture
