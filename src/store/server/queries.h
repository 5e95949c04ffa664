// The statements that have a server filter and sum samples.
#pragma once

#include "clickhouse/schema.h"
#include "store/server/load_server.h"

namespace locus::store {

// In Unix seconds, on whole minutes. The end is exclusive.
struct Minutes {
  uint32_t begin = 0;
  uint32_t end = UINT32_MAX;
};

// A group is the rows that the reader does not tell apart.
class Queries {
 public:
  Queries(std::string table, const query::Filter& filter, const Minutes& minutes);

  // The first and last minute, the number of hosts, and the three counts of losses.
  std::string overview() const;
  // For the next two. Steps of time count from `first_minute`.
  void group_by(const Grain& grain, uint32_t first_minute);
  // Each group's number, its step of time, and its clickhouse::SampleKey.
  std::string groups() const;
  // A group's number, a stack and its count; if the key has no period, also its weight, blocks and variance.
  // With `only_group`, the server need not work that number out for each stack.
  std::string amounts(bool has_period, std::optional<uint64_t> only_group) const;

 private:
  std::string first_copies(std::string_view condition) const;

  std::string table_;
  std::string of_recordings_;
  std::string of_processes_;
  std::vector<std::string> columns_;
  std::string group_;
};

}  // namespace locus::store
