// The open perf events of one recording. Each writes to its CPU's ring.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "capture/perf/event_attributes.h"
#include "capture/perf/kernel_walker.h"
#include "capture/perf/ring_set.h"
#include "capture/perf_records/record_decoder.h"

namespace locus::capture {

class EventSet {
 public:
  EventSet(Sampling sampling, const KernelFeatures& kernel, std::vector<int> cpus, const RingSet& rings);

  // Has `walker` run for every sample of the events that are added from now on.
  Result<void> use_walker(KernelWalker& walker);
  // These open one event on each CPU, or on failure none. Error::code is the errno.
  Result<void> add_side_band(Scope scope);
  // They sample at once if start_sampling() has been called.
  Result<void> add_samplers(Scope scope);

  void start_sampling();
  void stop_sampling();
  void close_all() { open_.clear(); }

  // What a record of this event looks like. Null for an ID that is not ours.
  const RecordLayout* layout_of(uint64_t event_id) const;
  bool is_from_walker(const RecordLayout& layout) const { return layout.event == walker_layout(); }
  // The first event that measures CPU time, if there is one.
  std::optional<uint32_t> clock_event() const { return clock_event_; }
  bool clock_is_user_only() const { return clock_event_ && attributes_[*clock_event_].exclude_kernel != 0; }

  struct Totals {
    uint64_t clock_ns = 0;  // the count of clock_event()
    // Zero on kernels before 6.0, which tell of losses only in the ring.
    uint64_t lost_samples = 0;
    uint64_t lost_clock_samples = 0;
    uint64_t lost_side_band = 0;
  };
  Totals read_totals() const;

 private:
  struct OpenEvent {
    UniqueFd fd;
    uint32_t layout = 0;  // the index of a sampled event, or one of the two after them
  };

  uint32_t side_band_layout() const { return sampling_.off_cpu_event() + (sampling_.off_cpu ? 1 : 0); }
  uint32_t walker_layout() const { return side_band_layout() + 1; }
  bool runs_on_cpu(uint32_t layout, int cpu) const;
  Result<void> add(uint32_t first_layout, uint32_t end_layout, Scope scope);
  Result<OpenEvent> open_one(uint32_t layout, Scope scope, size_t cpu_index);
  void control_samplers(unsigned long request);

  Sampling sampling_;
  std::vector<int> cpus_;
  const RingSet& rings_;
  std::vector<host::CoreType> core_types_;
  std::vector<perf_event_attr> attributes_;
  std::vector<RecordLayout> layouts_;
  std::optional<uint32_t> clock_event_;
  std::vector<OpenEvent> open_;
  absl::flat_hash_map<uint64_t, uint32_t> layout_by_id_;
  int program_ = -1;
  bool sampling_now_ = false;
};

}  // namespace locus::capture
