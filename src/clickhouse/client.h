// Runs statements on one database of a ClickHouse server, through its HTTP port. All that locus sends works
// from version 18.16 on.
#pragma once

#include "http/connection.h"

namespace locus::clickhouse {

struct Server {
  http::Address address;
  std::string database;
  std::string name;  // for messages: "clickhouse://db:8123/profiles"
};

bool is_server_url(std::string_view text);
// "clickhouse://HOST:PORT/DATABASE", or "clickhouses://" for TLS. No error quotes the text.
Result<Server> parse_server(std::string_view url);
// For a database or a cluster.
bool is_plain_name(std::string_view name);

// Any bytes as a string in a statement. In hexadecimal, they have nothing to escape.
std::string literal(std::string_view text);
// A condition that `column` is the text itself or, as a shell pattern, matches it.
std::string matches(std::string_view column, std::string_view pattern);

// The code of an error says what may help: ENOENT, a table; EAGAIN, waiting; EACCES, another setting;
// EMSGSIZE, a smaller request. Holds references to its arguments.
class Client {
 public:
  Client(const Server& server, http::Connection& connection, const http::Credentials& credentials)
      : server_(server), connection_(connection), credentials_(credentials) {}

  const Server& server() const { return server_; }
  // With the database before it.
  std::string table(std::string_view name) const;

  Result<void> run(const std::string& statement);
  // In the format RowBinary. A shard that does not answer is an error, whatever the server's defaults say.
  Result<std::string> select(const std::string& query, std::string_view more_settings = "");
  // Returns once each shard has its rows.
  Result<void> insert(std::string_view table_name, std::string_view rows);

 private:
  Result<http::Reply> post(std::string_view parameters, std::string_view body);
  Result<std::string> answer_to(std::string_view parameters, std::string_view body);
  Failure failure_of(const http::Reply& reply);
  std::string shards_named_in(const std::string& message);

  const Server& server_;
  http::Connection& connection_;
  const http::Credentials& credentials_;
};

}  // namespace locus::clickhouse
