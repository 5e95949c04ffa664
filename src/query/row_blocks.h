// What a flat report says of the allocations in each row, besides their bytes.
#pragma once

#include "query/rows.h"

namespace locus::query {

struct BlockEstimate {
  uint64_t count = 0;   // of allocations
  uint64_t margin = 0;  // of their bytes; see margin_of_bytes()
};

struct RowBlocks {
  BlockEstimate all;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, BlockEstimate> own;  // by task and frame

  BlockEstimate of(const Row& row) const {
    const auto found = own.find({row.task, row.frame});
    return found == own.end() ? BlockEstimate() : found->second;
  }
};

// None if the metric's samples are no blocks of a known size.
std::optional<RowBlocks> describe_row_blocks(Grouping& grouping, const Metric& metric);

}  // namespace locus::query
