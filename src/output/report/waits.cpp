#include "output/report/waits.h"

#include "base/text.h"
#include "output/report/fields.h"
#include "query/commands.h"

namespace locus::output {
namespace {

// Smaller parts of a list for people are left out.
constexpr uint64_t kSmallestPart = 200;

void write_chains(std::string_view verb, const query::RowWaits::Chains& chains, uint64_t total_ns,
                  size_t width, Sink& out) {
  constexpr size_t kMostChains = 3;
  for (const auto& [chain, time_ns] : std::span(chains).first(std::min(chains.size(), kMostChains))) {
    if (time_ns < total_ns / kSmallestPart) return;
    write_wrapped(out,
                  fmt::format("  {:<11} {:>6} {:>8}  ", std::exchange(verb, ""),
                              format_share(time_ns, total_ns), format_duration(time_ns)),
                  printable(chain.empty() ? "[unknown]" : chain), width);
  }
}

std::string duration_or_nothing(uint64_t time_ns) { return time_ns == 0 ? "" : format_duration(time_ns); }

}  // namespace

void add_wait_figures(DataRow& data, const query::RowWaits& waits) {
  const auto if_known = [&](uint64_t number) { return waits.has_lengths ? std::to_string(number) : ""; };
  data.insert(data.end(), {{"total_ns", std::to_string(waits.total_ns)},
                           {"runnable_ns", if_known(waits.runnable_ns)},
                           {"count", if_known(waits.count)},
                           {"median_ns", if_known(waits.median_ns)},
                           {"longest_ns", if_known(waits.longest_ns)}});
}

void add_wait_figures(std::vector<std::string>& cells, const query::RowWaits& waits) {
  cells.insert(cells.end(),
               {duration_or_nothing(waits.runnable_ns), waits.count == 0 ? "" : with_commas(waits.count),
                duration_or_nothing(waits.median_ns), duration_or_nothing(waits.longest_ns)});
}

void write_lock_users(const query::RowWaits& waits, JsonWriter& json) {
  for (const auto& [name, chains] :
       {std::pair("waiters", &waits.waiters), std::pair("releasers", &waits.releasers)}) {
    std::vector<DataRow> rows;
    for (const auto& [chain, time_ns] : *chains)
      rows.push_back({{"calls", std::string(chain), false}, {"total_ns", std::to_string(time_ns)}});
    write_rows(rows, json.key(name));
  }
}

void write_lock_users(const Report& report, const Section& section, Sink& out) {
  constexpr size_t kMostLocks = 5;
  for (const query::Row& row : std::span(section.rows).first(std::min(section.rows.size(), kMostLocks))) {
    const query::RowWaits& waits = query::waits_of_row(section.waits, row);
    if (waits.total_ns <= section.metric.amount.weight / kSmallestPart) return;
    out.print("\n{}\n", elide(printable(value_of(Field::lock, report.grouping, row)), report.options.width));
    write_chains("waited in", waits.waiters, waits.total_ns, report.options.width, out);
    write_chains("released by", waits.releasers, waits.total_ns, report.options.width, out);
  }
}

void write_wall_shares(const query::WallShares& shares, size_t width, Sink& out) {
  std::vector<std::pair<uint64_t, std::string_view>> parts;
  uint64_t total_ns = 0;
  for (const auto& [name, time_ns] : shares.times) {
    parts.emplace_back(time_ns, name == "cpu" ? "waiting for a CPU" : name);
    total_ns += time_ns;
  }
  std::sort(parts.rbegin(), parts.rend());
  std::string text = format_duration(total_ns);
  if (shares.idle.count > 0)
    text += fmt::format(", without {}", count_of(shares.idle.count, "idle thread", "idle threads"));
  std::string_view separator = ":";
  for (const auto& [time_ns, name] : parts) {
    if (time_ns > total_ns / kSmallestPart)
      text += fmt::format("{} {} {}", std::exchange(separator, ","), format_share(time_ns, total_ns), name);
  }
  write_wrapped(out, "Time      ", text, width);
}

std::vector<DataRow> critical_path_rows(const Report& report) {
  const profile::Profile& profile = report.grouping.profile();
  std::vector<DataRow> rows;
  for (const query::PathStep& step : report.critical_path) {
    const profile::Thread& thread = profile.threads[step.thread];
    const profile::Process& process = profile.processes[thread.process];
    rows.push_back({{"pid", std::to_string(process.pid)},
                    {"tid", std::to_string(thread.tid)},
                    {"comm", thread.comm, false},
                    {"thread_name", thread.name, false},
                    {"command", query::command_line(process), false},
                    {"start_ns", std::to_string(step.first_ns)},
                    {"running_ns", std::to_string(step.running_ns)},
                    {"waiting_ns", std::to_string(step.waiting_ns)},
                    {"wait", std::string(step.main_reason), false}});
  }
  return rows;
}

void write_critical_path(const Report& report, Sink& out) {
  const profile::Profile& profile = report.grouping.profile();
  const query::Commands commands(profile);
  uint64_t total_ns = 0;
  for (const query::PathStep& step : report.critical_path) total_ns += step.running_ns + step.waiting_ns;
  TextTable table;
  for (const char* title : {"From", "Share", "Running", "Waiting"})
    table.add_column(title, TextTable::Style::number);
  table.add_column("Mostly", TextTable::Style::text);
  table.add_column("TID", TextTable::Style::number);
  table.add_column("Thread or command", TextTable::Style::text);
  const uint64_t smallest_ns =
      report.options.max_rows == SIZE_MAX
          ? 0
          : total_ns / std::max<uint64_t>(kSmallestPart, report.critical_path.size() * 2);
  uint64_t hidden = 0;
  uint64_t hidden_ns = 0;
  for (const query::PathStep& step : report.critical_path) {
    const uint64_t time_ns = step.running_ns + step.waiting_ns;
    if (time_ns < smallest_ns) {
      ++hidden;
      hidden_ns += time_ns;
      continue;
    }
    const profile::Thread& thread = profile.threads[step.thread];
    const profile::Process& process = profile.processes[thread.process];
    table.add_row({format_duration(step.first_ns), format_share(time_ns, total_ns),
                   duration_or_nothing(step.running_ns), duration_or_nothing(step.waiting_ns),
                   std::string(step.waiting_ns > step.running_ns ? step.main_reason : "running"),
                   std::to_string(thread.tid),
                   thread.tid == process.pid ? commands.shorten(process)
                   : thread.name.empty()     ? thread.comm
                                             : thread.name});
  }
  out.print("\nThe critical path is {} long.\n", format_duration(total_ns));
  table.write(out, report.options.width);
  if (hidden > 0)
    write_wrapped(out, "",
                  fmt::format("{} with {}; --limit 0 shows all",
                              count_of(hidden, "more thread", "more threads"), format_duration(hidden_ns)),
                  report.options.width);
}

}  // namespace locus::output
