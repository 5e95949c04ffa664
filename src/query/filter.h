// Narrows a profile down to the samples of interest.
#pragma once

#include <map>

#include "base/result.h"
#include "query/operations.h"
#include "query/wall.h"

namespace locus::query {

// A sample stays if it meets every condition that is set, and one value of each list.
// Names match whole, or as shell patterns.
struct Filter {
  std::vector<int64_t> pids;
  std::vector<int64_t> tids;
  std::vector<int64_t> cpus;
  std::vector<std::string> comms;  // any name or title of the thread or its process
  std::vector<std::string> hosts;
  std::vector<std::string> containers;                     // also the start of an ID
  std::map<std::string, std::vector<std::string>> labels;  // by key; a missing label is empty
  std::vector<std::string> events;
  std::vector<std::string> images;  // of the leaf: path, file name or build ID
  Operations operations;
  uint64_t from_ns = 0;
  uint64_t to_ns = profile::kForever;  // exclusive
  bool keeps_idle_threads = false;     // in the event "wall"

  bool has_time_range() const { return from_ns > 0 || to_ns != profile::kForever; }
};

// What a reader should be told of a filter's work.
struct Filtered {
  IdleThreads idle;  // that the event "wall" leaves out
  std::vector<Match> matches;
};

// Applies a filter to profiles that come one at a time, and judges the result as if they had been one.
class SampleFilter {
 public:
  SampleFilter(Filter filter, Shape shape);

  // Removes the other samples, clips intervals to the range of time, and reshapes stacks. `shifts` has, for
  // each recording, the filter's time at that recording's time 0; none means 0.
  void apply(profile::Profile& part, std::span<const uint64_t> shifts = {});
  // False if nothing in the recording can pass. It lasts until `end_ns` at most, on its own clock.
  bool may_pass(const profile::Recording& recording, uint64_t end_ns, uint64_t shift_ns) const;

  // True if a later part had a better match for a name than one that was used before. The caller then
  // applies the filter to all parts again, after restart().
  bool needs_restart() const { return needs_restart_ || operations_.needs_restart(); }
  void restart();
  // After the last part. If no sample is left, the error says which condition is at fault and what the
  // profiles have to offer.
  Result<Filtered> finish() const;

 private:
  // What one condition has seen.
  struct Outcome {
    std::string what;
    uint64_t seen = 0;
    uint64_t kept = 0;
    std::map<std::string, uint64_t> offers;  // samples by value, for as long as none is kept
  };

  Outcome& next_outcome(std::string_view what);
  template <typename PropertyOf>
  void keep(profile::Profile& part, std::string_view what, PropertyOf property_of,
            const std::function<bool(uint32_t)>& accepts,
            const std::function<std::string(uint32_t)>& label_of);
  void add_wall(profile::Profile& part);
  void keep_events(profile::Profile& part);
  void keep_labels(profile::Profile& part);
  void keep_tasks(profile::Profile& part);
  void keep_time(profile::Profile& part, std::span<const uint64_t> shifts);
  void keep_images(profile::Profile& part);
  Result<void> check_outcomes() const;

  Filter filter_;
  StackOperations operations_;
  std::vector<Outcome> outcomes_;  // in the order in which the conditions are applied
  size_t next_outcome_ = 0;
  IdleThreads idle_threads_;
  bool has_live_blocks_ = false;  // the filter's event is one of those, of which there may well be none
  bool has_exact_event_ = false;
  bool kept_inexact_event_ = false;
  bool needs_restart_ = false;
  uint64_t first_ns_ = profile::kForever;
  uint64_t last_ns_ = 0;
};

// The same for one profile.
Result<Filtered> apply_filter(profile::Profile& profile, const Filter& filter, const Shape& shape = {});

}  // namespace locus::query
