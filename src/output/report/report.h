// `locus report`, as text, JSON or CSV. docs/reports.md describes all three.
#pragma once

#include "output/layout.h"
#include "query/critical_path.h"
#include "query/row_blocks.h"
#include "query/row_waits.h"
#include "query/rows.h"
#include "query/summary.h"

namespace locus::output {

enum class View : uint8_t { flat, tree, callers };

struct ReportOptions {
  std::vector<query::Key> keys = {query::Key::function};
  View view = View::flat;
  query::Pattern function;  // whose callers to show
  bool by_total = false;
  bool spread = false;
  bool asks_for_live_blocks = false;  // then finding none is an answer, not a mistake
  // Rows beyond these limits are left out, and counted.
  size_t max_rows = SIZE_MAX;
  double min_percent = 0;
  bool stops_at_small_rows = false;  // of a flat report
  size_t width = kNoWidthLimit;
};

// The report on one metric.
struct Section {
  query::Metric metric;
  std::vector<query::Row> rows;
  uint64_t hidden_rows = 0;
  query::Amount hidden_self;
  std::optional<query::RowBlocks> blocks;
  query::RowWaitsTable waits;  // of a flat report
};

struct Report {
  const query::Grouping& grouping;
  const ReportOptions& options;
  const query::Summary& summary;  // of all samples, before any filter
  std::vector<Section> sections;
  // Of the threads that are not idle, before any wait was left out for the sake of a key.
  std::optional<query::WallShares> wall;
  std::vector<query::PathStep> critical_path;
};

Result<Report> make_report(query::Grouping& grouping, const ReportOptions& options,
                           const query::Summary& summary, std::span<const query::CallerTotal> callers = {});

// Of the metric's weight; of its samples where a recording has no periods.
double percent_of(const query::Amount& part, const query::Metric& metric);

void write_report_text(const Report& report, Sink& out);
void write_report_json(const Report& report, Sink& out);
void write_report_csv(const Report& report, Sink& out);

}  // namespace locus::output
