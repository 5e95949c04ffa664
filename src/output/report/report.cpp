#include "output/report/report.h"

namespace locus::output {
namespace {

// In a tree no row outweighs its parent, so what is left out is whole subtrees.
void apply_limits(const ReportOptions& options, Section& section) {
  const bool by_self = options.view == View::flat && !options.by_total;
  // A small function has callers too: theirs is a share of the function, not of the profile.
  query::Metric whole = section.metric;
  if (options.view == View::callers) {
    whole.amount = {};
    for (const query::Row& row : section.rows) whole.amount += row.depth == 0 ? row.total : query::Amount{};
  }
  size_t kept = 0;
  for (const query::Row& row : section.rows) {
    if (kept < options.max_rows && percent_of(by_self ? row.self : row.total, whole) >= options.min_percent) {
      section.rows[kept++] = row;
    } else {
      ++section.hidden_rows;
      section.hidden_self += row.self;
    }
  }
  section.rows.resize(kept);
}

}  // namespace

double percent_of(const query::Amount& part, const query::Metric& metric) {
  const query::Amount& whole = metric.amount;
  return whole.weight != 0 ? 100.0 * static_cast<double>(part.weight) / static_cast<double>(whole.weight)
                           : 100.0 * static_cast<double>(part.samples) / static_cast<double>(whole.samples);
}

Result<Report> make_report(query::Grouping& grouping, const ReportOptions& options,
                           const query::Summary& summary, std::span<const query::CallerTotal> callers) {
  Report report{grouping, options, summary};
  std::vector<query::SymbolId> callees;
  if (options.view == View::callers && summary.samples > 0) {
    LOCUS_ASSIGN(callees, grouping.symbols().find(options.function));
  }
  bool any_row = false;
  for (query::Metric& metric : query::find_metrics(grouping.profile()).metrics) {
    if (metric.amount.samples == 0) continue;
    Section& section = report.sections.emplace_back(Section{std::move(metric)});
    section.rows = options.view == View::flat
                       ? query::flat_rows(grouping, section.metric, options.by_total, options.spread, callers)
                   : options.view == View::tree ? query::tree_rows(grouping, section.metric)
                                                : query::caller_rows(grouping, section.metric, callees);
    if (options.view == View::flat && section.metric.is_interval)
      section.waits = query::describe_row_waits(grouping, section.metric);
    section.blocks = query::describe_row_blocks(grouping, section.metric);
    any_row = any_row || !section.rows.empty();
    apply_limits(options, section);
  }
  if (!callees.empty() && !any_row)
    return fail("'{}' is in no stack that the filters leave", options.function);
  return report;
}

}  // namespace locus::output
