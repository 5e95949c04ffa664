#include "query/metric.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace locus::query {

bool Metric::is_weighed_by_samples(Weighting weighting) const {
  // An import may have no periods.
  if (amount.weight == 0) return true;
  return weighting == Weighting::automatic ? is_clock() : weighting == Weighting::samples;
}

uint64_t Metric::weigh(const Amount& part, Weighting weighting) const {
  return is_weighed_by_samples(weighting) ? part.samples : part.weight;
}

MetricTable find_metrics(const profile::Profile& profile) {
  std::vector<Amount> amounts(profile.events.size());
  std::vector<std::vector<uint32_t>> recordings(profile.events.size());
  absl::flat_hash_set<std::pair<uint32_t, uint32_t>> seen;
  for (const profile::Sample& sample : profile.samples) {
    amounts[sample.event] += amount_of(sample);
    const uint32_t recording = profile.recordings.size() > 1 ? recording_of(profile, sample.thread) : 0;
    std::vector<uint32_t>& list = recordings[sample.event];
    if ((list.empty() || list.back() != recording) && seen.emplace(sample.event, recording).second) {
      list.push_back(recording);
    }
  }

  MetricTable table;
  // The n-th event of a name in each recording belongs to the n-th metric of that name.
  absl::flat_hash_map<std::pair<std::string_view, uint32_t>, uint32_t> taken;
  absl::flat_hash_map<std::pair<std::string_view, uint32_t>, uint32_t> metric_ids;
  for (profile::EventId id = 0; id < profile.events.size(); ++id) {
    const profile::Event& event = profile.events[id];
    uint32_t rank = 0;
    for (const uint32_t recording : recordings[id]) rank = std::max(rank, taken[{event.name, recording}]);
    for (const uint32_t recording : recordings[id]) taken[{event.name, recording}] = rank + 1;
    const auto [entry, is_new] = metric_ids.try_emplace({event.name, rank}, table.metrics.size());
    if (is_new)
      table.metrics.push_back(
          {event.name + (rank ? "#" + std::to_string(rank + 1) : ""), event.unit, event.is_interval});
    table.metrics[entry->second].events.push_back(id);
    table.metrics[entry->second].amount += amounts[id];
    table.of_event.push_back(entry->second);
  }
  return table;
}

std::string sampling_of(const profile::Event& event) {
  if (event.frequency != 0) return std::to_string(event.frequency) + "Hz";
  return event.period != 0 ? std::to_string(event.period) : "";
}

}  // namespace locus::query
