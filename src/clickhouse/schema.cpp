#include "clickhouse/schema.h"

#include <fmt/ranges.h>

#include <array>
#include <set>

#include "base/text.h"
#include "clickhouse/row_binary.h"

namespace locus::clickhouse {
namespace {

struct TableDefinition {
  std::string_view name;
  std::string_view columns;
  std::string_view engine;
  std::string_view sharding_key;
};

// Rows are large and are looked up one by one, so the index is fine.
constexpr std::string_view kDictionaryEngine =
    "ReplacingMergeTree PARTITION BY month ORDER BY id SETTINGS index_granularity = 64";

// `samples` is the last, so whoever has it has all.
constexpr std::array<TableDefinition, 5> kTables = {{
    {"schema", "version UInt32, horizon UInt32", "MergeTree ORDER BY version", "version"},
    {ImageRow::kTable,
     "month UInt16, id UInt64, kind UInt8, path String, build_id String, content_id String, arch String, "
     "problem String, segments Array(UInt64)",
     kDictionaryEngine, "id"},
    {LocationRow::kTable,
     "month UInt16, id UInt64, image UInt64, file_offset UInt64, is_return_address UInt8, kind UInt8, "
     "is_dispatch UInt8, is_synthetic UInt8, language String, function_start UInt64, functions "
     "Array(String), files Array(String), lines Array(UInt32), first_lines Array(UInt32), executions "
     "Array(UInt8)",
     kDictionaryEngine, "id"},
    {StackRow::kTable, "month UInt16, id UInt64, ending UInt8, cut UInt8, locations Array(UInt64)",
     kDictionaryEngine, "id"},
    {SampleRow::kTable,
     "minute DateTime, id UInt64, copy UInt64, version UInt64, host String, label_keys Array(String), "
     "label_values Array(String), container String, process String, event String, wait String, is_idle "
     "UInt8, unit UInt8, is_interval UInt8, frequency UInt64, period UInt64, lost UInt64, unsampled_ns "
     "UInt64, unread_scripts UInt64, stacks Array(UInt64), counts Array(UInt32), weights Array(UInt64), "
     "blocks Array(Float32), variances Array(Float32)",
     "ReplacingMergeTree(version) PARTITION BY intDiv(toUInt32(minute), 86400) ORDER BY (minute, event, "
     "process, host, id) SETTINGS index_granularity = 64",
     "cityHash64(host)"},
}};

std::string on_cluster(const std::string& cluster) { return fmt::format(" ON CLUSTER `{}`", cluster); }

Result<Layout> find_tables(Client& client) {
  LOCUS_ASSIGN(const std::string rows,
               client.select(fmt::format("SELECT name, engine_full FROM system.tables WHERE database = '{}'",
                                         client.server().database)));
  Layout layout;
  std::set<std::string> names;
  LOCUS_TRY((read_rows<std::string, std::string>(rows, [&](const std::string& name, std::string_view engine) {
    names.insert(name);
    if (name != "all_samples") return;
    // "Distributed('NAME', ..."
    engine.remove_prefix(std::min(engine.find_first_not_of("'`", engine.find('(') + 1), engine.size()));
    layout.cluster = engine.substr(0, engine.find_first_of("'`,"));
  })));
  layout.has_tables = names.contains("samples");
  if ((layout.has_tables && !names.contains("schema")) ||
      (!layout.cluster.empty() && !is_plain_name(layout.cluster)))
    return Failure(
        Error{"the database has tables that are not locus's\nname another database in the URL", EACCES});
  return layout;
}

Result<void> read_version(Client& client, Layout& layout) {
  LOCUS_ASSIGN(const std::string rows, client.select("SELECT max(version), max(horizon) FROM " +
                                                     client.table(layout.table("schema"))));
  LOCUS_TRY((read_rows<uint32_t, uint32_t>(rows, [&](uint32_t version, uint32_t horizon) {
    layout.version = version;
    layout.horizon = horizon;
  })));
  if (layout.version <= kSchemaVersion) return {};
  return Failure(
      Error{fmt::format("its tables have schema version {}, and this locus knows {}\nupgrade locus",
                        layout.version, kSchemaVersion),
            EACCES});
}

Result<void> write_version(Client& client, Layout& layout) {
  std::string row;
  append(row, layout.version = kSchemaVersion);
  append(row, layout.horizon);
  return client.insert(layout.table("schema"), row);
}

// Each row goes to one server of its shard, and a query may ask another.
Result<void> check_cluster(Client& client, const std::string& cluster) {
  LOCUS_ASSIGN(const std::string rows,
               client.select("SELECT toUInt32(max(replica_num)) FROM system.clusters WHERE cluster = " +
                             literal(cluster)));
  uint32_t replicas = 0;
  LOCUS_TRY(read_rows<uint32_t>(rows, [&](uint32_t count) { replicas = count; }));
  if (replicas == 1) return {};
  return Failure(Error{
      replicas == 0
          ? fmt::format("the server has no cluster '{}'\nits remote_servers setting lists them", cluster)
          : fmt::format("the cluster '{}' has replicas, and locus's tables are not replicated\ndefine one "
                        "with a single server in each shard",
                        cluster),
      EACCES});
}

Result<void> run_definitions(Client& client, const std::string& cluster, std::string_view where) {
  const std::string& database = client.server().database;
  LOCUS_TRY(client.run(fmt::format("CREATE DATABASE IF NOT EXISTS `{}`{}", database, where)));
  for (const bool is_distributed : {false, true}) {
    for (const auto& [name, columns, engine, sharding_key] : kTables) {
      if (is_distributed && cluster.empty()) break;
      LOCUS_TRY(client.run(fmt::format(
          "CREATE TABLE IF NOT EXISTS {}{} ({}) ENGINE = {}",
          client.table(fmt::format("{}{}", is_distributed ? "all_" : "", name)), where, columns,
          is_distributed
              ? fmt::format("Distributed('{}', '{}', '{}', {})", cluster, database, name, sharding_key)
              : engine)));
    }
  }
  return {};
}

Result<bool> all_shards_have_tables(Client& client) {
  const Result<std::string> rows = client.select(
      fmt::format("SELECT count() FROM {} WHERE minute = toDateTime(0)", client.table("all_samples")));
  if (!rows && rows.error().code != ENOENT) return Failure(rows.error());
  return rows.has_value();
}

Result<uint64_t> count_shards_with_tables(Client& client, const std::string& cluster) {
  LOCUS_ASSIGN(
      const std::string rows,
      client.select(fmt::format(
          "SELECT count() FROM cluster('{}', system, tables) WHERE database = '{}' AND name = 'samples'",
          cluster, client.server().database)));
  uint64_t shards = 0;
  LOCUS_TRY(read_rows<uint64_t>(rows, [&](uint64_t count) { shards = count; }));
  return shards;
}

}  // namespace

Result<Layout> read_layout(Client& client) {
  LOCUS_ASSIGN(Layout layout, find_tables(client));
  if (!layout.has_tables) return layout;
  Result<void> read = read_version(client, layout);
  if (!read && read.error().code == ENOENT && !layout.cluster.empty()) {
    LOCUS_ASSIGN(const uint64_t shards, count_shards_with_tables(client, layout.cluster));
    layout.is_partial = shards == 1;
    if (layout.is_partial) read = read_version(client, layout);
  }
  LOCUS_TRY(read);
  return layout;
}

Result<Layout> create_tables(Client& client, const std::string& cluster) {
  LOCUS_ASSIGN(Layout layout, find_tables(client));
  if (!cluster.empty() && !layout.cluster.empty() && cluster != layout.cluster)
    return Failure(Error{fmt::format("its tables are of the cluster '{}'", layout.cluster), EACCES});
  if (!layout.has_tables || (layout.cluster.empty() && !cluster.empty())) {
    if (!cluster.empty()) LOCUS_TRY(check_cluster(client, layout.cluster = cluster));
    LOCUS_TRY(run_definitions(client, layout.cluster, ""));
    layout.has_tables = true;
  }
  if (!layout.cluster.empty()) {
    LOCUS_ASSIGN(const bool is_whole, all_shards_have_tables(client));
    layout.is_partial = !is_whole && !run_definitions(client, layout.cluster, on_cluster(layout.cluster));
  }
  LOCUS_TRY(read_version(client, layout));
  if (layout.version == 0) LOCUS_TRY(write_version(client, layout));
  return layout;
}

Result<bool> drop_older_than(Client& client, Layout& layout, uint32_t horizon) {
  // Readers stop at the horizon, so they never see a day that only some shards have.
  if (horizon > layout.horizon) {
    layout.horizon = horizon;
    LOCUS_TRY(write_version(client, layout));
  }
  bool reaches_all = true;
  for (const TableDefinition& table : std::span(kTables).subspan(1)) {
    const bool is_by_day = table.name == SampleRow::kTable;
    LOCUS_ASSIGN(
        const std::string rows,
        client.select(fmt::format(
            "SELECT DISTINCT toUInt32({}) FROM {} WHERE {}",
            is_by_day ? "intDiv(toUInt32(minute), 86400)" : "month", client.table(layout.table(table.name)),
            is_by_day ? fmt::format("minute < toDateTime({})", horizon / kSecondsInDay * kSecondsInDay)
                      : fmt::format("month < {}", month_of(horizon)))));
    std::vector<uint32_t> partitions;
    LOCUS_TRY(read_rows<uint32_t>(rows, [&](uint32_t partition) { partitions.push_back(partition); }));
    for (const uint32_t partition : partitions) {
      const auto drop = [&](std::string_view where) {
        return client.run(
            fmt::format("ALTER TABLE {}{} DROP PARTITION {}", client.table(table.name), where, partition));
      };
      LOCUS_TRY(drop(""));
      reaches_all = reaches_all && (layout.cluster.empty() || drop(on_cluster(layout.cluster)));
    }
  }
  return reaches_all;
}

std::string has_id_in(std::span<const uint64_t> ids) {
  // The server parses one string several times as fast as a list of numbers.
  return fmt::format("id IN (SELECT toUInt64(arrayJoin(splitByChar(',', '{}'))))", fmt::join(ids, ","));
}

}  // namespace locus::clickhouse
