#include "store/server/queries.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/clock.h"

namespace locus::store {
namespace {

// To be appended to another condition; empty if there are no patterns.
std::string and_any_of(std::string_view column, const std::vector<std::string>& patterns,
                       std::string_view suffix = "") {
  std::vector<std::string> choices;
  choices.reserve(patterns.size());
  for (const std::string& pattern : patterns)
    choices.push_back(clickhouse::matches(column, pattern + std::string(suffix)));
  return choices.empty() ? "" : fmt::format(" AND ({})", fmt::join(choices, " OR "));
}

std::string label_column(const std::string& key) {
  return fmt::format("label_values[indexOf(label_keys, {})]", clickhouse::literal(key));
}

}  // namespace

Queries::Queries(std::string table, const query::Filter& filter, const Minutes& minutes)
    : table_(std::move(table)),
      of_recordings_(fmt::format("minute >= toDateTime({}) AND minute <= toDateTime({}){}", minutes.begin,
                                 minutes.end - 1, and_any_of("host", filter.hosts))),
      of_processes_("event != ''" + and_any_of("process", filter.comms) +
                    and_any_of("container", filter.containers, "*")) {
  for (const auto& [key, values] : filter.labels) of_recordings_ += and_any_of(label_column(key), values);
  if (!filter.containers.empty()) of_processes_ += " AND container != ''";
}

// A row that was sent twice may be there twice, even on two shards.
std::string Queries::first_copies(std::string_view condition) const {
  return fmt::format(
      "PREWHERE {0} AND {1} AND copy GLOBAL IN (SELECT argMax(copy, version) FROM {2} WHERE {0} AND {1} "
      "GROUP BY id)",
      of_recordings_, condition, table_);
}

std::string Queries::overview() const {
  return fmt::format(
      "SELECT toUInt32(min(minute)), toUInt32(max(minute)), uniqExact(host), sum(lost), sum(unsampled_ns), "
      "sum(unread_scripts) FROM {} {}",
      table_, first_copies(fmt::format("(event = '' OR {})", of_processes_)));
}

void Queries::group_by(const Grain& grain, uint32_t first_minute) {
  using query::Key;
  const auto has = [&](Key key) { return std::ranges::count(grain.keys, key) > 0; };
  const auto text_if = [](bool is_wanted, const char* column) { return is_wanted ? column : "''"; };
  std::string keys = has(Key::label) ? "label_keys" : "emptyArrayString()";
  std::string values = has(Key::label) ? "label_values" : keys;
  if (!grain.arguments.label_keys.empty()) {
    std::vector<std::string> names;
    std::vector<std::string> columns;
    for (const std::string& key : grain.arguments.label_keys) {
      names.push_back(clickhouse::literal(key));
      columns.push_back(label_column(key));
    }
    keys = fmt::format("[{}]", fmt::join(names, ", "));
    values = fmt::format("[{}]", fmt::join(columns, ", "));
  }
  const uint64_t step = has(Key::time) ? grain.arguments.time_step_ns / kSecond : UINT32_MAX;
  columns_ = {fmt::format("toUInt32(intDiv(toUInt32(minute) - {}, {}))", first_minute, step),
              text_if(has(Key::host), "host"),
              keys,
              values,
              text_if(has(Key::container), "container"),
              text_if(has(Key::process) || has(Key::comm), "process"),
              "event",
              "wait",
              "is_idle",
              "unit",
              "is_interval",
              "frequency",
              "period"};
  std::vector<std::string> varying = columns_;
  std::erase_if(varying, [&](const std::string& column) {
    return column == "''" || column == "emptyArrayString()" || column.starts_with("[unhex");
  });
  group_ = fmt::format("cityHash64({})", fmt::join(varying, ", "));
}

std::string Queries::groups() const {
  std::string list;
  for (size_t i = 0; i < columns_.size(); ++i) list += fmt::format(", any({}) AS c{}", columns_[i], i);
  return fmt::format("SELECT {} AS g{} FROM {} {} GROUP BY g", group_, list, table_,
                     first_copies(of_processes_));
}

std::string Queries::amounts(bool has_period, std::optional<uint64_t> only_group) const {
  const std::string condition = fmt::format("{} AND period {} 0", of_processes_, has_period ? "!=" : "=");
  const std::string_view more_sums = has_period ? "" : ", sum(w), sum(b), sum(v)";
  const std::string_view more_arrays = has_period ? "" : ", weights AS w, blocks AS b, variances AS v";
  if (only_group) {
    return fmt::format(
        "SELECT toUInt64({0}), s, sum(n){1} FROM {2} ARRAY JOIN stacks AS s, counts AS n{3} {4} GROUP BY s",
        *only_group, more_sums, table_, more_arrays,
        first_copies(fmt::format("{} AND {} = {}", condition, group_, *only_group)));
  }
  // As an array, the number is worked out once for each row.
  return fmt::format(
      "SELECT g, s, sum(n){} FROM {} ARRAY JOIN arrayResize(emptyArrayUInt64(), length(stacks), {}) AS g, "
      "stacks AS s, counts AS n{} {} GROUP BY g, s",
      more_sums, table_, group_, more_arrays, first_copies(condition));
}

}  // namespace locus::store
