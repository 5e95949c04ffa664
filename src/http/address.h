// A server's address.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace locus::http {

struct Address {
  std::string origin;  // "https://host:4040", the only part that messages show
  std::string path;    // with no slash at its end
  bool has_port = false;
  bool is_encrypted = false;
  bool is_loopback = false;
};

// No error quotes the text, which may hold a password.
Result<Address> parse_address(std::string_view url);

}  // namespace locus::http
