// What changed between the runs before and the runs after. docs/comparing.md explains the statistics.
#pragma once

#include <map>

#include "query/comparison_names.h"
#include "query/metric.h"

namespace locus::query {

// One of the profiles that were merged for a comparison.
struct Run {
  std::string path;
  size_t recordings = 1;
  bool is_after = false;
  bool has_empty_heap = false;  // and one sample stands in for it
  // By event, before any filter.
  std::map<std::string, Amount> unfiltered;
};

// A quantity's mean over the runs of each side, and the confidence interval of its change.
struct Estimate {
  double before = 0;
  double after = 0;
  double low = 0;
  double high = 0;

  double change() const { return after - before; }
  bool is_significant() const { return low > 0 || high < 0; }
};

struct FunctionChange {
  uint32_t function = 0;  // in CommonNames::functions
  Estimate self;          // a weight
  Estimate share;         // in percent
  uint64_t samples_before = 0;
  uint64_t samples_after = 0;
};

struct Comparison {
  std::vector<Run> runs;
  std::vector<uint32_t> run_of_recording;
  double drift = 0;
  Metric metric;
  std::vector<Amount> run_totals;
  Estimate total;
  CommonNames names;
  // Those with samples of their own: first the significant changes, and then the larger.
  std::vector<FunctionChange> functions;

  size_t run_count(bool after) const;
  // Whether all of a function's interval lies above `percent` of the total before.
  bool has_grown(const FunctionChange& change, double percent) const {
    return change.self.low > total.before * percent / 100;
  }
  // Whether the total has grown beyond noise, and by more than `percent`.
  bool has_total_grown(double percent) const {
    return total.low > 0 && total.change() > total.before * percent / 100;
  }
};

// `profile` is the runs merged, in their order, and each side has one at least. Compares the first event
// that all have samples of. `drift` is how much slower the machine may be at one time than at another: 0.15.
Result<Comparison> compare(const profile::Profile& profile, const Symbols& symbols, std::vector<Run> runs,
                           double drift);

}  // namespace locus::query
