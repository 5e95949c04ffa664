// The rings of all CPUs, read as one stream in time order.
#pragma once

#include <poll.h>

#include <functional>
#include <vector>

#include "capture/engine.h"
#include "capture/perf/ring.h"
#include "capture/perf/ring_plan.h"

namespace locus::capture {

class RingSet {
 public:
  // Takes the largest rings that the limits on locked memory allow.
  // `usual_copy` is how many bytes of stack a sample is expected to bring, at most.
  static Result<RingSet> create(const std::vector<int>& cpus, const Sampling& sampling, uint32_t usual_copy);

  const RingPlan& plan() const { return plan_; }
  // By index into `cpus`.
  int sample_ring(size_t cpu_index) const { return rings_[cpu_index * 2].fd(); }
  int side_band_ring(size_t cpu_index) const { return rings_[cpu_index * 2 + 1].fd(); }

  // Its index follows those so far.
  Result<void> add_cpu(int cpu);

  RingView view_of_samples(size_t cpu_index) const { return rings_[cpu_index * 2].view(); }

  // Without `for_samples`, only mapping and process events end the wait.
  bool wait(int wake_fd, uint64_t timeout_ns, bool for_samples);

  struct Record {
    Bytes bytes;
    size_t cpu_index = 0;
    uint64_t time = 0;
    uint64_t event_id = 0;
    // The task that was running.
    int32_t pid = 0;
    int32_t tid = 0;
  };
  // Of a sample, the start is enough.
  static Record describe(Bytes bytes, size_t cpu_index);
  // Delivers the records up to the present moment, or up to one for which `deliver` returns false. The kernel
  // tells of a loss only along with that ring's next record, which may never come; so `on_overflow` follows
  // the last record of a full ring of mapping and process events.
  void drain(const std::function<bool(const Record&)>& deliver, const std::function<void()>& on_overflow);
  bool may_hide_lost_samples() const;

 private:
  RingSet() = default;

  RingPlan plan_;
  bool is_sparse_ = false;
  std::vector<Ring> rings_;
  std::vector<pollfd> polled_ = {{-1, POLLIN, 0}};  // the caller's, then the rings
  std::vector<std::pair<Record, Ring*>> fronts_;    // a heap, oldest on top
};

}  // namespace locus::capture
