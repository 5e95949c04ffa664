// Puts the parts of rotating recordings together again.
#pragma once

#include "query/rows.h"

namespace locus::store {

// Makes one recording of the parts of each series, in which a process, thread or mapping appears once,
// and gives all series the time 0 of the earliest, or `time_zero` if that is earlier. Other recordings stay
// as they are.
void join_parts(profile::Profile& merged, std::span<query::CallerTotal> callers, uint64_t time_zero);

}  // namespace locus::store
