// `locus sql`: runs statements over a profile.
#pragma once

#include "output/sink.h"
#include "profile/model.h"

namespace locus::output {

struct SqlOptions {
  std::string statements;
  std::string format;  // "text", "csv" or "json"
  size_t width = 0;
  std::string kept_path;  // where to keep the database, with what the statements add to it; or empty
};

// Writes the rows of each statement that has columns. One that SQLite cannot parse is wrong usage.
Result<void> run_sql(const profile::Profile& profile, const SqlOptions& options, Sink& out);

}  // namespace locus::output
