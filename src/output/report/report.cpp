#include "output/report/report.h"

#include <algorithm>

namespace locus::output {
namespace {

// How many of some flat rows, in their order, are worth reading.
size_t count_rows_that_matter(std::span<const query::Row> rows, bool by_total, size_t most) {
  constexpr size_t kShortTable = 20;
  constexpr size_t kFirstRows = 10;
  if (rows.size() <= std::min(kShortTable, most)) return rows.size();
  query::Metric whole;
  for (const query::Row& row : rows) whole.amount += row.self;
  const auto share = [&](size_t row) {
    return percent_of(by_total ? rows[row].total : rows[row].self, whole);
  };
  // Where all rows are small, the first still say what is there.
  const auto matters = [&](size_t row) {
    return share(row) >= 0.5 || (row < kFirstRows && share(row) >= share(0) / 10);
  };
  size_t count = 1;
  while (count < std::min(rows.size(), most) && matters(count)) ++count;
  return count;
}

// Each step of time is judged as a table of its own.
std::vector<bool> find_rows_that_matter(const Report& report, std::span<const query::Row> rows) {
  const auto time_of = [&](const query::Row& row) { return report.grouping.tasks()[row.task].time_ns; };
  const size_t most = report.grouping.has(query::Key::time) ? 5 : 100;
  std::vector<bool> matters;
  while (!rows.empty()) {
    const auto step = static_cast<size_t>(
        std::ranges::find_if(rows, [&](const query::Row& row) { return time_of(row) != time_of(rows[0]); }) -
        rows.begin());
    const size_t count = count_rows_that_matter(rows.first(step), report.options.by_total, most);
    matters.insert(matters.end(), count, true);
    matters.insert(matters.end(), step - count, false);
    rows = rows.subspan(step);
  }
  return matters;
}

// In a tree no row outweighs its parent, so what is left out is whole subtrees.
void apply_limits(const Report& report, Section& section) {
  const ReportOptions& options = report.options;
  const std::vector<bool> matters = options.stops_at_small_rows ? find_rows_that_matter(report, section.rows)
                                                                : std::vector(section.rows.size(), true);
  const bool by_self = options.view == View::flat && !options.by_total;
  // A small function has callers too: theirs is a share of the function, not of the profile.
  query::Metric whole = section.metric;
  if (options.view == View::callers) {
    whole.amount = {};
    for (const query::Row& row : section.rows) whole.amount += row.depth == 0 ? row.total : query::Amount{};
  }
  size_t kept = 0;
  for (const query::Row& row : section.rows) {
    if (kept < options.max_rows && matters[static_cast<size_t>(&row - section.rows.data())] &&
        percent_of(by_self ? row.self : row.total, whole) >= options.min_percent) {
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
    LOCUS_ASSIGN(callees, query::find_symbols(grouping.symbols(), options.function));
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
    if (grouping.has(query::Key::time))
      std::ranges::stable_sort(section.rows, {},
                               [&](const query::Row& row) { return grouping.tasks()[row.task].time_ns; });
    apply_limits(report, section);
  }
  if (!callees.empty() && !any_row && !(options.asks_for_live_blocks && report.sections.empty()))
    return fail("'{}' is in no stack that the filters leave", options.function.text);
  return report;
}

}  // namespace locus::output
