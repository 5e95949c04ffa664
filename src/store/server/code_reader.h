// Fetches stacks from a server, with their locations and images, into a profile.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "clickhouse/schema.h"
#include "profile/model.h"

namespace locus::store {

// By the server's ID: a sample with nothing but its stack, and how that ends.
using StoredStacks = absl::flat_hash_map<uint64_t, profile::Sample>;

// Fills in the values of `stacks`. `months` is a condition on the column of that name.
Result<void> read_stacks(clickhouse::Client& client, const clickhouse::Layout& layout,
                         const std::string& months, StoredStacks& stacks, profile::Profile& profile);

}  // namespace locus::store
