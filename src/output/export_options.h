// What `locus export` tells each format.
#pragma once

#include "base/result.h"
#include "query/weight.h"

namespace locus::output {

struct ExportOptions {
  // For a format that has one number for each stack, or that opens with one of its two.
  query::Weighting weighting = query::Weighting::automatic;
  // For a format that reads the profiled binary.
  std::string binary;
  std::string sysroot;
  std::vector<std::string> debug_dirs;
  Warn warn;
};

}  // namespace locus::output
