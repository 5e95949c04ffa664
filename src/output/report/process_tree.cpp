#include "output/report/process_tree.h"

#include "base/text.h"
#include "output/csv.h"
#include "output/report/data_rows.h"
#include "output/summary.h"
#include "query/commands.h"
#include "query/process_tree.h"

namespace locus::output {
namespace {

DataRow process_row(const query::ProcessNode& node, const profile::Process& process,
                    const query::Commands& commands) {
  return {{"depth", std::to_string(node.depth)},
          {"pid", std::to_string(process.pid)},
          {"parent_pid", process.parent_pid != 0 ? std::to_string(process.parent_pid) : ""},
          {"process", process.name, false},
          {"command", query::command_line(process), false},
          {"short_command", commands.shorten(process), false},
          {"start_ns", std::to_string(node.start_ns)},
          {"wall_ns", std::to_string(node.wall_ns)},
          {"cpu_ns", std::to_string(node.cpu_ns)},
          {"total_cpu_ns", std::to_string(node.total_cpu_ns)}};
}

void write_tree_table(const profile::Profile& profile, const std::vector<query::ProcessNode>& nodes,
                      size_t width, Sink& out) {
  constexpr uint32_t kDeepestIndent = 12;
  const query::Commands commands(profile);
  TextTable table;
  for (const char* title : {"Start", "Wall", "CPU", "Subtree", "PID"})
    table.add_column(title, TextTable::Style::number);
  table.add_column("Command", TextTable::Style::text);
  for (const query::ProcessNode& node : nodes) {
    const profile::Process& process = profile.processes[node.process];
    table.add_row({format_duration(node.start_ns), format_duration(node.wall_ns),
                   node.cpu_ns > 0 ? format_duration(node.cpu_ns) : "",
                   node.total_cpu_ns > 0 ? format_duration(node.total_cpu_ns) : "",
                   std::to_string(process.pid), commands.shorten(process)},
                  std::string(size_t{2} * std::min(node.depth, kDeepestIndent), ' '));
  }
  out.write("\n");
  table.write(out, width);
}

void write_tree_csv(const DataRow& names, const std::vector<DataRow>& rows, Sink& out) {
  for (const Datum& datum : names) out.print("{}{}", datum.name, &datum == &names.back() ? "\n" : ",");
  for (const DataRow& row : rows) {
    for (const Datum& datum : row)
      out.print("{}{}", datum.is_number ? datum.value : csv_text(datum.value),
                &datum == &row.back() ? "\n" : ",");
  }
}

}  // namespace

void write_process_tree(const profile::Profile& profile, const query::Summary& summary,
                        const ReportOptions& options, std::string_view format, Sink& out) {
  std::vector<query::ProcessNode> nodes = query::find_process_tree(profile);
  const size_t count = nodes.size();
  double all_ns = 0;
  for (const query::ProcessNode& node : nodes) all_ns += static_cast<double>(node.cpu_ns);
  std::erase_if(nodes, [&](const query::ProcessNode& node) {
    return 100 * static_cast<double>(node.total_cpu_ns) < options.min_percent * all_ns;
  });
  nodes.resize(std::min(nodes.size(), options.max_rows));
  if (format == "text") {
    write_summary(profile, summary, options.width, out);
    write_tree_table(profile, nodes, options.width, out);
    if (nodes.size() < count)
      out.print("{}\n", count_of(count - nodes.size(), "more process", "more processes"));
    return;
  }
  const query::Commands commands(profile);
  std::vector<DataRow> rows;
  rows.reserve(nodes.size());
  for (const query::ProcessNode& node : nodes)
    rows.push_back(process_row(node, profile.processes[node.process], commands));
  if (format == "csv") return write_tree_csv(process_row({}, {}, commands), rows, out);
  JsonWriter json(out);
  write_summary_members(profile, summary, json.begin_object().key("summary").begin_object());
  json.end_object().key("view").text("process-tree").key("hidden_rows").number(count - nodes.size());
  write_rows(rows, json.key("processes"));
  json.end_object();
  out.write("\n");
}

}  // namespace locus::output
