// Reads profiles, directories of them and perf.data files as one profile. Files come one at a time: each is
// cut to the window, summarized, filtered, added to the result, and freed.
#pragma once

#include "query/filter.h"
#include "query/summary.h"
#include "store/source.h"
#include "store/summer.h"
#include "store/window.h"

namespace locus::store {

struct Request {
  std::vector<std::string> paths;
  query::Filter filter;
  query::Shape shape;
  // Otherwise the parts of a rotating recording stay recordings of their own.
  bool joins_parts = true;
  // With these, the samples of several files are added up as they come. Without, every sample is kept.
  std::optional<Sums> sums;
  // Otherwise allocations and frees stay as they are stored. See query/heap.h.
  bool derives_heap = true;
};

struct Loaded {
  profile::Profile profile;  // with at least one recording
  query::Summary summary;    // of all samples that were read, before the filter
  std::vector<query::CallerTotal> callers;
};

// `window` remembers its day from one call to the next.
Result<Loaded> load(const Request& request, Window& window, const Converters& converters, const Warn& warn);

}  // namespace locus::store
