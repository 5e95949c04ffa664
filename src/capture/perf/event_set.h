// The open perf events of one recording. Each writes to its CPU's ring.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "capture/perf/event_attributes.h"
#include "capture/perf/kernel_walker.h"
#include "capture/perf/ring_set.h"
#include "capture/perf/wait_source.h"
#include "capture/perf_records/record_decoder.h"

namespace locus::capture {

class EventSet {
 public:
  EventSet(Sampling sampling, const KernelFeatures& kernel, std::vector<int> cpus, RingSet& rings,
           const WaitSource& waits);

  // Has `walker` run for every sample of the events that are added from now on.
  Result<void> use_walker(KernelWalker& walker);
  // Has the walker drop the samples of all but this process and its future descendants.
  Result<void> filter_for(int32_t pid);
  // The same for the tasks whose waits it times. False if it times none.
  bool filter_for_waiters();

  enum Kind : uint8_t {
    kSideBand = 1,
    // Sampled events that are better opened on whole CPUs, since in each new task their period would start
    // afresh.
    kPeriodic = 2,
    kOtherSamplers = 4,
    kSamplers = kPeriodic | kOtherSamplers,
    kWalkerOutput = 8,
    kSwitchRecords = 16,
    kWakersAnywhere = 32,
    kWatchedCalls = 64,
  };
  // Opens the events of these kinds on each CPU, or on failure none. Error::code is the errno. They sample at
  // once if start_sampling() has been called.
  Result<void> add(unsigned kinds, Scope scope);
  // For the events of kWatchedCalls that are added from now on.
  void set_watched_functions(std::span<const RuntimeAddress> functions);
  // For a CPU that has come online: closes what the kernel has turned off, and calls `cover`, whose calls of
  // add() go to that CPU alone. `is_new` says that it has had no events yet, not even those that follow
  // tasks.
  Result<void> renew_cpu(int cpu, const std::function<Result<void>(bool is_new)>& cover);
  bool has_whole_cpu_events() const;

  const std::vector<int>& cpus() const { return cpus_; }
  // From now on each sample sends `signal` to the thread of ours that `tids` has for its CPU; if there is
  // one.
  void signal_samples(std::vector<int32_t> tids, int signal, bool for_waits);

  void start_sampling();
  void stop_sampling();
  void close_all() { open_.clear(); }

  // What a record of this event looks like. Null for an ID that is not ours.
  const RecordLayout* layout_of(uint64_t event_id) const;
  // The same for other threads.
  std::optional<RecordLayout> copy_layout_of(uint64_t event_id) const;
  bool is_from_walker(const RecordLayout& layout) const { return kind_of(layout.event) == kWalkerOutput; }
  bool is_of_watched_calls(const RecordLayout& layout) const { return layout.event > copying_layout(); }
  bool is_of_wakers(const RecordLayout& layout) const {
    return layout.event > sampling_.off_cpu_event() && layout.event < side_band_layout();
  }
  // The first event that measures CPU time, if there is one.
  std::optional<uint32_t> clock_event() const { return clock_event_; }
  bool clock_is_user_only() const { return clock_event_ && attributes_[*clock_event_].exclude_kernel != 0; }

  struct Totals {
    uint64_t clock_ns = 0;  // the count of clock_event(), unless it is filtered and so counts strangers too
    // Zero on kernels before 6.0, which tell of losses only in the ring.
    uint64_t lost_samples = 0;
    uint64_t lost_clock_samples = 0;
    uint64_t lost_side_band = 0;
  };
  Totals read_totals() const;

 private:
  struct OpenEvent {
    UniqueFd fd;
    uint32_t layout = 0;  // the index of a sampled event, or one of those after them
    size_t cpu_index = 0;
    bool follows_task = false;
  };

  uint32_t side_band_layout() const { return side_band_layout_; }
  uint32_t walker_layout() const { return side_band_layout() + 1; }
  uint32_t short_copy_layout() const { return walker_layout() + 2; }
  uint32_t copying_layout() const { return walker_layout() + 3; }
  bool runs_on_cpu(uint32_t layout, int cpu) const;
  Kind kind_of(uint32_t layout) const;
  Result<OpenEvent> open_one(uint32_t layout, Scope scope, size_t cpu_index, int leader);
  void add_to_totals(const OpenEvent& event, Totals& totals) const;
  void connect_signal(const OpenEvent& event) const;
  void control_samplers(unsigned long request);

  Sampling sampling_;
  std::vector<int> cpus_;
  RingSet& rings_;
  std::vector<host::CoreType> core_types_;
  std::vector<perf_event_attr> attributes_;
  std::vector<RecordLayout> layouts_;
  uint32_t side_band_layout_ = 0;
  std::optional<uint32_t> clock_event_;
  std::vector<OpenEvent> open_;
  absl::flat_hash_map<uint64_t, uint32_t> layout_by_id_;
  mutable std::mutex layouts_mutex_;  // for changes of that, and other threads
  std::vector<int32_t> signalled_;
  int signal_ = 0;
  bool signals_waits_ = false;
  Totals of_closed_events_;
  KernelWalker* walker_ = nullptr;
  bool is_filtered_ = false;
  std::optional<size_t> only_cpu_;  // an index, during renew_cpu()
  bool sampling_now_ = false;
};

}  // namespace locus::capture
