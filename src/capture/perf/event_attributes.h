// The perf_event_attr of each event that the engine opens, and perf_event_open itself.
#pragma once

#include <linux/perf_event.h>

#include "capture/engine.h"

namespace locus::capture {

// What this kernel has beyond Linux 4.18, and what it lets us see.
struct KernelFeatures {
  const arch::Arch* arch = nullptr;
  bool kernel_code = false;
  bool lost_counts = false;      // PERF_FORMAT_LOST, 6.0
  bool ksymbols = false;         // PERF_RECORD_KSYMBOL, 5.1
  bool removal_at_exec = false;  // 5.13

  // Fails, with the remedy, if perf events are denied altogether.
  static Result<KernelFeatures> probe();
};

// Where an event counts: in a task and its future children, in a cgroup, or everywhere.
struct Scope {
  int32_t tid = -1;
  int cgroup_fd = -1;

  bool is_task() const { return tid >= 0; }
};

// Error::code is the errno. `leader` is the first event of its group.
Result<UniqueFd> open_event(perf_event_attr attr, Scope scope, int cpu, int leader = -1);
// The same for an event that is for any core, on a CPU of `core_type`, which may be null.
Result<UniqueFd> open_core_event(const perf_event_attr& attr, const host::CoreType* core_type, Scope scope,
                                 int cpu, int leader);

// Samples. Starts disabled.
perf_event_attr sampling_attributes(const host::EventSpec& event, const Sampling& sampling,
                                    const KernelFeatures& kernel);
// A sample whenever a thread stops running, and a record when it runs again. Starts disabled.
perf_event_attr switch_attributes(const Sampling& sampling, const KernelFeatures& kernel);
// A sample with the fields of a tracepoint, at each hit. Starts disabled.
perf_event_attr tracepoint_attributes(uint64_t id, const Sampling& sampling, const KernelFeatures& kernel);
// A sample whenever user code at the address in `bp_addr` runs.
perf_event_attr breakpoint_attributes(const Sampling& sampling, const KernelFeatures& kernel);
// Only the records of a thread stopping and running again.
perf_event_attr switch_record_attributes();
// Carries what a BPF program sends, with the kernel's frames of the sample that it ran for.
perf_event_attr program_output_attributes(const KernelFeatures& kernel);
// The same with a copy of the user stack.
perf_event_attr copying_output_attributes(const Sampling& sampling, const KernelFeatures& kernel);
// Mappings, forks, execs, exits and renames.
perf_event_attr side_band_attributes(const KernelFeatures& kernel);
// Does nothing but tell for how long it has been on.
perf_event_attr sentinel_attributes();
// Does nothing but own a ring, and wake us when `watermark` bytes are in it.
perf_event_attr ring_owner_attributes(uint32_t watermark);

// Says why an event could not be opened, and what to do.
Error explain_open_failure(const Error& error, const host::EventSpec& event, Scope scope);

}  // namespace locus::capture
