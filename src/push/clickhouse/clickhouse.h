// ClickHouse as a destination.
#pragma once

#include "clickhouse/client.h"
#include "push/destination.h"

namespace locus::push {

struct ClickHouseOptions {
  clickhouse::Server server;
  std::string cluster;
  uint64_t keep_ns = 0;  // 0 for ever
  PieceOptions pieces;
};

// It creates the tables with the first profile, which may be one with no recording.
std::unique_ptr<Destination> make_clickhouse(ClickHouseOptions options);

}  // namespace locus::push
