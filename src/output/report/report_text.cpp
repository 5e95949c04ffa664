// Reports for people: the summary, then a table for each event, with the longest names last.
#include <algorithm>

#include "base/text.h"
#include "output/report/fields.h"
#include "output/report/report.h"
#include "output/summary.h"

namespace locus::output {
namespace {

using Style = TextTable::Style;

// A field as a column of text. It may show a second field too, as in "file:line".
struct Heading {
  Field field;
  const char* title;
  Style style;
};

constexpr std::array<Heading, 12> kHeadings = {{
    {Field::host, "Host", Style::text},
    {Field::label, "Labels", Style::text},
    {Field::container, "Container", Style::text},
    {Field::cpu, "CPU", Style::number},
    {Field::pid, "PID", Style::number},
    {Field::tid, "TID", Style::number},
    {Field::comm, "Name", Style::text},
    {Field::command, "Command", Style::text},
    {Field::image, "Image", Style::text},
    {Field::vma, "Address", Style::number},
    {Field::line, "Line", Style::text},
    {Field::function, "Function", Style::function},
}};

// The lines that lead to each row of a tree. An only child stays in its parent's column, so that a
// deep stack does not run off the screen.
std::vector<std::string> tree_leads(const std::vector<query::Row>& rows, size_t max_levels) {
  std::vector<bool> has_next(rows.size());
  std::vector<bool> seen;  // by depth, going up the page
  for (size_t i = rows.size(); i-- > 0;) {
    seen.resize(rows[i].depth + 1);
    has_next[i] = seen.back();
    seen.back() = true;
  }
  std::vector<std::string> leads;
  std::vector<bool> rails;          // whether the line of each fork so far goes on
  std::vector<size_t> rails_below;  // by depth: how many of them the children of that row have
  for (size_t i = 0; i < rows.size(); ++i) {
    const uint32_t depth = rows[i].depth;
    rails_below.resize(depth);
    rails.resize(depth == 0 ? 0 : rails_below.back());
    const size_t skipped = rails.size() - std::min(rails.size(), max_levels);
    std::string lead = skipped > 0 ? "…" : "";
    for (size_t level = skipped; level < rails.size(); ++level) lead += rails[level] ? "│ " : "  ";
    const bool is_only_child = depth > 0 && rows[i - 1].depth < depth && !has_next[i];
    if (depth > 0 && !is_only_child) {
      lead += has_next[i] ? "├ " : "└ ";
      rails.push_back(has_next[i]);
    }
    rails_below.push_back(rails.size());
    leads.push_back(std::move(lead));
  }
  return leads;
}

class SectionText {
 public:
  SectionText(const Report& report, const Section& section) : report_(report), section_(section) {
    const std::vector<Field> fields = fields_of(report.grouping);
    for (const Heading& heading : kHeadings) {
      const bool in_root_row = is_tree() && !describes_frame(heading.field);
      if (std::find(fields.begin(), fields.end(), heading.field) == fields.end()) continue;
      (in_root_row ? root_headings_ : headings_).push_back(heading);
    }
  }

  void write(Sink& out) const {
    const size_t width = report_.options.width;
    TextTable table;
    for (const char* title : figure_titles()) table.add_column(title, Style::number);
    for (const Heading& heading : headings_) table.add_column(heading.title, heading.style);
    std::vector<std::string> leads(section_.rows.size());
    if (is_tree()) leads = tree_leads(section_.rows, std::max<size_t>(width, 70) / 5 - 12);
    for (size_t i = 0; i < leads.size(); ++i) table.add_row(cells(section_.rows[i]), std::move(leads[i]));
    table.write(out, width);
    if (section_.hidden_rows == 0) return;
    const std::string share = report_.options.view == View::callers
                                  ? ""
                                  : fmt::format(" with {} self", percent(section_.hidden_self));
    write_wrapped(out, "",
                  fmt::format("{}{}; --limit 0 shows all",
                              count_of(section_.hidden_rows, "more row", "more rows"), share),
                  width);
  }

 private:
  bool is_tree() const { return report_.options.view != View::flat; }
  bool has_totals() const { return report_.grouping.has_frame_key(); }
  std::string percent(const query::Amount& amount) const {
    return fmt::format("{:.1f}%", percent_of(amount, section_.metric));
  }

  std::vector<const char*> figure_titles() const {
    if (is_tree()) return {"Total", "Self"};
    std::vector<const char*> titles = {"Self", "Total", "Samples"};
    constexpr std::array kWeightTitles = {"Events", "Time", "Bytes"};  // by unit
    if (!has_totals())
      titles = {"Share", "Samples", kWeightTitles[static_cast<size_t>(section_.metric.unit)]};
    if (report_.options.spread) titles.insert(titles.end(), {"Min", "Mean", "Max"});
    return titles;
  }

  std::vector<std::string> figures(const query::Row& row) const {
    const std::string self = row.self.samples > 0 ? percent(row.self) : "";
    if (is_tree()) return {percent(row.total), self};
    const bool by_total = report_.options.by_total;
    const std::string samples = with_commas((by_total ? row.total : row.self).samples);
    std::vector<std::string> cells = {self, percent(row.total), samples};
    if (!has_totals()) cells = {self, samples, format_weight(section_.metric, row.self.weight)};
    if (!report_.options.spread) return cells;
    const query::Spread& spread = by_total ? row.total_spread : row.self_spread;
    for (const uint64_t weight : {spread.min, spread.mean, spread.max})
      cells.push_back(format_weight(section_.metric, weight));
    return cells;
  }

  std::string shown(const Heading& heading, const query::Row& row) const {
    const query::Grouping& grouping = report_.grouping;
    const auto get = [&](Field field) { return value_of(field, grouping, row); };
    std::string value = get(heading.field);
    const bool is_last = &heading == &headings_.back();
    switch (heading.field) {
      case Field::comm:
        return grouping.has(query::Key::comm) || get(Field::thread_name).empty() ? value
                                                                                 : get(Field::thread_name);
      case Field::command:
        return value.empty() || !(is_last || is_tree()) ? get(Field::process) : value;
      case Field::label:
        return value.empty() ? "(none)" : value;
      case Field::container:
        return value.empty() ? "(none)" : value.substr(0, is_last ? value.size() : 12);
      case Field::image:
        return value.empty() ? "[unknown]" : is_last ? value : std::string(query::short_image_name(value));
      case Field::vma:
        return value.empty() ? "+" + get(Field::offset) : value;
      case Field::line:
        return value.empty() ? "?" : fmt::format("{}:{}", base_name(get(Field::file)), value);
      case Field::function:
        return value.empty() ? "[unknown]" : value;
      default:
        return value.empty() ? "?" : value;
    }
  }

  std::vector<std::string> cells(const query::Row& row) const {
    std::vector<std::string> cells = figures(row);
    for (const Heading& heading : headings_)
      cells.push_back(row.frame == profile::kNone ? "" : shown(heading, row));
    if (row.frame != profile::kNone) return cells;
    for (const Heading& heading : root_headings_) {
      if (!cells.back().empty()) cells.back() += ' ';
      if (heading.style == Style::number) cells.back().append(heading.title).append(" ");
      cells.back() += shown(heading, row);
    }
    return cells;
  }

  const Report& report_;
  const Section& section_;
  std::vector<Heading> headings_;
  std::vector<Heading> root_headings_;
};

}  // namespace

void write_report_text(const Report& report, Sink& out) {
  const profile::Profile& profile = report.grouping.profile();
  const size_t width = report.options.width;
  write_summary(profile, report.summary, width, out);
  if (const uint64_t kept = query::count_samples(profile); kept != report.summary.samples) {
    write_wrapped(
        out, "Filter    ",
        fmt::format("{} ({}); shares are of these", count_of(kept, "sample matches", "samples match"),
                    format_share(kept, report.summary.samples)),
        width);
  }
  for (const Section& section : report.sections) {
    out.write("\n");
    if (report.summary.events.size() > 1) {
      write_wrapped(out, "",
                    fmt::format("{}: {}", printable(section.metric.name),
                                count_of(section.metric.amount.samples, "sample", "samples")),
                    width);
    }
    if (report.options.view == View::callers) out.write("Each function is followed by its callers.\n");
    SectionText(report, section).write(out);
  }
}

}  // namespace locus::output
