// What a flat report says of the waits in each row, besides their total.
#pragma once

#include "query/rows.h"

namespace locus::query {

struct RowWaits {
  // A wait that stands for several counts as those, and the timed pieces of one as one.
  uint64_t count = 0;
  uint64_t median_ns = 0;
  uint64_t longest_ns = 0;
  uint64_t total_ns = 0;
  uint64_t runnable_ns = 0;  // of that, as far as it is known
  bool has_lengths = true;   // sums have only the total
  // What has most of the row's own time.
  std::string_view main_reason;
  std::string_view main_file;
  uint32_t main_line = 0;
  // Only with Key::lock: chains of calls with their time, the largest first.
  using Chains = std::vector<std::pair<std::string_view, uint64_t>>;
  Chains waiters;
  Chains releasers;
};

// By task and frame.
using RowWaitsTable = absl::flat_hash_map<std::pair<uint32_t, uint32_t>, RowWaits>;

// Empty if the metric has no waits.
RowWaitsTable describe_row_waits(Grouping& grouping, const Metric& metric);
const RowWaits& waits_of_row(const RowWaitsTable& table, const Row& row);

}  // namespace locus::query
