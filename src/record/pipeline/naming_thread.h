// Names locations on a thread of its own, so that reading symbols never holds up the rings.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/interpreter.h"
#include "symbolize/namer.h"

namespace locus::record {

class NamingThread {
 public:
  struct Request {
    std::shared_ptr<symbolize::Namer> namer;
    profile::LocationId location = 0;
    profile::ImageId image = 0;
    FileOffset offset;
    bool is_return_address = false;
    // If set, it is run in place of naming: other work that needs the namers.
    std::function<void(const Warn&)> task;
    uint32_t part = 0;
    std::shared_ptr<const runtime::Interpreter> interpreter;  // that the image holds
  };
  struct Answer {
    profile::LocationId location = 0;
    profile::ImageId image = 0;
    profile::Names names;
    uint32_t part = 0;
    bool is_dispatch = false;
  };
  struct Results {
    std::deque<Answer> answers;
    std::vector<std::string> warnings;
    // The parts before this one have all their answers.
    uint32_t first_waiting_part = UINT32_MAX;
  };

  // Waking for each location would cost more than naming it, so requests gather for a while.
  explicit NamingThread(std::chrono::milliseconds gather_time)
      : gather_time_(gather_time), thread_([this] { run(); }) {}
  ~NamingThread() { finish(); }

  // These are for the pipeline's thread.
  void request(Request request);
  Results take_results();
  // Drops the requests of a part that can wait no longer.
  void abandon(uint32_t part);
  // Returns once every request has its answer.
  void finish();

 private:
  void run();

  std::chrono::milliseconds gather_time_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Request> requests_;
  uint32_t part_in_hand_ = UINT32_MAX;
  Results results_;
  bool finishing_ = false;
  std::thread thread_;
};

}  // namespace locus::record
