#include "host/event_catalog.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/file.h"
#include "host/event_pfm.h"
#include "host/event_sysfs.h"
#include "host/tracefs.h"

namespace locus::host {
namespace {

struct GenericEvent {
  std::string_view name;
  std::string_view alias;
  uint32_t type;
  uint64_t config;
};

constexpr auto kGenericEvents = std::to_array<GenericEvent>({
    {"cpu-clock", "", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"task-clock", "", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
    {"page-faults", "faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"minor-faults", "", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"major-faults", "", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
    {"context-switches", "cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cpu-migrations", "migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"alignment-faults", "", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS},
    {"emulation-faults", "", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS},
    {"cycles", "cpu-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", "", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"cache-references", "", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", "", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"branches", "branch-instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-misses", "", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"bus-cycles", "", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES},
    {"stalled-cycles-frontend", "idle-cycles-frontend", PERF_TYPE_HARDWARE,
     PERF_COUNT_HW_STALLED_CYCLES_FRONTEND},
    {"stalled-cycles-backend", "idle-cycles-backend", PERF_TYPE_HARDWARE,
     PERF_COUNT_HW_STALLED_CYCLES_BACKEND},
    {"ref-cycles", "", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
});

bool same_letter(unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); }

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1,
                                                 diagonal + (same_letter(letter, to[i - 1]) ? 0 : 1)}));
    }
  }
  return row.back();
}

EventKind kind_of_generic(const EventSpec& event) {
  if (event.type == PERF_TYPE_SOFTWARE) return EventKind::software;
  return event.type == PERF_TYPE_HARDWARE ? EventKind::hardware : EventKind::cache;
}

std::string describe_generic(std::string_view name) {
  for (const GenericEvent& event : kGenericEvents) {
    if (event.alias == name) return fmt::format("the same as {}", event.name);
  }
  return "";
}

}  // namespace

std::vector<EventSpec> generic_events() {
  std::vector<EventSpec> events;
  for (const GenericEvent& event : kGenericEvents) {
    events.push_back({std::string(event.name), event.type, event.config});
    if (!event.alias.empty()) events.push_back({std::string(event.alias), event.type, event.config});
  }
  // In the order of the kernel's perf_hw_cache_id and perf_hw_cache_op_id.
  constexpr std::array kCaches = {"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"};
  constexpr std::array kOperations = {"load", "store", "prefetch"};
  for (size_t cache = 0; cache < kCaches.size(); ++cache) {
    for (size_t operation = 0; operation < kOperations.size(); ++operation) {
      const std::string stem = fmt::format("{}-{}", kCaches[cache], kOperations[operation]);
      const uint64_t config = cache | operation << 8U;
      events.push_back({stem + (stem.ends_with('h') ? "es" : "s"), PERF_TYPE_HW_CACHE, config});
      events.push_back(
          {stem + "-misses", PERF_TYPE_HW_CACHE, config | PERF_COUNT_HW_CACHE_RESULT_MISS << 16U});
    }
  }
  return events;
}

std::vector<std::string> sorted_directory(const std::string& path) {
  std::vector<std::string> names = list_directory(path).value_or(std::vector<std::string>());
  std::sort(names.begin(), names.end());
  return names;
}

Result<std::string> tracepoint_directory(const EventSources& sources) {
  bool denied = false;
  for (const std::string& root : sources.tracing) {
    const auto listed = list_directory(root + "/events");
    if (listed) return root + "/events";
    denied |= listed.error().code == EACCES;
  }
  if (sources.may_open_tracefs) {
    static const Result<UniqueFd> own_mount = open_tracefs();
    if (own_mount) return fmt::format("/proc/self/fd/{}/events", own_mount->get());
    denied |= own_mount.error().code == EPERM;
  }
  if (denied) return fail("tracepoints need root: this user may neither read tracefs nor mount it");
  return fail("tracepoints need tracefs: mount -t tracefs tracefs /sys/kernel/tracing");
}

std::vector<std::string> list_tracepoints(const std::string& directory) {
  std::vector<std::string> names;
  for (const std::string& system : sorted_directory(directory)) {
    // These are the tracer's own record types, which cannot be counted.
    if (system == "ftrace") continue;
    for (const std::string& name : sorted_directory(fmt::format("{}/{}", directory, system))) {
      if (name != "enable" && name != "filter") names.push_back(fmt::format("{}:{}", system, name));
    }
  }
  return names;
}

EventCatalog list_events(const EventSources& sources) {
  EventCatalog catalog;
  for (const EventSpec& event : generic_events())
    catalog.events.push_back({event.name, kind_of_generic(event), describe_generic(event.name)});
  list_sysfs_events(sources.devices, catalog.events);
  if (const auto listed = list_pfm_events(catalog.events); !listed)
    catalog.gaps.push_back(listed.error().message);
  if (const auto directory = tracepoint_directory(sources)) {
    for (std::string& name : list_tracepoints(*directory))
      catalog.events.push_back({std::move(name), EventKind::tracepoint});
  } else {
    catalog.gaps.push_back(directory.error().message);
  }
  return catalog;
}

std::string nearest_name(std::string_view text, const std::vector<std::string>& names) {
  constexpr size_t kLongestCompared = 128;
  std::pair<size_t, std::string_view> best(SIZE_MAX, "");
  for (const std::string& name : names) {
    const size_t distance = edit_distance(text.substr(0, kLongestCompared), name);
    if (distance < best.first) best = {distance, name};
  }
  return std::string(best.second);
}

}  // namespace locus::host
