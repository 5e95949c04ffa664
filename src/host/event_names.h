// From the name of an event, as -e takes it, to the kernel's numbers for it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/result.h"

struct perf_event_attr;

namespace locus::host {

class ProbeDefinition;

struct EventSpec {
  std::string name;  // as it was given
  uint32_t type = 0;
  uint64_t config = 0;
  // From :u and :k. With neither, the event covers all that is allowed.
  bool user = false;
  bool kernel = false;
  uint8_t precision = 0;  // from :p, :pp and :ppp
  uint64_t config1 = 0;
  uint64_t config2 = 0;
  // The CPUs that its PMU serves; empty for all.
  std::vector<int> cpus;
  // Its PMU is outside the cores, and cannot tell one task from another.
  bool uncore = false;
  // A count times `scale` is in `unit`.
  double scale = 1;
  std::string unit;
  // The events of one group, as in {cycles,instructions}, get their counters together. 0 for none.
  uint32_t group = 0;
  uint32_t breakpoint_type = 0;  // HW_BREAKPOINT_*
  // If set, it holds whatever the recording's rate.
  uint64_t period = 0;
  // For a tracepoint, as the kernel takes it.
  std::string filter;
  // How a sample comes to weigh bytes.
  enum class Bytes : uint8_t { none, pages, second_argument };
  Bytes bytes = Bytes::none;
  // It is set in every process that maps its file, unless it is opened on tasks.
  bool changes_files = false;
  std::shared_ptr<const ProbeDefinition> definition;

  // Its periods are nanoseconds of CPU time.
  bool is_clock() const;
  bool is_generic_hardware() const;
  // Each kind of core has its own PMU for it.
  bool is_for_any_core() const;
  // It never happens while user code runs.
  bool is_only_in_kernel() const;
};

// Where the kernel describes its events.
struct EventSources {
  std::string devices = "/sys/bus/event_source/devices";
  std::vector<std::string> tracing = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};
  // If it is in neither place, tracefs is opened with no mount point.
  bool may_open_tracefs = true;
};

// Each argument may list several, as in "cycles:u,page-faults" or "{cycles,instructions}:u".
Result<std::vector<EventSpec>> parse_events(const std::vector<std::string>& arguments,
                                            const EventSources& sources = {});

// Sets the fields that say what is counted, and in which code.
void select_event(const EventSpec& event, bool kernel_allowed, perf_event_attr& attr);

// One kind of core of a hybrid CPU.
struct CoreType {
  uint32_t pmu_type = 0;
  std::vector<int> cpus;
};

// Empty unless the machine has several.
std::vector<CoreType> hybrid_core_types(const std::string& devices = "/sys/bus/event_source/devices");
// Null if the CPU is of none of them.
const CoreType* core_type_of(int cpu, const std::vector<CoreType>& core_types);
// Turns an event that is for any core into that of one kind. A raw event takes the PMU's type, and a generic
// one has that in the top half of its config.
void select_core_type(const CoreType& core_type, perf_event_attr& attr);

}  // namespace locus::host
