// Reads what `locus push` has put into ClickHouse. The server filters and sums, so each sample of the result
// stands for many, and it has no threads.
#pragma once

#include "clickhouse/client.h"
#include "store/load.h"

namespace locus::store {

// What the sums keep apart, besides events, stacks and the reasons of waits.
struct Grain {
  std::vector<query::Key> keys = {query::Key::process};
  query::KeyArguments arguments;
};

struct ServerRequest {
  clickhouse::Server server;
  std::string credentials_file;
  std::string ca_file;
  Grain grain;
};

// Why something cannot be had from a server.
Failure needs_files(std::string_view what);

// Removes from a filter, and returns, the conditions that cannot be applied to sums.
query::Filter take_server_filter(query::Filter& filter);

// Of `request`, only the filter and the shape count.
Result<Loaded> load_server(const ServerRequest& from, const Request& request, Window& window,
                           const Converters& converters, const Warn& warn);

}  // namespace locus::store
