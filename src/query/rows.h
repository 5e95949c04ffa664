// The rows of a report on one metric: a flat list, a call tree, or the callers of a function.
#pragma once

#include "query/grouping.h"
#include "query/metric.h"

namespace locus::query {

// Of a weight, over the recordings that have the event.
struct Spread {
  uint64_t min = 0;
  uint64_t mean = 0;
  uint64_t max = 0;
};

struct Row {
  uint32_t task = 0;
  uint32_t frame = profile::kNone;  // none in the row of a tree that stands for a whole task
  uint32_t depth = 0;
  Amount self;
  Amount total;
  Spread self_spread;
  Spread total_spread;
};

// What is left of callers once stacks have been cut to their leaves to save memory: the amount that passed
// through a group of frames, of the samples whose leaf location has no frame of that group.
struct CallerTotal {
  profile::ThreadId thread = 0;
  uint32_t cpu = profile::kNone;
  profile::EventId event = 0;
  // One frame of the group, as an index into Grouping::frames_at().
  profile::LocationId location = 0;
  uint32_t frame = 0;
  Amount amount;
};

// For the profile's samples. `class_of` gives samples that may be added up the same number; an entry has
// the thread, CPU and event of one of them. A profile whose stacks are then cut to their leaves gives the
// same flat rows, with these, as it did before.
std::vector<CallerTotal> find_caller_totals(const Grouping& grouping,
                                            const std::function<uint32_t(const profile::Sample&)>& class_of);

// A sample counts once in a row's total, however often its stack passes through it. The rows are in
// descending order of self, or of total. Spreads are worked out only on request.
std::vector<Row> flat_rows(Grouping& grouping, const Metric& metric, bool by_total, bool with_spread,
                           std::span<const CallerTotal> callers = {});

// Depth first, the larger total first. With a task key, each task is a root.
std::vector<Row> tree_rows(Grouping& grouping, const Metric& metric);

// The same, but each row is followed by its callers, from the outermost call of one of `symbols` on.
// Self and total are those of that function, under the callers so far.
std::vector<Row> caller_rows(Grouping& grouping, const Metric& metric, const std::vector<SymbolId>& symbols);

}  // namespace locus::query
