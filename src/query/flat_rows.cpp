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
      uint32_t& first = stacks[id].caller == kNone ? at : first_child[stacks[id].caller];
      next_sibling[id] = first;
      first = id;
    }
    std::vector<uint8_t> on_path(grouping.frames().size());
    while (at != kNone) {
      ranges_[at].first = groups_.size();
      for (const uint32_t group : grouping.frames_at(stacks[at].location)) {
        if (on_path[group] == 0) groups_.push_back(group);
        on_path[group] = 1;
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

std::vector<CallerTotal> find_caller_totals(const Grouping& grouping,
                                            const std::function<uint32_t(const profile::Sample&)>& class_of) {
  const profile::Profile& profile = grouping.profile();
  absl::flat_hash_map<uint64_t, const profile::Sample*> examples;
  Metric every_event;
  for (profile::EventId id = 0; id < profile.events.size(); ++id) every_event.events.push_back(id);
  const std::vector<Bucket> buckets = tally(profile, every_event, [&](const profile::Sample& sample) {
    return examples.try_emplace(class_of(sample), &sample).first->first;
  });
  const FirstAppearances first(grouping);
  TrieWalker walker(profile);
  std::vector<CallerTotal> totals;
  // By group: an entry of `totals`, and what the leaves alone will add to the group's total.
  std::vector<CallerTotal> of_group(grouping.frames().size());
  std::vector<Amount> in_leaves(grouping.frames().size());
  std::vector<uint32_t> used;
  for (const Bucket& bucket : buckets) {
    for (const TrieWalker::Visit& visit : walker.walk(bucket)) {
      const profile::LocationId location = profile.stacks[visit.stack].location;
      const std::span<const uint32_t> groups = grouping.frames_at(location);
      for (const uint32_t group : first.of(visit.stack)) {
        CallerTotal& total = of_group[group];
        if (total.amount.samples == 0) {
          used.push_back(group);
          total.location = location;
          total.frame =
              static_cast<uint32_t>(std::find(groups.begin(), groups.end(), group) - groups.begin());
        }
        total.amount += visit.total;
      }
      if (visit.self.samples == 0) continue;
      for (auto group = groups.begin(); group != groups.end(); ++group) {
        if (std::find(groups.begin(), group, *group) == group) in_leaves[*group] += visit.self;
      }
    }
    const profile::Sample& example = *examples[bucket.key];
    for (const uint32_t group : used) {
      const CallerTotal total = std::exchange(of_group[group], {});
      const Amount own = std::exchange(in_leaves[group], {});
      if (total.amount.samples == own.samples) continue;
      totals.push_back({example.thread,
                        example.cpu,
                        example.event,
                        total.location,
                        total.frame,
                        {total.amount.samples - own.samples, total.amount.weight - own.weight}});
    }
    used.clear();
  }
  return totals;
}

std::vector<Row> flat_rows(Grouping& grouping, const Metric& metric, bool by_total, bool with_spread,
                           std::span<const CallerTotal> callers) {
  const profile::Profile& profile = grouping.profile();
  const auto key_of = [&](const profile::Sample& sample) {
    return uint64_t{grouping.task_of(sample)} << 32U |
           (with_spread ? recording_of(profile, sample.thread) : 0);
  };
  const std::vector<Bucket> buckets = tally(profile, metric, key_of);
  absl::flat_hash_map<uint64_t, std::vector<const CallerTotal*>> callers_by_key;
  for (const CallerTotal& caller : callers) {
    if (std::binary_search(metric.events.begin(), metric.events.end(), caller.event))
      callers_by_key[key_of({.thread = caller.thread, .cpu = caller.cpu})].push_back(&caller);
  }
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
    for (const CallerTotal* caller : callers_by_key[bucket->key]) {
      // Another file may since have given the location other names.
      const std::span<const uint32_t> groups = grouping.frames_at(caller->location);
      of_bucket[groups[std::min<size_t>(caller->frame, groups.size() - 1)]].total += caller->amount;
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
