// What `locus export` tells each format.
#pragma once

#include "query/weight.h"

namespace locus::output {

struct ExportOptions {
  // For a format that has one number for each stack, or that opens with one of its two.
  query::Weighting weighting = query::Weighting::automatic;
};

}  // namespace locus::output
