#include "query/row_waits.h"

#include "query/waits.h"

namespace locus::query {
namespace {

template <typename Value>
using TimeBy = absl::flat_hash_map<Value, uint64_t>;

template <typename Value>
std::vector<std::pair<Value, uint64_t>> largest_first(const TimeBy<Value>& times) {
  std::vector<std::pair<Value, uint64_t>> sorted(times.begin(), times.end());
  std::ranges::sort(sorted, [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  return sorted;
}

struct RowTally {
  std::vector<std::pair<uint64_t, double>> lengths;  // each with the number of waits that it stands for
  uint64_t total_ns = 0;
  double runnable_ns = 0;
  TimeBy<std::string_view> reasons;
  TimeBy<std::pair<std::string_view, uint32_t>> lines;
  TimeBy<std::string_view> waiters;
  TimeBy<std::string_view> releasers;

  RowWaits finish() {
    RowWaits waits{.total_ns = total_ns,
                   .runnable_ns = whole_count(runnable_ns),
                   .main_reason = largest_first(reasons)[0].first,
                   .waiters = largest_first(waiters),
                   .releasers = largest_first(releasers)};
    if (!lines.empty()) std::tie(waits.main_file, waits.main_line) = largest_first(lines)[0].first;
    std::ranges::sort(lengths);
    double count = 0;
    for (const auto& each : lengths) count += each.second;
    waits.count = whole_count(count);
    double shorter = 0;
    for (const auto& [length, number] : lengths) {
      if (shorter < count / 2) waits.median_ns = length;
      shorter += number;
      waits.longest_ns = length;
    }
    return waits;
  }
};

}  // namespace

RowWaitsTable describe_row_waits(Grouping& grouping, const Metric& metric) {
  const profile::Profile& profile = grouping.profile();
  if (!has_waits(profile)) return {};
  const WaitLabels& labels = grouping.wait_labels();
  const bool by_lock = grouping.has(Key::lock);
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, RowTally> tallies;
  absl::flat_hash_map<profile::ThreadId, uint64_t> earlier_pieces;
  for (const profile::Sample& sample : profile.samples) {
    if (!std::ranges::binary_search(metric.events, sample.event)) continue;
    const profile::LocationId leaf =
        sample.stack == profile::kNone ? profile::kNone : profile.stacks[sample.stack].location;
    RowTally& tally = tallies[{grouping.task_of(sample), grouping.leaf_of(sample)}];
    tally.total_ns += sample.period;
    tally.reasons[labels.reason(sample)] += sample.period;
    if (leaf != profile::kNone && profile.locations[leaf].frame_count > 0) {
      const profile::SourceFrame& source = profile.frames_of(profile.locations[leaf])[0];
      tally.lines[{profile.strings[source.file], source.line}] += sample.period;
    }
    const profile::Wait* wait = wait_of(profile, sample);
    if (wait == nullptr || wait->length_ns == 0) continue;
    if (by_lock) {
      tally.waiters[labels.chain(wait->call)] += sample.period;
      tally.releasers[labels.waker(sample)] += sample.period;
    }
    const double number = static_cast<double>(sample.period) / static_cast<double>(wait->length_ns);
    tally.runnable_ns += number * static_cast<double>(wait->runnable_ns.value_or(0));
    uint64_t length = wait->length_ns;
    if (wait->reason == profile::WaitReason::lock) length += std::exchange(earlier_pieces[sample.thread], 0);
    if (wait->is_continued) {
      earlier_pieces[sample.thread] = length;
    } else {
      tally.lengths.emplace_back(length, std::max(number, 1.0));
    }
  }
  RowWaitsTable table;
  for (auto& [row, tally] : tallies)
    (table[row] = tally.finish()).has_lengths = !profile.is_summed_by_server();
  return table;
}

const RowWaits& waits_of_row(const RowWaitsTable& table, const Row& row) {
  static const RowWaits none;
  const auto found = table.find({row.task, row.frame});
  return found == table.end() ? none : found->second;
}

}  // namespace locus::query
