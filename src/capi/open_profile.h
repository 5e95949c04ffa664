// What lies behind a locus_profile. All of it is computed on opening, so that readers need no lock.
#pragma once

#include "capi/boundary.h"
#include "capi/histograms.h"
#include "capi/mapping_index.h"
#include "symbolize/late_names.h"

struct locus_profile {
  locus_profile(locus::profile::Profile loaded, locus::symbolize::LateSearch places, locus::Warn on_warning);

  const locus::profile::Profile data;
  const locus::symbolize::LateSearch search;
  const locus::Warn warn;
  const locus::query::MetricTable metrics;
  const locus::capi::Histograms histograms;
  const locus::capi::MappingIndex mappings;
  const std::vector<std::vector<std::string>> label_texts;
  // Lists of strings as C has them, for each recording and each process.
  const std::vector<std::vector<const char*>> notes;
  const std::vector<std::vector<const char*>> labels;
  const std::vector<std::vector<const char*>> commands;
};

namespace locus::capi {

// Runs `body` with the tables of a profile that is not null.
template <typename Body>
locus_status with_tables(const locus_profile* handle, Body body) {
  return guarded([&] {
    LOCUS_CHECK(check_pointer(handle, "the profile"));
    return body(handle->data);
  });
}

}  // namespace locus::capi
