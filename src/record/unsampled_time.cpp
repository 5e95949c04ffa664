#include "record/unsampled_time.h"

#include <algorithm>
#include <vector>

#include "base/clock.h"
#include "process/proc_fs.h"

namespace locus::record {
namespace {

// A process's accounts go with it, so they are read often, but for no more than this part of one CPU.
constexpr uint64_t kUpdateInterval = 100 * kMillisecond;
constexpr uint64_t kUpdateCostFactor = 1000;

}  // namespace

uint64_t UnsampledTime::read_accounts(std::span<const int32_t> more_pids) {
  for (const int32_t pid : more_pids) start_times_.try_emplace(pid);
  std::vector<std::pair<int32_t, uint64_t>> of_children;
  for (const auto& [pid, start] : std::exchange(start_times_, {})) {
    const auto account = process::read_account(pid);
    if (!account || (start != 0 && start != account->start_ticks)) continue;
    start_times_.emplace(pid, account->start_ticks);
    of_children.emplace_back(pid, account->children_ns);
  }
  // In a second pass, so that one that has been reaped into a parent's account meanwhile does not count
  // twice.
  uint64_t sum = 0;
  for (const auto& [pid, children_ns] : of_children) {
    if (const auto own_ns = process::read_cpu_time(pid)) sum += *own_ns + children_ns;
  }
  return sum;
}

void UnsampledTime::begin(std::span<const int32_t> pids) {
  at_start_ = read_accounts(pids);
  next_update_ = now_ns() + kUpdateInterval;
}

void UnsampledTime::update(std::span<const int32_t> pids, capture::Engine& engine) {
  if (next_update_ == UINT64_MAX) return;
  const uint64_t cpu_before = now_ns(CLOCK_THREAD_CPUTIME_ID);
  const uint64_t sum = read_accounts(pids);
  // Second, so that a delay between the two adds nothing.
  const uint64_t counted_ns = engine.cpu_time().value_or(capture::CpuTime()).counted_ns;
  beyond_count_ = std::max(beyond_count_, sum - std::min(sum, at_start_ + counted_ns));
  const uint64_t cost = now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
  next_update_ = now_ns() + std::max(kUpdateInterval, cost * kUpdateCostFactor);
}

uint64_t UnsampledTime::total(const capture::CpuTime& engine, uint64_t command_ns) const {
  const uint64_t used = std::max(engine.counted_ns + beyond_count_, command_ns);
  return used - std::min(used, engine.explained_ns);
}

}  // namespace locus::record
