// Which samples may be added up. A metric is one event, or the same event of several recordings at
// different rates. Two events of one recording are never one metric, even under one name.
#pragma once

#include "query/weight.h"

namespace locus::query {

struct Metric {
  std::string name;  // unique: a second "cycles" is "cycles#2"
  profile::Unit unit = profile::Unit::count;
  bool is_interval = false;
  std::vector<profile::EventId> events;
  Amount amount;

  bool is_time() const { return unit == profile::Unit::nanoseconds; }
  // True for timer samples, each of which stands for about the same time.
  bool is_clock() const { return is_time() && !is_interval; }
  // One number for a part of this metric, for outputs that have room for only one.
  uint64_t weigh(const Amount& part, Weighting weighting) const;
  bool is_weighed_by_samples(Weighting weighting) const;
};

struct MetricTable {
  std::vector<Metric> metrics;
  std::vector<uint32_t> of_event;
};

MetricTable find_metrics(const profile::Profile& profile);

inline uint32_t recording_of(const profile::Profile& profile, profile::ThreadId thread) {
  return profile.processes[profile.threads[thread].process].recording;
}

// The configured rate ("999Hz") or period ("100000"); empty if neither is known.
std::string sampling_of(const profile::Event& event);

}  // namespace locus::query
