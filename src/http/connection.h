// Posts requests to one server, with its certificate verified. It follows no redirect, which would
// take profiles and credentials to an address that the user did not name.
#pragma once

#include <memory>
#include <vector>

#include "http/address.h"
#include "http/credentials.h"
#include "http/waiter.h"

namespace locus::http {

struct ConnectionOptions {
  Address address;
  std::string ca_file;  // trusted in place of the system's authorities
  uint64_t timeout_ns = 0;
};

struct Request {
  std::string url;  // on the connection's server
  std::vector<std::string> headers;
  std::string_view body;
  size_t largest_reply = 0;
};

struct Reply {
  int status = 0;  // 0 if no reply came
  std::string content_type;
  std::string body;
  bool is_cut = false;
  uint64_t retry_after_ns = 0;
  // Why no reply came, perhaps with a remedy. The server has no say in it once it has seen the credentials.
  std::string failure;
  bool is_untrusted = false;
};

class Connection {
 public:
  static Result<std::unique_ptr<Connection>> create(const ConnectionOptions& options, Waiter& waiter);
  virtual ~Connection() = default;

  // When the waiter is stopping, a request gets two more seconds, so that its fate is usually known.
  virtual Result<Reply> post(const Request& request, const Credentials& credentials) = 0;
};

}  // namespace locus::http
