#include "query/comparison.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace locus::query {
namespace {

constexpr double kErrorRate = 0.05;
// A function with fewer samples can hardly reach significance, so it does not count as a test.
constexpr uint64_t kFewestTestable = 10;

// The z that a normal deviate exceeds, in either direction, with this probability.
double normal_quantile(double probability) {
  double low = 0;
  double high = 10;
  for (int step = 0; step < 50; ++step) {
    const double middle = (low + high) / 2;
    (std::erfc(middle / std::numbers::sqrt2) > probability ? low : high) = middle;
  }
  return high;
}

// The two-sided 95% point of Student's t.
double student_quantile(size_t freedom) {
  constexpr std::array kExact = {12.706, 4.303, 3.182, 2.776, 2.571};
  if (freedom <= kExact.size()) return kExact[freedom - 1];
  const auto n = static_cast<double>(freedom);
  return 1.960 + 2.372 / n + 2.823 / (n * n) + 2.556 / (n * n * n);
}

// One quantity in each run of a side.
class RunValues {
 public:
  void add(double value, double sampling_variance) {
    ++count_;
    const double step = value - mean_;
    mean_ += step / static_cast<double>(count_);
    squares_ += step * (value - mean_);
    sampling_variance_ += sampling_variance;
  }

  size_t count() const { return count_; }
  double mean() const { return mean_; }
  // Of the mean.
  double sampling_variance() const { return sampling_variance_ / static_cast<double>(count_ * count_); }
  // Of one run; 0 if there is no other.
  double run_variance() const { return count_ > 1 ? squares_ / static_cast<double>(count_ - 1) : 0; }

 private:
  size_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
  double sampling_variance_ = 0;
};

using BothSides = std::array<RunValues, 2>;

// Half the interval that the differences between the runs of each side call for.
double margin_between_runs(const BothSides& sides) {
  const size_t freedom = sides[0].count() + sides[1].count() - 2;
  if (freedom == 0) return 0;
  double variance = 0;
  for (size_t side = 0; side < 2; ++side) {
    // A single run is taken to vary as those of the other side do.
    const RunValues& known = sides[sides[side].count() > 1 ? side : 1 - side];
    variance += known.run_variance() / static_cast<double>(sides[side].count());
  }
  return student_quantile(freedom) * std::sqrt(variance);
}

double sampling_margin(const BothSides& sides, double z) {
  return z * std::sqrt(sides[0].sampling_variance() + sides[1].sampling_variance());
}

// The interval holds both if the machine kept its speed and if it became `slowdown` times slower.
Estimate estimate_change(const BothSides& sides, double z, double slowdown) {
  Estimate estimate = {sides[0].mean(), sides[1].mean()};
  const double sampling = sampling_margin(sides, z);
  const double margin = std::max(sampling, margin_between_runs(sides));
  const double at_equal_speed = estimate.after / slowdown - estimate.before;
  estimate.low = std::min(estimate.change() - margin, at_equal_speed - sampling);
  estimate.high = std::max(estimate.change() + margin, at_equal_speed + sampling);
  return estimate;
}

// The samples of a function, or all samples, in one run.
struct Count {
  Amount amount;
  double squared_weight = 0;

  // Samples that were summed have about equal periods.
  void add(const Amount& more) {
    const auto weight = static_cast<double>(more.weight);
    amount += more;
    squared_weight += weight * weight / static_cast<double>(more.samples);
  }
};

// Of a part's weight, given the whole: n p (1 - p) for equal periods. One more sample than was seen
// keeps it from being 0 for a function that had none.
double variance_of_part(const Count& part, const Count& whole) {
  if (whole.amount.samples == 0) return 0;
  const double share = static_cast<double>(part.amount.weight) / static_cast<double>(whole.amount.weight);
  return (1 - share) * (1 - share) * part.squared_weight +
         share * share * (whole.squared_weight - part.squared_weight) +
         whole.squared_weight / static_cast<double>(whole.amount.samples);
}

class Comparer {
 public:
  Comparer(const profile::Profile& profile, Comparison& result)
      : profile_(profile), result_(result), totals_(result.runs.size()) {}

  Result<void> choose_metric() {
    const MetricTable table = find_metrics(profile_);
    const size_t runs = result_.runs.size();
    std::vector<uint8_t> has_samples(table.metrics.size() * runs);
    for (const profile::Sample& sample : profile_.samples)
      has_samples[table.of_event[sample.event] * runs + run_of(sample)] = 1;
    std::string names;
    for (size_t i = 0; i < table.metrics.size(); ++i) {
      const auto in_runs = std::span(has_samples).subspan(i * runs, runs);
      if (std::find(in_runs.begin(), in_runs.end(), 0) == in_runs.end()) {
        result_.metric = table.metrics[i];
        return {};
      }
      names += (names.empty() ? "" : ", ") + table.metrics[i].name;
    }
    return fail("no event has samples in every run (there are {}): record all with the same -e", names);
  }

  void count(const Symbols& symbols) {
    std::vector<uint8_t> wanted(profile_.events.size());
    for (const profile::EventId event : result_.metric.events) wanted[event] = 1;
    for (const profile::EventId event : result_.metric.events) {
      if (result_.metric.unit == profile::Unit::bytes)
        mean_bytes_ = std::max(mean_bytes_, profile_.events[event].period);
    }
    if (mean_bytes_ != 0) result_.drift = 0;  // a slower machine allocates as much
    counts_.resize(result_.names.functions.size());
    for (const profile::Sample& sample : profile_.samples) {
      if (wanted[sample.event] == 0 || result_.runs[run_of(sample)].has_empty_heap) continue;
      const SymbolId leaf = sample.stack == profile::kNone
                                ? Symbols::kNowhere
                                : symbols.at(profile_.stacks[sample.stack].location).front();
      std::vector<Count>& in_runs = counts_[result_.names.of_symbol[leaf]];
      in_runs.resize(totals_.size());
      in_runs[run_of(sample)].add(nonzero_amount_of(sample));
      totals_[run_of(sample)].add(nonzero_amount_of(sample));
    }
  }

  void estimate_total() {
    BothSides sides;
    for (size_t run = 0; run < totals_.size(); ++run) {
      result_.run_totals.push_back(totals_[run].amount);
      sides[side_of(run)].add(static_cast<double>(totals_[run].amount.weight), variance_of_total(run));
    }
    Estimate& total = result_.total = {sides[0].mean(), sides[1].mean()};
    const double sampling = sampling_margin(sides, normal_quantile(kErrorRate));
    const double margin = std::max(sampling, margin_between_runs(sides));
    // Drift and sampling are independent, so their squares add up.
    const double drift = total.after - total.after / within_drift(total.after / total.before);
    const double with_drift = std::max(margin, std::hypot(drift, sampling));
    total.low = total.change() - (drift > 0 ? with_drift : margin);
    total.high = total.change() + (drift < 0 ? with_drift : margin);
  }

  void estimate_functions() {
    const auto tests = std::count_if(counts_.begin(), counts_.end(), [](const std::vector<Count>& in_runs) {
      Amount all;
      for (const Count& each : in_runs) all += each.amount;
      return all.samples >= kFewestTestable;
    });
    // Bonferroni's correction: of a thousand unchanged functions, fifty would else stand out.
    const double z = normal_quantile(kErrorRate / std::max(1.0, static_cast<double>(tests)));
    for (uint32_t function = 0; function < counts_.size(); ++function) {
      if (!counts_[function].empty()) result_.functions.push_back(change_of(function, z));
    }
    const auto rank = [](const FunctionChange& each) {
      return std::pair(each.self.is_significant(), std::abs(each.self.change()));
    };
    std::stable_sort(result_.functions.begin(), result_.functions.end(),
                     [&](const auto& a, const auto& b) { return rank(a) > rank(b); });
  }

 private:
  uint32_t run_of(const profile::Sample& sample) const {
    return result_.run_of_recording[recording_of(profile_, sample.thread)];
  }
  size_t side_of(size_t run) const { return result_.runs[run].is_after ? 1 : 0; }
  double within_drift(double ratio) const {
    if (std::isnan(ratio)) return 1;
    return std::clamp(ratio, 1 / (1 + result_.drift), 1 + result_.drift);
  }

  // Blocks are sampled at random, so their total is not fixed as a clock's is. A byte of weight adds at most
  // the mean to the variance.
  double variance_of_bytes(const Count& count) const {
    const auto mean = static_cast<double>(mean_bytes_);
    return (static_cast<double>(count.amount.weight) + mean) * mean;
  }

  // What a filter leaves is a part of the run, and varies as a function does.
  double variance_of_total(size_t run) const {
    const Count& kept = totals_[run];
    if (mean_bytes_ != 0) return variance_of_bytes(kept);
    const auto unfiltered = result_.runs[run].unfiltered.find(result_.metric.name);
    const bool is_known =
        unfiltered != result_.runs[run].unfiltered.end() && unfiltered->second.weight > kept.amount.weight;
    const double share =
        is_known ? static_cast<double>(kept.amount.weight) / static_cast<double>(unfiltered->second.weight)
                 : 1;
    return (1 - share) * kept.squared_weight + variance_of_part(kept, kept);
  }

  // All other code is the yardstick for the machine's speed, unless the function is nearly all there is.
  double slowdown_beside(const BothSides& self) const {
    const Estimate& total = result_.total;
    const double rest_before = total.before - self[0].mean();
    const double rest_after = total.after - self[1].mean();
    const bool has_yardstick = rest_before > total.before / 4;
    return within_drift(has_yardstick ? rest_after / rest_before : total.after / total.before);
  }

  FunctionChange change_of(uint32_t function, double z) const {
    FunctionChange change = {function};
    BothSides self;
    BothSides share;
    for (size_t run = 0; run < totals_.size(); ++run) {
      const Count& own = counts_[function][run];
      const auto weight = static_cast<double>(own.amount.weight);
      const double variance = variance_of_part(own, totals_[run]);
      const double to_percent = 100 / static_cast<double>(std::max<uint64_t>(totals_[run].amount.weight, 1));
      self[side_of(run)].add(weight, mean_bytes_ != 0 ? variance_of_bytes(own) : variance);
      share[side_of(run)].add(weight * to_percent, variance * to_percent * to_percent);
      (result_.runs[run].is_after ? change.samples_after : change.samples_before) += own.amount.samples;
    }
    change.self = estimate_change(self, z, slowdown_beside(self));
    change.share = estimate_change(share, z, 1);
    return change;
  }

  const profile::Profile& profile_;
  Comparison& result_;
  uint64_t mean_bytes_ = 0;  // between sampled blocks; 0 for other metrics
  std::vector<Count> totals_;
  std::vector<std::vector<Count>> counts_;  // by function and run; empty for a function with no samples
};

}  // namespace

size_t Comparison::run_count(bool after) const {
  return static_cast<size_t>(
      std::count_if(runs.begin(), runs.end(), [&](const Run& run) { return run.is_after == after; }));
}

Result<Comparison> compare(const profile::Profile& profile, const Symbols& symbols, std::vector<Run> runs,
                           double drift) {
  Comparison result = {.runs = std::move(runs), .drift = drift, .names = find_common_names(profile, symbols)};
  for (uint32_t run = 0; run < result.runs.size(); ++run)
    result.run_of_recording.insert(result.run_of_recording.end(), result.runs[run].recordings, run);
  Comparer comparer(profile, result);
  LOCUS_TRY(comparer.choose_metric());
  comparer.count(symbols);
  comparer.estimate_total();
  comparer.estimate_functions();
  return result;
}

}  // namespace locus::query
