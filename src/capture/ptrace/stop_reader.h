// Learns of the tracees' stops. To wait for any of them the kernel goes through all, which with thousands of
// threads costs more than a sample. Then it asks for those that are likely to have stopped: the one that
// SIGCHLD names, and those that are expected to. Signals merge, though, so it still goes through all now and
// then.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "capture/ptrace/sampler.h"

namespace locus::capture {

class StopReader {
 public:
  struct Stop {
    int32_t tid = 0;
    int status = 0;
  };

  // Returns false if the time ran out with no news. SIGCHLD must be blocked in every thread.
  bool wait(Sampler::Pause pause);
  // A stop or an end that has come.
  std::optional<Stop> next(const std::map<int32_t, Tracee>& tracees);
  // The next call leaves none for later to save time.
  void be_thorough() { next_sweep_ = 0; }
  // PID 1 inherits processes whose end the tracer has seen already. They become the main thread's children,
  // but their signal comes here.
  void reap_orphans() { reaps_orphans_ = true; }
  void expect(int32_t tid);
  // As of the last time that it went through all.
  bool has_tracees() const { return has_tracees_; }

 private:
  bool take_signal(uint64_t deadline);

  std::deque<int32_t> expected_;   // the newest is last
  size_t untried_ = 0;             // of those, since the last signal
  std::vector<int32_t> in_burst_;  // still to be asked for
  unsigned fruitful_sweeps_ = 0;
  bool reaps_orphans_ = false;
  bool owes_sweep_ = false;
  uint64_t next_sweep_ = 0;
  bool has_tracees_ = true;
};

}  // namespace locus::capture
