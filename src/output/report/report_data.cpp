// Reports for programs. JSON and CSV have the same fields under the same names.
#include "base/text.h"
#include "output/csv.h"
#include "output/report/data_rows.h"
#include "output/report/fields.h"
#include "output/report/report.h"
#include "output/report/waits.h"
#include "output/summary.h"

namespace locus::output {
namespace {

void add_amount(std::vector<Datum>& data, const std::string& name, const query::Amount& amount,
                const query::Metric& metric) {
  data.push_back({name + "_percent", fmt::format("{:.4f}", percent_of(amount, metric))});
  data.push_back({name + "_samples", std::to_string(amount.samples)});
  data.push_back({name + "_weight", std::to_string(amount.weight)});
}

void add_spread(std::vector<Datum>& data, const std::string& name, const query::Spread& spread) {
  data.push_back({name + "_min", std::to_string(spread.min)});
  data.push_back({name + "_mean", std::to_string(spread.mean)});
  data.push_back({name + "_max", std::to_string(spread.max)});
}

// With no row, only the names mean anything.
std::vector<Datum> data_of(const Report& report, const std::vector<Field>& fields, const Section& section,
                           const query::Row* given) {
  const query::Metric& metric = section.metric;
  const query::Row row = given != nullptr ? *given : query::Row{};
  std::vector<Datum> data;
  if (report.options.view != View::flat) data.push_back({"depth", std::to_string(row.depth)});
  for (const Field field : fields) {
    data.push_back({std::string(name_of(field)),
                    given != nullptr ? value_of(field, report.grouping, row) : "", is_number(field)});
  }
  add_amount(data, "self", row.self, metric);
  add_amount(data, "total", row.total, metric);
  if (report.grouping.has_wait_key() && report.options.view == View::flat)
    add_wait_figures(data, query::waits_of_row(section.waits, row));
  if (report.options.view == View::flat &&
      std::ranges::any_of(report.sections, [](const Section& each) { return each.blocks.has_value(); })) {
    data.push_back({"self_allocations", section.blocks ? std::to_string(section.blocks->of(row).count) : ""});
    data.push_back({"self_error", section.blocks ? std::to_string(section.blocks->of(row).margin) : ""});
  }
  if (report.options.spread) {
    add_spread(data, "self", row.self_spread);
    add_spread(data, "total", row.total_spread);
  }
  return data;
}

}  // namespace

void write_report_json(const Report& report, Sink& out) {
  constexpr std::array<std::string_view, 3> kViews = {"flat", "tree", "callers"};
  const std::vector<Field> fields = fields_of(report.grouping);
  JsonWriter json(out);
  write_summary_members(report.grouping.profile(), report.summary,
                        json.begin_object().key("summary").begin_object());
  json.end_object()
      .key("view")
      .text(kViews[static_cast<size_t>(report.options.view)])
      .key("by")
      .begin_array();
  for (const query::Key key : report.grouping.keys()) json.text(query::kKeyNames[static_cast<size_t>(key)]);
  json.end_array().key("events").begin_array();
  for (const Section& section : report.sections) {
    json.begin_object().key("event").text(section.metric.name);
    json.key("samples")
        .number(section.metric.amount.samples)
        .key("weight")
        .number(section.metric.amount.weight);
    if (section.blocks)
      json.key("allocations")
          .number(section.blocks->all.count)
          .key("error")
          .number(section.blocks->all.margin);
    json.key("hidden_rows").number(section.hidden_rows).key("rows").begin_array();
    for (const query::Row& row : section.rows) {
      json.begin_object();
      write_members(data_of(report, fields, section, &row), json);
      if (report.grouping.has(query::Key::lock))
        write_lock_users(query::waits_of_row(section.waits, row), json);
      json.end_object();
    }
    json.end_array().end_object();
  }
  json.end_array();
  if (!report.critical_path.empty()) write_rows(critical_path_rows(report), json.key("critical_path"));
  json.end_object();
  out.write("\n");
}

void write_report_csv(const Report& report, Sink& out) {
  const std::vector<Field> fields = fields_of(report.grouping);
  out.write("event");
  for (const Datum& datum : data_of(report, fields, {{.amount = {1, 1}}}, nullptr))
    out.print(",{}", datum.name);
  out.write("\n");
  for (const Section& section : report.sections) {
    for (const query::Row& row : section.rows) {
      out.write(csv_text(section.metric.name));
      for (const Datum& datum : data_of(report, fields, section, &row)) {
        out.print(",{}", datum.is_number ? datum.value : csv_text(datum.value));
      }
      out.write("\n");
    }
  }
}

}  // namespace locus::output
