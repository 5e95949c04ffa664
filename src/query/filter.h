// Narrows a profile down to the samples of interest.
#pragma once

#include <map>

#include "base/result.h"
#include "query/symbols.h"
#include "query/wall.h"

namespace locus::query {

// A sample stays if it meets every condition that is set, and one value of each list.
// Names match whole, or as shell patterns.
struct Filter {
  std::vector<int64_t> pids;
  std::vector<int64_t> tids;
  std::vector<int64_t> cpus;
  std::vector<std::string> comms;       // of the thread or its process, or the runtime's thread name
  std::vector<std::string> containers;  // also the start of an ID
  std::map<std::string, std::vector<std::string>> labels;  // by key; a missing label is empty
  std::vector<std::string> events;
  std::vector<std::string> images;     // of the leaf: path, file name or build ID
  std::vector<std::string> functions;  // anywhere in the stack, as Symbols::find() takes them
  uint64_t from_ns = 0;
  uint64_t to_ns = profile::kForever;  // exclusive
  bool keeps_idle_threads = false;     // in the event "wall"

  bool has_time_range() const { return from_ns > 0 || to_ns != profile::kForever; }
};

// Applies a filter to profiles that come one at a time, and judges the result as if they had been one.
class SampleFilter {
 public:
  explicit SampleFilter(Filter filter);

  // Removes the other samples, and clips intervals to the range of time. `shifts` has, for each recording,
  // the filter's time at that recording's time 0; none means 0.
  void apply(profile::Profile& part, std::span<const uint64_t> shifts = {});
  // False if nothing in the recording can pass. It lasts until `end_ns` at most, on its own clock.
  bool may_pass(const profile::Recording& recording, uint64_t end_ns, uint64_t shift_ns) const;

  const IdleThreads& idle_threads() const { return idle_threads_; }

  // True if a later part had a better match for a name than one that was used before. The caller then
  // applies the filter to all parts again, after restart().
  bool needs_restart() const { return needs_restart_; }
  void restart();
  // After the last part. If no sample is left, the error says which condition is at fault and what the
  // profiles have to offer.
  Result<void> check() const;

 private:
  // What one condition has seen.
  struct Outcome {
    std::string what;
    uint64_t seen = 0;
    uint64_t kept = 0;
    std::map<std::string, uint64_t> offers;  // samples by value, for as long as none is kept
  };
  // The best fit for a name so far, and the functions that have it.
  struct Focus {
    Fit fit = Fit::none;
    std::set<std::pair<std::string, std::string>> candidates;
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
  void keep_functions(profile::Profile& part);

  Filter filter_;
  std::vector<Outcome> outcomes_;  // in the order in which the conditions are applied
  size_t next_outcome_ = 0;
  std::vector<Focus> focuses_;
  IdleThreads idle_threads_;
  bool has_live_blocks_ = false;  // the filter's event is one of those, of which there may well be none
  bool has_exact_event_ = false;
  bool kept_inexact_event_ = false;
  bool needs_restart_ = false;
  uint64_t first_ns_ = profile::kForever;
  uint64_t last_ns_ = 0;
};

// The same for one profile.
Result<IdleThreads> apply_filter(profile::Profile& profile, const Filter& filter);

// What becomes of the stacks of the samples that are kept.
struct Shape {
  // Each location gets only its outermost function, with the line of the outermost inlined call.
  bool drops_inlined_frames = false;
  bool hides_dispatch_frames = false;
  // The stack of a wait or an allocation ends at the program's own call.
  bool cuts_libraries = false;
};

void reshape(profile::Profile& profile, const Shape& shape);

}  // namespace locus::query
