#include "record/growth.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/ptrace/ptrace_engine.h"
#include "host/tracefs.h"
#include "process/existing.h"
#include "process/proc_fs.h"
#include "profile/format.h"
#include "runtime/hotspot/hotspot_runtime.h"

namespace locus::record {
namespace {

bool is_jvm(int32_t pid) {
  return std::ranges::any_of(
      process::read_maps(pid).value_or(std::vector<process::MapsEntry>()),
      [](const process::MapsEntry& entry) { return runtime::is_jvm_library(entry.path); });
}

}  // namespace

Result<void> add_growth_events(std::string_view engine, const capture::Target& target,
                               capture::Sampling& sampling, const Warn& warn) {
  if (engine == capture::kPtraceEngineName)
    return fail(
        "the ptrace engine cannot see the memory of a process that is running already\nLaunch it under "
        "'locus record --alloc', or use --engine perf");
  if (!target.pids.empty() && std::ranges::all_of(process::with_descendants(target.pids), is_jvm)) return {};
  using Bytes = host::EventSpec::Bytes;
  // Faults are rarer than allocations, and so are sampled more closely.
  const uint64_t pages =
      std::max<uint64_t>(sampling.alloc_mean / 8 / static_cast<uint64_t>(getpagesize()), 1);
  sampling.events.push_back({.name = std::string(profile::kGrowthEvent),
                             .type = PERF_TYPE_SOFTWARE,
                             .config = PERF_COUNT_SW_PAGE_FAULTS,
                             .period = pages,
                             .bytes = Bytes::pages});
  const auto mmap = host::find_tracepoint("syscalls/sys_enter_mmap", "flags");
  if (mmap) {
    sampling.events.push_back({.name = std::string(profile::kMmapEvent),
                               .type = PERF_TYPE_TRACEPOINT,
                               .config = mmap->id,
                               .user = true,
                               .kernel = true,
                               .period = 1,
                               .filter = fmt::format("flags & {} && prot & {}", MAP_ANONYMOUS, PROT_WRITE),
                               .bytes = Bytes::second_argument});
  }
  warn(
      fmt::format("a native process that is running already shows only what makes it grow: the pages that it "
                  "first touches (the event growth){}\n"
                  "For its allocations, frees and leaks, launch it under 'locus record --alloc'",
                  mmap ? ", and its anonymous mappings (mmap)" : ""));
  return {};
}

}  // namespace locus::record
