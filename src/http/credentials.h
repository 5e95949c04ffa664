// What proves to a server who is asking. No message quotes any of it, nor the name of its file, in
// whose place a secret is easily given by mistake.
#pragma once

#include <string>

#include "http/address.h"

namespace locus::http {

struct Credentials {
  enum class Scheme : uint8_t { none, basic, bearer };

  Scheme scheme = Scheme::none;
  std::string secret;  // "USER:PASSWORD", or a token
};

// From the file, if one is named and does not say "none"; else from LOCUS_PUSH_CREDENTIALS, if that is set.
// Either holds "Basic USER:PASSWORD" or "Bearer TOKEN".
Result<Credentials> read_credentials(const std::string& path);
// The same, with a warning if others could read them on their way.
Result<Credentials> read_credentials(const std::string& path, const Address& address, const Warn& warn);

}  // namespace locus::http
