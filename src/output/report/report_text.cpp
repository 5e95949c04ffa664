// Reports for people: the summary, then a table for each event, with the longest names last.
#include <algorithm>

#include "base/text.h"
#include "output/report/fields.h"
#include "output/report/report.h"
#include "output/report/waits.h"
#include "output/summary.h"
#include "query/commands.h"
#include "query/waits.h"

namespace locus::output {
namespace {

using Style = TextTable::Style;

constexpr size_t kWidthOfFigures = 34;  // and a PID

// A field as a column of text. It may show a second field too, as in "file:line".
struct Heading {
  Field field;
  const char* title;
  Style style;
};

constexpr std::array<Heading, 21> kHeadings = {{
    {Field::time_ns, "From", Style::number},
    {Field::host, "Host", Style::text},
    {Field::label, "Labels", Style::text},
    {Field::container, "Container", Style::text},
    {Field::cpu, "CPU", Style::number},
    {Field::pid, "PID", Style::number},
    {Field::tid, "TID", Style::number},
    {Field::comm, "Name", Style::text},
    {Field::command, "Command", Style::text},
    {Field::type, "Type", Style::text},
    {Field::wait, "Wait", Style::text},
    {Field::lock, "Lock", Style::text},
    {Field::waker, "Woken by", Style::chain},
    {Field::language, "Language", Style::text},
    {Field::package, "Package", Style::text},
    {Field::image, "Image", Style::text},
    {Field::directory, "Directory", Style::text},
    {Field::file, "File", Style::text},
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

// In seconds, with all the digits in which steps differ.
std::string format_step(uint64_t time_ns, uint64_t step_ns) {
  int digits = 9;
  for (; digits > 0 && step_ns % 10 == 0; step_ns /= 10) --digits;
  return fmt::format("{:.{}f} s", static_cast<double>(time_ns) / 1e9, digits);
}

// Nothing if it is too small to matter.
std::string describe_error(const query::BlockEstimate& estimate, uint64_t bytes) {
  return estimate.margin > bytes / 100 ? "± " + format_memory(estimate.margin) : "";
}

std::string describe_section(const Section& section) {
  const query::Amount& amount = section.metric.amount;
  std::string title =
      fmt::format("{}: {}", printable(section.metric.name), count_of(amount.samples, "sample", "samples"));
  if (!section.blocks) return title;
  const std::string error = describe_error(section.blocks->all, amount.weight);
  return fmt::format("{} = {}{}{} in about {}", title, format_memory(amount.weight), error.empty() ? "" : " ",
                     error, count_of(section.blocks->all.count, "block", "blocks"));
}

class SectionText {
 public:
  SectionText(const Report& report, const Section& section)
      : report_(report), section_(section), commands_(report.grouping.profile()) {
    const std::vector<Field> fields = fields_of(report.grouping);
    for (const Heading& heading : kHeadings) {
      const bool in_root_row = is_tree() && !describes_frame(heading.field);
      if (std::find(fields.begin(), fields.end(), heading.field) == fields.end()) continue;
      if (heading.field == Field::file && !report.grouping.has(query::Key::file)) continue;
      (in_root_row ? root_headings_ : headings_).push_back(heading);
    }
  }

  void write(Sink& out) const {
    const size_t width = report_.options.width;
    TextTable table;
    for (const char* title : figure_titles()) table.add_column(title, Style::number);
    if (shows_calls()) {
      table.add_column("Mostly", Style::text);
      if (!has_lines()) table.add_column("Line", Style::text);
    }
    for (const Heading& heading : headings_) table.add_column(heading.title, heading.style);
    std::vector<std::string> leads(section_.rows.size());
    if (is_tree()) leads = tree_leads(section_.rows, std::max<size_t>(width, 70) / 5 - 12);
    for (size_t i = 0; i < leads.size(); ++i) table.add_row(cells(section_.rows[i]), std::move(leads[i]));
    table.write(out, width);
    write_hidden_rows(out);
    if (report_.grouping.has(query::Key::lock)) write_lock_users(report_, section_, out);
  }

 private:
  void write_hidden_rows(Sink& out) const {
    const size_t width = report_.options.width;
    if (section_.hidden_rows == 0) return;
    const std::string share = report_.options.view == View::callers
                                  ? ""
                                  : fmt::format(" with {} self", percent(section_.hidden_self));
    write_wrapped(out, "",
                  fmt::format("{}{}; --limit 0 shows all",
                              count_of(section_.hidden_rows, "more row", "more rows"), share),
                  width);
  }

  bool has_weights() const { return section_.metric.unit != profile::Unit::count; }
  const char* weight_title() const {
    constexpr std::array kByUnit = {"Events", "Time", "Bytes"};
    return kByUnit[static_cast<size_t>(section_.metric.unit)];
  }
  // Its figures are of a row's own samples.
  const query::RowBlocks* blocks() const {
    return section_.blocks && (!report_.options.by_total || !has_totals()) ? &*section_.blocks : nullptr;
  }
  bool counts_waits() const { return !is_tree() && report_.grouping.has_wait_key(); }
  bool has_lines() const { return report_.grouping.has(query::Key::line); }
  // Each row then says why its call waited, and in which line.
  bool shows_calls() const {
    return !section_.waits.empty() && !counts_waits() &&
           (has_lines() || report_.grouping.has(query::Key::function));
  }
  bool is_tree() const { return report_.options.view != View::flat; }
  bool has_totals() const { return report_.grouping.has_frame_key(); }
  std::string percent(const query::Amount& amount) const {
    return fmt::format("{:.1f}%", percent_of(amount, section_.metric));
  }

  std::vector<const char*> figure_titles() const {
    std::vector<const char*> titles = {"Self", "Total", "Samples"};
    if (is_tree()) titles = {"Total", "Self"};
    if (has_weights()) titles.push_back(weight_title());
    if (is_tree()) return titles;
    if (!has_totals()) titles = {"Share", "Samples", weight_title()};
    if (counts_waits()) {
      std::erase(titles, std::string_view("Samples"));
      titles.insert(titles.end(), {"Queued", "Count", "Median", "Longest"});
    }
    if (blocks() != nullptr) titles.insert(titles.end(), {"Error", "Blocks"});
    if (report_.options.spread) titles.insert(titles.end(), {"Min", "Mean", "Max"});
    return titles;
  }

  std::vector<std::string> figures(const query::Row& row) const {
    const std::string self = row.self.samples > 0 ? percent(row.self) : "";
    const bool by_total = report_.options.by_total || is_tree();
    const query::Amount& amount = by_total ? row.total : row.self;
    const std::string samples = with_commas(amount.samples);
    std::vector<std::string> cells = {self, percent(row.total), samples};
    if (is_tree()) cells = {percent(row.total), self};
    if (has_weights())
      cells.push_back(amount.samples > 0 ? format_weight(section_.metric, amount.weight) : "");
    if (is_tree()) return cells;
    if (!has_totals()) cells = {self, samples, format_weight(section_.metric, row.self.weight)};
    if (counts_waits()) {
      cells.erase(cells.begin() + (has_totals() ? 2 : 1));
      add_wait_figures(cells, query::waits_of_row(section_.waits, row));
    }
    if (blocks() != nullptr) {
      const query::BlockEstimate own = blocks()->of(row);
      cells.insert(cells.end(),
                   {describe_error(own, row.self.weight), own.count > 0 ? with_commas(own.count) : ""});
    }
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
        if (value.empty() || !(is_last || is_tree())) return get(Field::process);
        return display_width(value) + kWidthOfFigures <= report_.options.width
                   ? value
                   : commands_.shorten(
                         grouping.profile().processes
                             [grouping.profile().threads[grouping.tasks()[row.task].thread].process]);
      case Field::time_ns:
        return format_step(grouping.tasks()[row.task].time_ns, grouping.time_step_ns());
      case Field::language:
        return value.empty() ? "(native)" : value;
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
      case Field::type:
      case Field::file:
      case Field::directory:
      case Field::function:
        return value.empty() ? "[unknown]" : value;
      default:
        return value.empty() ? "?" : value;
    }
  }

  std::vector<std::string> cells(const query::Row& row) const {
    std::vector<std::string> cells = figures(row);
    if (shows_calls()) {
      const query::RowWaits& waits = query::waits_of_row(section_.waits, row);
      cells.emplace_back(waits.main_reason);
      if (!has_lines())
        cells.push_back(
            waits.main_line == 0 ? "" : fmt::format("{}:{}", base_name(waits.main_file), waits.main_line));
    }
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
  query::Commands commands_;
  std::vector<Heading> headings_;
  std::vector<Heading> root_headings_;
};

}  // namespace

void write_report_text(const Report& report, Sink& out) {
  const profile::Profile& profile = report.grouping.profile();
  const size_t width = report.options.width;
  write_summary(profile, report.summary, width, out);
  if (report.wall) write_wall_shares(*report.wall, width, out);
  if (!report.critical_path.empty()) {
    write_critical_path(report, out);
  } else if (report.sections.empty() && report.options.asks_for_live_blocks) {
    out.write("\nNo sampled block is live. A leak of a few times the mean or less can go unseen.\n");
  } else if (report.sections.empty() && report.grouping.has(query::Key::lock)) {
    out.write("\nNo thread waited for a lock.\n");
  } else if (const uint64_t kept = query::count_samples(profile); kept != report.summary.samples) {
    write_wrapped(
        out, "Filter    ",
        fmt::format("{} ({}); shares are of these", count_of(kept, "sample matches", "samples match"),
                    format_share(kept, report.summary.samples)),
        width);
  }
  for (const Section& section : report.sections) {
    out.write("\n");
    if (report.summary.events.size() > 1) write_wrapped(out, "", describe_section(section), width);
    if (report.options.view == View::callers) out.write("Each function is followed by its callers.\n");
    SectionText(report, section).write(out);
  }
}

}  // namespace locus::output
