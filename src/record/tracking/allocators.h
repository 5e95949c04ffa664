// Allocators that a preloaded library cannot see into.
#pragma once

#include "record/tracking/tracked_process.h"

namespace locus::record {

// A warning if the process's program brings an allocator of its own.
std::optional<std::string> explain_hidden_allocator(TrackedProcess& process);
// What the runtime of a language keeps from malloc.
std::string explain_pools(std::string_view language);

}  // namespace locus::record
