#include <algorithm>

#include "query/rows.h"
#include "query/tally.h"

namespace locus::query {
namespace {

// For each stack node, the frame groups that appear there and in none of its callers. Adding a node's
// total to just these counts recursion once, without a walk up each stack.
class FirstAppearances {
 public:
  explicit FirstAppearances(const Grouping& grouping) : ranges_(grouping.profile().stacks.size()) {
    using profile::kNone;
    const std::vector<profile::StackNode>& stacks = grouping.profile().stacks;
    std::vector<uint32_t> first_child(stacks.size(), kNone);
    std::vector<uint32_t> next_sibling(stacks.size());
    uint32_t at = kNone;
    for (uint32_t id = 0; id < stacks.size(); ++id) {
      next_sibling[id] = std::exchange(stacks[id].caller == kNone ? at : first_child[stacks[id].caller], id);
    }
    std::vector<uint8_t> on_path(grouping.frames().size());
    while (at != kNone) {
      ranges_[at].first = groups_.size();
      for (const uint32_t group : grouping.frames_at(stacks[at].location)) {
        if (std::exchange(on_path[group], 1) == 0) groups_.push_back(group);
      }
      ranges_[at].second = groups_.size();
      uint32_t next = first_child[at];
      for (; next == kNone && at != kNone; at = stacks[at].caller) {
        for (const uint32_t group : of(at)) on_path[group] = 0;
        next = next_sibling[at];
      }
      at = next;
    }
  }

  std::span<const uint32_t> of(profile::StackId stack) const {
    return std::span(groups_).subspan(ranges_[stack].first, ranges_[stack].second - ranges_[stack].first);
  }

 private:
  std::vector<uint32_t> groups_;
  std::vector<std::pair<size_t, size_t>> ranges_;
};

// Rows of one task, found by their frame group.
class RowSet {
 public:
  explicit RowSet(size_t groups) : index_(groups, profile::kNone) {}

  Row& operator[](uint32_t frame) {
    if (index_[frame] == profile::kNone) {
      index_[frame] = static_cast<uint32_t>(rows_.size());
      rows_.push_back({.frame = frame});
    }
    return rows_[index_[frame]];
  }

  std::vector<Row> take() {
    for (const Row& row : rows_) index_[row.frame] = profile::kNone;
    return std::exchange(rows_, {});
  }

 private:
  std::vector<uint32_t> index_;
  std::vector<Row> rows_;
};

// Until close_spread(), `mean` counts the recordings so far.
void widen(Spread& spread, uint64_t weight) {
  spread.min = spread.mean++ == 0 ? weight : std::min(spread.min, weight);
  spread.max = std::max(spread.max, weight);
}

void close_spread(Spread& spread, uint64_t weight, uint64_t recordings) {
  if (spread.mean < recordings) spread.min = 0;
  spread.mean = (weight + recordings / 2) / recordings;
}

// A recording with no samples at all counts too: a rank that sat idle is what the minimum is for.
uint64_t count_recordings(const profile::Profile& profile, const Metric& metric) {
  std::vector<bool> has_others(profile.recordings.size());
  std::vector<bool> has_metric(profile.recordings.size());
  for (const profile::Sample& sample : profile.samples) {
    const bool is_ours = std::binary_search(metric.events.begin(), metric.events.end(), sample.event);
    (is_ours ? has_metric : has_others)[recording_of(profile, sample.thread)] = true;
  }
  uint64_t count = 0;
  for (size_t id = 0; id < has_metric.size(); ++id) count += has_metric[id] || !has_others[id] ? 1 : 0;
  return count;
}

}  // namespace

std::vector<Row> flat_rows(Grouping& grouping, const Metric& metric, bool by_total, bool with_spread) {
  const profile::Profile& profile = grouping.profile();
  const std::vector<Bucket> buckets = tally(profile, metric, [&](const profile::Sample& sample) {
    return uint64_t{grouping.task_of(sample)} << 32U |
           (with_spread ? recording_of(profile, sample.thread) : 0);
  });
  const uint64_t recordings = with_spread ? count_recordings(profile, metric) : 1;
  const FirstAppearances first(grouping);
  TrieWalker walker(profile);
  RowSet of_bucket(grouping.frames().size());
  RowSet of_task(grouping.frames().size());
  std::vector<Row> rows;
  for (auto bucket = buckets.begin(); bucket != buckets.end(); ++bucket) {
    for (const auto& [stack, amount] : bucket->stacks) {
      const bool has_leaf = stack != profile::kNone;
      Row& row = of_bucket[has_leaf ? grouping.frames_at(profile.stacks[stack].location).front()
                                    : Grouping::kNowhere];
      row.self += amount;
      if (!has_leaf) row.total += amount;
    }
    for (const TrieWalker::Visit& visit : walker.walk(*bucket)) {
      for (const uint32_t frame : first.of(visit.stack)) of_bucket[frame].total += visit.total;
    }
    for (const Row& part : of_bucket.take()) {
      Row& row = of_task[part.frame];
      row.self += part.self;
      row.total += part.total;
      widen(row.self_spread, part.self.weight);
      widen(row.total_spread, part.total.weight);
    }
    const auto task = static_cast<uint32_t>(bucket->key >> 32U);
    if (bucket + 1 != buckets.end() && bucket[1].key >> 32U == task) continue;
    for (Row& row : of_task.take()) {
      row.task = task;
      close_spread(row.self_spread, row.self.weight, recordings);
      close_spread(row.total_spread, row.total.weight, recordings);
      rows.push_back(row);
    }
  }
  const auto rank = [by_total](const Row& row) {
    return by_total ? std::tuple(row.total.weight, row.total.samples, row.self.weight)
                    : std::tuple(row.self.weight, row.self.samples, row.total.weight);
  };
  std::stable_sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) { return rank(a) > rank(b); });
  return rows;
}

}  // namespace locus::query
