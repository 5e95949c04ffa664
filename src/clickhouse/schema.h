// The tables of a fleet's profiles. docs/fleet.md describes them, and why they are so.
#pragma once

#include <span>

#include "base/clock.h"
#include "clickhouse/client.h"

namespace locus::clickhouse {

inline constexpr uint32_t kSchemaVersion = 1;
inline constexpr uint32_t kSecondsInMinute = 60;
inline constexpr uint64_t kMinuteNs = kSecondsInMinute * kSecond;
inline constexpr uint32_t kSecondsInDay = 24 * 3600;
inline constexpr uint32_t kDaysInMonth = 32;
// So many IDs fit into one statement, at the server's default limit.
inline constexpr size_t kIdsInQuery = 10'000;

// Images, locations and stacks are kept for each month that uses them, so that old ones can be dropped.
inline uint16_t month_of(uint32_t unix_seconds) {
  return static_cast<uint16_t>(unix_seconds / kSecondsInDay / kDaysInMonth);
}

struct ImageRow {
  static constexpr std::string_view kTable = "images";

  uint16_t month = 0;
  uint64_t id = 0;
  uint8_t kind = 0;
  std::string path, build_id, content_id, arch, problem;
  std::vector<uint64_t> segments;  // five numbers each

  auto fields() { return std::tie(month, id, kind, path, build_id, content_id, arch, problem, segments); }
};

struct LocationRow {
  static constexpr std::string_view kTable = "locations";

  uint16_t month = 0;
  uint64_t id = 0, image = 0, file_offset = 0;
  uint8_t is_return_address = 0, kind = 0, is_dispatch = 0, is_synthetic = 0;
  std::string language;
  uint64_t function_start = 0;  // plus one
  // For each frame, innermost first.
  std::vector<std::string> functions, files;
  std::vector<uint32_t> lines, first_lines;
  std::vector<uint8_t> executions;

  auto fields() {
    return std::tie(month, id, image, file_offset, is_return_address, kind, is_dispatch, is_synthetic,
                    language, function_start, functions, files, lines, first_lines, executions);
  }
};

struct StackRow {
  static constexpr std::string_view kTable = "stacks";

  uint16_t month = 0;
  uint64_t id = 0;
  uint8_t ending = 0, cut = 0;
  std::vector<uint64_t> locations;  // the root first

  auto fields() { return std::tie(month, id, ending, cut, locations); }
};

// What samples are summed by, besides the minute and the stack.
struct SampleKey {
  std::string host;
  std::vector<std::string> label_keys, label_values;
  std::string container, process, event, wait;
  uint8_t is_idle = 0, unit = 0, is_interval = 0;
  uint64_t frequency = 0;
  uint64_t period = 0;  // if all samples have that

  auto fields() {
    return std::tie(host, label_keys, label_values, container, process, event, wait, is_idle, unit,
                    is_interval, frequency, period);
  }
};

struct SampleRow {
  static constexpr std::string_view kTable = "samples";

  uint32_t minute = 0;
  uint64_t id = 0;       // the same whenever the row is sent
  uint64_t copy = 0;     // never the same
  uint64_t version = 0;  // of the copies, that with the highest counts
  SampleKey key;
  uint64_t lost = 0, unsampled_ns = 0, unread_scripts = 0;  // in a row with no event
  std::vector<uint64_t> stacks;
  std::vector<uint32_t> counts;
  // Empty if the key has a period.
  std::vector<uint64_t> weights;
  std::vector<float> blocks, variances;

  auto fields() {
    return std::tie(minute, id, copy, version, key, lost, unsampled_ns, unread_scripts, stacks, counts,
                    weights, blocks, variances);
  }
};

// What a database has.
struct Layout {
  bool has_tables = false;
  std::string cluster;      // empty for a single server
  bool is_partial = false;  // some shard lacks the tables, so only this server's are used
  uint32_t version = 0;
  uint32_t horizon = 0;  // in Unix seconds; what is older has been dropped, or will be

  std::string table(std::string_view name) const {
    return fmt::format("{}{}", cluster.empty() || is_partial ? "" : "all_", name);
  }
};

// Fails if a shard cannot be read, unless no other than this one has the tables; or if the schema is newer
// than this locus.
Result<Layout> read_layout(Client& client);
// Creates what is missing. On other shards it can do so only if the cluster has ZooKeeper.
Result<Layout> create_tables(Client& client, const std::string& cluster);
// The same goes for this. Returns whether it reached all shards.
Result<bool> drop_older_than(Client& client, Layout& layout, uint32_t horizon);

// A condition on the column `id`.
std::string has_id_in(std::span<const uint64_t> ids);

}  // namespace locus::clickhouse
