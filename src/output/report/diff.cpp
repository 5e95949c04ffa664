#include "output/report/diff.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "output/summary.h"

namespace locus::output {
namespace {

using query::Comparison;
using query::Estimate;

std::string format_mean(const Comparison& comparison, double weight) {
  constexpr double kLargest = 1.8e19;  // an interval may reach beyond 64 bits
  const auto whole = static_cast<uint64_t>(std::min(std::round(std::abs(weight)), kLargest));
  return whole == 0 ? "0" : format_weight(comparison.metric, whole);
}

std::string format_change(const Comparison& comparison, double weight) {
  const std::string size = format_mean(comparison, weight);
  return size == "0" ? size : (weight < 0 ? "-" : "+") + size;
}

std::string format_interval(const Comparison& comparison, const Estimate& estimate) {
  return fmt::format("[{}, {}]", format_change(comparison, estimate.low),
                     format_change(comparison, estimate.high));
}

std::string_view verdict_on(const Comparison& comparison, const Estimate& estimate) {
  if (!estimate.is_significant()) return "~";
  if (comparison.metric.is_time()) return estimate.change() > 0 ? "slower" : "faster";
  return estimate.change() > 0 ? "more" : comparison.metric.unit == profile::Unit::bytes ? "less" : "fewer";
}

bool had_nothing(const Comparison& comparison) { return comparison.total.before == 0; }

std::string describe_side(const Comparison& comparison, bool after, std::string (*quote)(std::string_view)) {
  uint64_t samples = 0;
  std::string path;
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    if (comparison.runs[run].is_after != after) continue;
    samples += comparison.run_totals[run].samples;
    path = comparison.runs[run].path;
  }
  const size_t runs = comparison.run_count(after);
  return fmt::format("{} of {} {}, from {}",
                     format_mean(comparison, after ? comparison.total.after : comparison.total.before),
                     quote(comparison.metric.name),
                     runs > 1 ? fmt::format("on average in {} runs", runs) : "in " + quote(path),
                     count_of(samples, "sample", "samples"));
}

std::string describe_change(const Comparison& comparison) {
  const Estimate& total = comparison.total;
  return fmt::format(
      "{} ({}) {}: {}", format_change(comparison, total.change()),
      had_nothing(comparison) ? "from nothing" : fmt::format("{:+.1f}%", 100 * total.change() / total.before),
      format_interval(comparison, total),
      total.is_significant() ? verdict_on(comparison, total) : "within noise");
}

std::string describe_noise(const Comparison& comparison) {
  const bool has_runs = comparison.runs.size() > 2;
  std::string covered = "sampling";
  if (has_runs)
    covered += comparison.drift > 0 ? ", the variation between runs," : " and the variation between runs";
  if (comparison.drift > 0)
    covered += fmt::format(" and up to {:g}% of drift in the machine's speed", comparison.drift * 100);
  return fmt::format("the 95% intervals cover {}{}", covered,
                     has_runs ? "" : "; with several runs a side, their variation too");
}

// All but the name.
std::vector<std::string> figures_of(const Comparison& comparison, const query::FunctionChange& each) {
  return {format_mean(comparison, each.self.before),
          format_mean(comparison, each.self.after),
          format_change(comparison, each.self.change()),
          format_interval(comparison, each.self),
          std::string(verdict_on(comparison, each.self)),
          fmt::format("{:.1f}%", each.share.after),
          fmt::format("{:+.1f} ±{:.1f}", each.share.change(), each.share.high - each.share.change())};
}

std::span<const query::FunctionChange> shown_functions(const Comparison& comparison,
                                                       const DiffOptions& options) {
  return std::span(comparison.functions).first(std::min(options.max_rows, comparison.functions.size()));
}

std::string count_changes(const Comparison& comparison) {
  const auto significant = std::ranges::count_if(comparison.functions,
                                                 [](const auto& each) { return each.self.is_significant(); });
  return fmt::format("{} of {} changed beyond noise", with_commas(static_cast<uint64_t>(significant)),
                     count_of(comparison.functions.size(), "function", "functions"));
}

// Within it, nothing is a link, a mention or HTML.
std::string code_span(std::string_view raw) {
  const std::string text = printable(raw);
  std::string fence = "`";
  while (text.find(fence) != std::string::npos) fence += '`';
  const std::string_view space = fence.size() > 1 || text.empty() ? " " : "";
  return fmt::format("{0}{1}{2}{1}{0}", fence, space, text);
}

// A table is cut at its bars before its code spans are found.
std::string code_cell(std::string_view name) {
  constexpr size_t kWidestName = 120;
  std::string cell;
  for (const char each : code_span(shorten_function(printable(name), kWidestName))) {
    if (each == '|') cell += cell.ends_with('\\') ? " \\" : "\\";
    cell += each;
  }
  return cell;
}

void write_diff_side(const Comparison& comparison, bool after, JsonWriter& json) {
  json.key(after ? "after" : "before").begin_array();
  for (size_t run = 0; run < comparison.runs.size(); ++run) {
    if (comparison.runs[run].is_after != after) continue;
    json.begin_object().key("file").text(comparison.runs[run].path);
    json.key("samples").number(comparison.run_totals[run].samples);
    json.key("weight").number(comparison.run_totals[run].weight).end_object();
  }
  json.end_array();
}

}  // namespace

void write_diff_text(const Comparison& comparison, const DiffOptions& options, Sink& out) {
  write_wrapped(out, "Before    ", describe_side(comparison, false, printable), options.width);
  write_wrapped(out, "After     ", describe_side(comparison, true, printable), options.width);
  for (const query::Match& match : options.matches)
    write_wrapped(out, "Matched   ", describe_match(match), options.width);
  write_wrapped(out, "Change    ", describe_change(comparison), options.width);
  write_wrapped(out, "Noise     ", describe_noise(comparison), options.width);
  out.write("\n");
  // In a narrow terminal the names matter more than what can be worked out.
  const bool is_wide = options.width >= 120;
  TextTable table;
  const auto fitting = [&](std::vector<std::string> cells) {
    if (is_wide) return cells;
    cells.erase(cells.begin() + 5);
    cells.erase(cells.begin() + 1);
    return cells;
  };
  for (const std::string& title :
       fitting({"before", "after", "change", "interval", "", "share", "share change"}))
    table.add_column(title, TextTable::Style::number);
  table.add_column("function", TextTable::Style::function);

  for (const query::FunctionChange& each : shown_functions(comparison, options)) {
    std::vector<std::string> cells = figures_of(comparison, each);
    cells.push_back(comparison.names.functions[each.function].name);
    table.add_row(fitting(std::move(cells)));
  }
  table.write(out, options.width);
  out.write("\n");
  write_wrapped(out, "",
                fmt::format("{}; ~ marks the others.{}", count_changes(comparison),
                            options.max_rows < comparison.functions.size() ? " --limit 0 shows all." : ""),
                options.width);
}

void write_diff_markdown(const Comparison& comparison, const DiffOptions& options, Sink& out) {
  out.print("### {}: {}\n\n", code_span(comparison.metric.name), describe_change(comparison));
  const std::vector<std::string> grown = describe_growth(comparison, options, code_span);
  for (const std::string& line : grown) out.print("- **Failed:** {}\n", line);
  if (grown.empty() && (options.fail_above || options.fail_total_above))
    out.write("- **Passed:** nothing has grown beyond its limit\n");
  out.print("- Before: {}\n- After: {}\n", describe_side(comparison, false, code_span),
            describe_side(comparison, true, code_span));
  for (const query::Match& match : options.matches)
    out.print("- Matched: {}\n", code_span(describe_match(match)));
  out.write(
      "\n| function | before | after | change | interval | verdict | share | share change "
      "|\n|---|--:|--:|--:|--:|---|--:|--:|\n");
  for (const query::FunctionChange& each : shown_functions(comparison, options)) {
    out.print("| {} |", code_cell(comparison.names.functions[each.function].name));
    for (const std::string& cell : figures_of(comparison, each))
      out.print(" {} |", cell == "~" ? "within noise" : cell);
    out.write("\n");
  }
  out.print("\n{}; {}.\n", count_changes(comparison), describe_noise(comparison));
}

void write_estimate(const Estimate& estimate, JsonWriter& json) {
  json.begin_object().key("before").number(estimate.before).key("after").number(estimate.after);
  json.key("change")
      .number(estimate.change())
      .key("low")
      .number(estimate.low)
      .key("high")
      .number(estimate.high);
  json.key("significant").boolean(estimate.is_significant()).end_object();
}

void write_diff_json(const Comparison& comparison, const query::Symbols& symbols, const DiffOptions& options,
                     Sink& out) {
  const auto fails = [&](const query::FunctionChange& each) {
    return options.fail_above && comparison.has_grown(each, *options.fail_above);
  };
  JsonWriter json(out);
  json.begin_object().key("event").text(comparison.metric.name);
  json.key("unit").text(query::name_of(comparison.metric.unit));
  json.key("confidence").number(0.95).key("drift_percent").number(comparison.drift * 100).key("fail_above");
  options.fail_above ? json.number(*options.fail_above) : json.null();
  json.key("fail_total_above");
  options.fail_total_above ? json.number(*options.fail_total_above) : json.null();
  json.key("failed").boolean(!describe_growth(comparison, options, printable).empty());
  write_matches(options.matches, json);
  write_diff_side(comparison, false, json);
  write_diff_side(comparison, true, json);
  write_estimate(comparison.total, json.key("total"));
  json.key("functions").begin_array();
  for (const query::FunctionChange& each : shown_functions(comparison, options)) {
    const query::CommonFunction& function = comparison.names.functions[each.function];
    json.begin_object().key("function").text(function.name);
    json.key("kind").text(symbols.kind_name(function.example));
    json.key("samples_before").number(each.samples_before).key("samples_after").number(each.samples_after);
    write_estimate(each.self, json.key("self_weight"));
    write_estimate(each.share, json.key("self_percent"));
    json.key("failed").boolean(fails(each)).end_object();
  }
  json.end_array().end_object();
  out.write("\n");
}

std::vector<std::string> describe_growth(const Comparison& comparison, const DiffOptions& options,
                                         const std::function<std::string(std::string_view)>& quote) {
  std::vector<std::string> lines;
  if (options.fail_total_above && comparison.has_total_grown(*options.fail_total_above))
    lines.push_back(fmt::format("the total has grown: {} (limit: {:g}%)", describe_change(comparison),
                                *options.fail_total_above));
  if (!options.fail_above) return lines;
  const double percent = *options.fail_above;
  for (const query::FunctionChange& each : comparison.functions) {
    if (!comparison.has_grown(each, percent)) continue;
    lines.push_back(
        fmt::format("{} has grown by at least {}, {} (limit: {:g}%)",
                    quote(shorten_function(printable(comparison.names.functions[each.function].name), 100)),
                    format_mean(comparison, each.self.low),
                    had_nothing(comparison) ? "from nothing"
                                            : fmt::format("which is {:.1f}% of the total before",
                                                          100 * each.self.low / comparison.total.before),
                    percent));
  }
  return lines;
}

}  // namespace locus::output
