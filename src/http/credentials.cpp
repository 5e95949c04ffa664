#include "http/credentials.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/file.h"
#include "base/text.h"

namespace locus::http {
namespace {

constexpr size_t kMaxCredentialsSize = 16384;

Result<Credentials> parse_credentials(std::string_view text, std::string_view source) {
  if (text.size() > kMaxCredentialsSize) return fail("{} is too long for credentials", source);
  text = trim(text);
  std::string scheme(take_word(text));
  for (char& each : scheme) each = static_cast<char>(std::tolower(static_cast<uint8_t>(each)));
  const std::string secret(trim(text));
  // A line break would let the text add headers of its own.
  if (std::none_of(secret.begin(), secret.end(), [](uint8_t each) { return std::iscntrl(each) != 0; })) {
    if (scheme == "none" && secret.empty()) return Credentials{};
    if (scheme == "basic" && secret.find(':') != std::string::npos)
      return Credentials{Credentials::Scheme::basic, secret};
    if (scheme == "bearer" && !secret.empty() && secret.find(' ') == std::string::npos)
      return Credentials{Credentials::Scheme::bearer, secret};
  }
  return fail("{} must hold one line: 'Basic USER:PASSWORD' or 'Bearer TOKEN'", source);
}

}  // namespace

Result<Credentials> read_credentials(const std::string& path) {
  if (!path.empty()) {
    constexpr std::string_view kSource = "the file that --credentials names";
    const Result<std::string> text = read_file(path, kMaxCredentialsSize + 1);
    if (!text) {
      errno = text.error().code;
      return fail_errno("cannot read {}", kSource);
    }
    LOCUS_ASSIGN(Credentials credentials, parse_credentials(*text, kSource));
    if (credentials.scheme != Credentials::Scheme::none) return credentials;
  }
  constexpr const char* kVariable = "LOCUS_PUSH_CREDENTIALS";
  const char* text = std::getenv(kVariable);
  return text != nullptr && *text != 0 ? parse_credentials(text, kVariable) : Credentials{};
}

Result<Credentials> read_credentials(const std::string& path, const Address& address, const Warn& warn) {
  LOCUS_ASSIGN(Credentials credentials, read_credentials(path));
  if (credentials.scheme != Credentials::Scheme::none && !address.is_encrypted && !address.is_loopback)
    warn("without TLS the credentials travel unencrypted; use https:// or clickhouses://");
  return credentials;
}

}  // namespace locus::http
