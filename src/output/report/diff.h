// `locus diff`, as text or JSON. docs/comparing.md describes both.
#pragma once

#include "output/json.h"
#include "output/layout.h"
#include "query/comparison.h"

namespace locus::output {

struct DiffOptions {
  std::optional<double> fail_above;
  size_t max_rows = SIZE_MAX;
  size_t width = kNoWidthLimit;
};

void write_diff_text(const query::Comparison& comparison, const DiffOptions& options, Sink& out);
void write_diff_json(const query::Comparison& comparison, const query::Symbols& symbols,
                     const DiffOptions& options, Sink& out);

// An object of before, after, change, low, high and significant.
void write_estimate(const query::Estimate& estimate, JsonWriter& json);

// A line for each function that has grown by more than `percent` of the total before.
std::vector<std::string> describe_growth(const query::Comparison& comparison, double percent);

}  // namespace locus::output
