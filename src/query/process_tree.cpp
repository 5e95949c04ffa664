#include "query/process_tree.h"

#include <absl/container/flat_hash_map.h>

#include <numeric>

#include "query/metric.h"
#include "query/waits.h"
#include "query/wall.h"

namespace locus::query {
namespace {

struct Life {
  ProcessNode node;
  uint64_t end_ns = 0;
  size_t parent = SIZE_MAX;
  bool is_shown = false;
  std::vector<size_t> children;
};

// In order of their start, so parents come first.
std::vector<Life> find_lives(const profile::Profile& profile, std::vector<size_t>& life_of_process) {
  std::vector<profile::ProcessId> order(profile.processes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](profile::ProcessId id) {
    return std::pair(profile.processes[id].start_ns, profile.processes[id].pid);
  });
  std::vector<Life> lives;
  absl::flat_hash_map<std::pair<uint32_t, int32_t>, size_t> latest;
  for (const profile::ProcessId id : order) {
    const profile::Process& process = profile.processes[id];
    const auto [entry, is_new] = latest.try_emplace({process.recording, process.pid}, lives.size());
    // An exec ends one program as it starts the next.
    if (is_new || lives[entry->second].end_ns < process.start_ns) {
      entry->second = lives.size();
      lives.push_back({.node = {.start_ns = process.start_ns}});
    }
    const size_t index = life_of_process[id] = entry->second;
    const profile::Recording& recording = profile.recordings[process.recording];
    Life& life = lives[index];
    life.node.process = id;
    life.end_ns = std::min(process.end_ns,
                           std::max(process.start_ns, recording.begin_ns + recording.counters.duration_ns));
    const auto parent = latest.find({process.recording, process.parent_pid});
    if (life.parent == SIZE_MAX && parent != latest.end() && parent->second < index)
      life.parent = parent->second;
  }
  return lives;
}

}  // namespace

std::vector<ProcessNode> find_process_tree(const profile::Profile& profile) {
  std::vector<size_t> life_of_process(profile.processes.size());
  std::vector<Life> lives = find_lives(profile, life_of_process);
  const MetricTable table = find_metrics(profile);
  const auto clock = std::ranges::find_if(table.metrics, [](const Metric& metric) {
    return metric.amount.samples > 0 && (metric.is_clock() || metric.name == kWallEvent);
  });
  for (const profile::Sample& sample : profile.samples) {
    Life& life = lives[life_of_process[profile.threads[sample.thread].process]];
    life.is_shown = true;
    if (table.of_event[sample.event] == static_cast<size_t>(clock - table.metrics.begin()) &&
        wait_of(profile, sample) == nullptr)
      life.node.cpu_ns += sample.period;
  }
  // Later siblings come first in these, as a stack needs them.
  std::vector<size_t> pending;
  for (size_t index = lives.size(); index-- > 0;) {
    Life& life = lives[index];
    if (!life.is_shown) continue;
    life.node.total_cpu_ns += life.node.cpu_ns;
    life.node.wall_ns = life.end_ns - std::min(life.end_ns, life.node.start_ns);
    (life.parent == SIZE_MAX ? pending : lives[life.parent].children).push_back(index);
    if (life.parent == SIZE_MAX) continue;
    lives[life.parent].is_shown = true;
    lives[life.parent].node.total_cpu_ns += life.node.total_cpu_ns;
  }
  std::vector<ProcessNode> nodes;
  while (!pending.empty()) {
    const Life& life = lives[pending.back()];
    pending.pop_back();
    nodes.push_back(life.node);
    for (const size_t child : life.children) {
      lives[child].node.depth = life.node.depth + 1;
      pending.push_back(child);
    }
  }
  return nodes;
}

}  // namespace locus::query
