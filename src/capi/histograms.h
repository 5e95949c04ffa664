// The leaves of a profile's samples, counted by image, event and offset.
#pragma once

#include <map>

#include "query/metric.h"

namespace locus::capi {

struct Bin {
  FileOffset offset;
  query::Amount amount;
  profile::LocationId location = profile::kNone;  // none if its samples differ in their names
};

struct Histogram {
  query::Amount amount;
  std::vector<Bin> bins;  // by offset
};

class Histograms {
 public:
  explicit Histograms(const profile::Profile& profile);

  // With no image: the samples that are in none, without bins.
  const Histogram& of(profile::ImageId image, profile::EventId event) const;
  const query::Amount& total(profile::EventId event) const { return totals_[event]; }

 private:
  std::map<std::pair<profile::ImageId, profile::EventId>, Histogram> histograms_;
  std::vector<query::Amount> totals_;
  Histogram empty_;
};

}  // namespace locus::capi
