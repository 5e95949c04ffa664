#include "query/row_blocks.h"

#include "query/heap.h"

namespace locus::query {

std::optional<RowBlocks> describe_row_blocks(Grouping& grouping, const Metric& metric) {
  const profile::Profile& profile = grouping.profile();
  const uint64_t mean = profile.events[metric.events.front()].period;
  if (metric.unit != profile::Unit::bytes || mean == 0) return std::nullopt;
  profile::Block all;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, profile::Block> sums;
  for (const profile::Sample& sample : profile.samples) {
    const profile::Block* block = block_of(profile, sample);
    if (block == nullptr || !std::ranges::binary_search(metric.events, sample.event)) continue;
    for (profile::Block* sum : {&all, &sums[{grouping.task_of(sample), grouping.leaf_of(sample)}]}) {
      sum->count += block->count;
      sum->variance += block->variance;
    }
  }
  const auto estimate = [mean](const profile::Block& sum) {
    return BlockEstimate{whole_count(sum.count), margin_of_bytes(sum.variance, mean)};
  };
  RowBlocks blocks{estimate(all)};
  for (const auto& [row, sum] : sums) blocks.own[row] = estimate(sum);
  return blocks;
}

}  // namespace locus::query
