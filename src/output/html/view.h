// `locus view`: one HTML file that holds the viewer and a profile. The viewer's sources are in viewer/.
#pragma once

#include "output/sink.h"
#include "query/comparison.h"
#include "query/wall.h"
#include "symbolize/late_names.h"

namespace locus::output {

// What the page says about the recording as a whole.
struct ViewQuality {
  std::string text;  // as `locus info` prints it
  std::string json;  // the members of the report's summary
};

// To be called before any filter.
Result<ViewQuality> describe_quality(const profile::Profile& profile);

struct ViewOptions {
  std::string title;
  ViewQuality quality;
  bool with_source = false;  // the source and code of sampled functions, from this machine's files
  // For a differential view; it must have been made of the same profile.
  const query::Comparison* comparison = nullptr;
  query::IdleThreads idle;
  std::vector<std::pair<uint64_t, uint64_t>> resident_sizes;  // times and bytes
  symbolize::LateSearch search;
  // The files and filters that it was made with: each flag, or "" for a file, and its value, or "" for none.
  std::vector<std::pair<std::string, std::string>> arguments;
};

Result<void> write_view(const profile::Profile& profile, const query::Symbols& symbols,
                        const ViewOptions& options, Sink& out);

}  // namespace locus::output
