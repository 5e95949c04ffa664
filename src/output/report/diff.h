// `locus diff`, as text, Markdown or JSON. docs/comparing.md describes them.
#pragma once

#include "output/json.h"
#include "output/layout.h"
#include "query/comparison.h"
#include "query/pattern.h"

namespace locus::output {

struct DiffOptions {
  std::optional<double> fail_above;
  std::optional<double> fail_total_above;
  std::vector<query::Match> matches;
  size_t max_rows = SIZE_MAX;
  size_t width = kNoWidthLimit;
};

void write_diff_text(const query::Comparison& comparison, const DiffOptions& options, Sink& out);
void write_diff_markdown(const query::Comparison& comparison, const DiffOptions& options, Sink& out);
void write_diff_json(const query::Comparison& comparison, const query::Symbols& symbols,
                     const DiffOptions& options, Sink& out);

// An object of before, after, change, low, high and significant.
void write_estimate(const query::Estimate& estimate, JsonWriter& json);

// A line for each thing that fails a gate. `quote` is for the names in it.
std::vector<std::string> describe_growth(const query::Comparison& comparison, const DiffOptions& options,
                                         const std::function<std::string(std::string_view)>& quote);

}  // namespace locus::output
