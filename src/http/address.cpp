#include "http/address.h"

#include <arpa/inet.h>

#include "base/text.h"

namespace locus::http {
namespace {

bool is_loopback_host(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET);
}

bool is_host(std::string_view host) {
  if (host.size() > 2 && host.starts_with('[') && host.ends_with(']'))
    return is_made_of(host.substr(1, host.size() - 2), ":.");
  return !host.empty() && is_made_of(host, "-._");
}

}  // namespace

Result<Address> parse_address(std::string_view url) {
  if (url.find('@') != std::string_view::npos) {
    return fail(
        "the URL may not hold a user or password, as everyone on a machine can read a command line\n"
        "put them in a file for --credentials, or in LOCUS_PUSH_CREDENTIALS");
  }
  const bool is_encrypted = url.starts_with("https://");
  if (!is_encrypted && !url.starts_with("http://"))
    return fail(
        "the first argument must be the server's URL, starting with https:// or http://, or with "
        "clickhouse:// or clickhouses://");
  const size_t host_start = url.find("//") + 2;
  const std::string_view origin = url.substr(0, url.find_first_of("/?#", host_start));
  std::string_view path = url.substr(origin.size());
  if (!is_made_of(path, "/-._~%+=,:"))
    return fail("the URL may have a path, but no query, fragment or unescaped special character");

  std::string_view host = origin.substr(host_start);
  if (const size_t colon = host.rfind(':'); colon != std::string_view::npos && !host.ends_with(']')) {
    if (parse_number<uint16_t>(host.substr(colon + 1)).value_or(0) == 0)
      return fail("the URL's port is not a number from 1 to 65535");
    host = host.substr(0, colon);
  }
  if (!is_host(host)) return fail("the URL has no valid host name");

  while (path.ends_with('/')) path.remove_suffix(1);
  return Address{.origin = std::string(origin),
                 .path = std::string(path),
                 .has_port = host_start + host.size() < origin.size(),
                 .is_encrypted = is_encrypted,
                 .is_loopback = is_loopback_host(std::string(host))};
}

}  // namespace locus::http
