#include "output/report/counts.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "output/csv.h"
#include "output/json.h"
#include "output/layout.h"

namespace locus::output {
namespace {

// An event that says most when it is set against another.
struct CountRatio {
  std::string_view event;
  std::string_view base;
  double factor;
  std::string_view words;
};

constexpr auto kCountRatios = std::to_array<CountRatio>({
    {"instructions", "cycles", 1, " per cycle"},
    {"cycles", "task-clock", 1, " GHz"},
    {"branch-misses", "branches", 100, "% of branches"},
    {"cache-misses", "cache-references", 100, "% of references"},
});

double counted_value(const CountRow& row) { return static_cast<double>(row.count.value_or(0)) * row.scale; }

// Empty if there is none.
std::string exact_count(const CountRow& row) {
  if (!row.count) return "";
  return row.scale == 1 ? std::to_string(*row.count) : fmt::format("{}", counted_value(row));
}

std::string readable_count(const CountRow& row) {
  if (!row.count) {
    std::string words(row.status);
    std::replace(words.begin(), words.end(), '_', ' ');
    return words;
  }
  if (row.unit == "ns" && row.scale == 1) return fmt::format("{:.2f} ms", counted_value(row) / 1e6);
  const std::string number =
      row.scale == 1 ? with_commas(*row.count) : fmt::format("{:.2f}", counted_value(row));
  return row.unit.empty() ? number : number + " " + row.unit;
}

std::string count_rate(const CountRow& row, const CountTable& table) {
  if (!row.count || table.duration_ns == 0) return "";
  const std::string_view name = std::string_view(row.event).substr(0, row.event.find(':'));
  for (const CountRatio& ratio : kCountRatios) {
    if (ratio.event != name) continue;
    const std::string base_event = std::string(ratio.base) + row.event.substr(name.size());
    for (const CountRow& base : table.rows) {
      if (base.event == base_event && base.cpu == row.cpu && base.user_only == row.user_only &&
          counted_value(base) > 0)
        return fmt::format("{:.2f}{}", ratio.factor * counted_value(row) / counted_value(base), ratio.words);
    }
  }
  const double per_ns = counted_value(row) / static_cast<double>(table.duration_ns);
  if (row.unit == "ns") return fmt::format("{:.2f} CPUs", per_ns);
  const double rate = per_ns * 1e9;
  return (rate < 100 ? fmt::format("{:.2f}", rate)
                     : with_commas(static_cast<uint64_t>(std::min(rate, 1e19)))) +
         "/s";
}

std::string count_remark(const CountRow& row) {
  if (!row.count) return "";
  std::string remark = row.user_only ? "user code only" : "";
  if (row.running_ns < row.enabled_ns) {
    remark += fmt::format("{}scaled from {} of the time", remark.empty() ? "" : "; ",
                          format_share(row.running_ns, row.enabled_ns));
  }
  return remark;
}

void write_count_reasons(const CountTable& table, Sink& out) {
  constexpr size_t kProseWidth = 100;
  std::map<std::string, std::string> events_by_reason;
  for (const CountRow& row : table.rows) {
    if (row.reason.empty()) continue;
    std::string& events = events_by_reason[row.reason];
    events += (events.empty() ? "" : ", ") + row.event;
  }
  for (const auto& [reason, events] : events_by_reason) {
    out.print("\n{}:\n", printable(events));
    for (const std::string_view line : split(reason, '\n'))
      write_wrapped(out, "  ", printable(line), kProseWidth);
  }
}

std::string_view table_kind(const CountTable& table) { return table.is_total ? "total" : "interval"; }

}  // namespace

void write_counts_text(const CountTable& table, Sink& out) {
  if (!table.is_first) out.write("\n");
  if (table.is_total) {
    out.print("{}: {} elapsed\n", printable(table.target), format_duration(table.duration_ns));
  } else {
    out.print("{:.3f} s to {:.3f} s\n", static_cast<double>(table.time_ns - table.duration_ns) / 1e9,
              static_cast<double>(table.time_ns) / 1e9);
  }
  const bool per_cpu = std::any_of(table.rows.begin(), table.rows.end(),
                                   [](const CountRow& row) { return row.cpu.has_value(); });
  TextTable text;
  if (per_cpu) text.add_column("CPU", TextTable::Style::number);
  text.add_column("Count", TextTable::Style::number);
  for (const char* title : {"Event", "Rate", ""}) text.add_column(title, TextTable::Style::text);
  for (const CountRow& row : table.rows) {
    if (!table.is_total && !row.reason.empty()) continue;
    std::vector<std::string> cells = {readable_count(row), row.event, count_rate(row, table),
                                      count_remark(row)};
    if (per_cpu) cells.insert(cells.begin(), row.cpu ? std::to_string(*row.cpu) : "");
    text.add_row(cells);
  }
  text.write(out, kNoWidthLimit);
  if (table.is_total) write_count_reasons(table, out);
}

void write_counts_json(const CountTable& table, Sink& out) {
  JsonWriter json(out);
  json.begin_object().key("kind").text(table_kind(table)).key("target").text(table.target);
  json.key("time_ns").number(table.time_ns).key("duration_ns").number(table.duration_ns);
  json.key("counts").begin_array();
  for (const CountRow& row : table.rows) {
    json.begin_object().key("event").text(row.event).key("cpu").raw(row.cpu ? std::to_string(*row.cpu)
                                                                            : "null");
    json.key("status").text(row.status).key("value").raw(row.count ? exact_count(row) : "null");
    json.key("unit").text_or_null(row.unit).key("raw").number(row.raw);
    json.key("enabled_ns").number(row.enabled_ns).key("running_ns").number(row.running_ns);
    json.key("user_only").boolean(row.user_only).key("reason").text_or_null(row.reason).end_object();
  }
  json.end_array().end_object();
  out.write("\n");
}

void write_counts_csv(const CountTable& table, Sink& out) {
  if (table.is_first)
    out.write("kind,time_ns,duration_ns,event,cpu,status,value,unit,raw,enabled_ns,running_ns,user_only\n");
  for (const CountRow& row : table.rows) {
    out.print("{},{},{},{},{},{},{},{},{},{},{},{}\n", table_kind(table), table.time_ns, table.duration_ns,
              csv_text(row.event), row.cpu ? std::to_string(*row.cpu) : "", row.status, exact_count(row),
              csv_text(row.unit), row.raw, row.enabled_ns, row.running_ns, row.user_only);
  }
}

}  // namespace locus::output
