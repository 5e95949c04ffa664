#include "push/pyroscope/verdict.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace locus::push {
namespace {

constexpr size_t kMaxQuote = 300;

// Pyroscope gives one error code for many causes, so they are told apart by a phrase of its message.
struct KnownCause {
  std::string_view phrase;
  std::string_view meaning;
  bool is_size = false;
};

constexpr std::string_view kOverSizeLimit = "over the server's size limit";
constexpr std::array kKnownCauses = {
    KnownCause{"exceeds the size limit", kOverSizeLimit, true},
    KnownCause{"payload size exceeds limit", kOverSizeLimit, true},
    KnownCause{"larger than configured max", kOverSizeLimit, true},
    KnownCause{"MaxBytesReader limit", kOverSizeLimit, true},
    KnownCause{"exceeds the samples count limit", "over the server's limit on stacks", true},
    KnownCause{"outside of ingestion window",
               "too old or too new for the server\nby default it takes the last hour; 'locus push --now URL "
               "FILE' sends an older profile as if it had just ended"},
    KnownCause{"label names; limit", "more labels than the server allows"},
    KnownCause{"label name too long", "a label's name is too long for the server"},
    KnownCause{"label value too long", "a label's value is too long for the server"},
    KnownCause{"push rate limit", "over the tenant's rate limit"},
    KnownCause{"active series limit", "over the tenant's limit on series"},
    KnownCause{"next reset at", "the tenant's quota is used up"},
    KnownCause{"no org id", "the server needs a tenant\nname one with --tenant"},
};

bool mentions(const http::Reply& reply, std::string_view phrase) {
  return reply.body.find(phrase) != std::string::npos;
}

Outcome outcome_of(const http::Reply& reply, const KnownCause* cause) {
  const int status = reply.status;
  if (status == 200 && reply.content_type.starts_with("application/proto")) return Outcome::accepted;
  if (status == 413 || ((status == 400 || status == 429) && cause != nullptr && cause->is_size))
    return Outcome::too_large;
  if (status == 400 && mentions(reply, "\"invalid_argument\"")) return Outcome::refused;
  if (status == 429) return Outcome::throttled;
  if (status == 500) return Outcome::server_fault;
  // 499 is the Connect protocol's "canceled".
  if (status > 500 || status == 408 || status == 409 || status == 425 || status == 499)
    return Outcome::unavailable;
  return Outcome::misconfigured;
}

std::string_view remedy_for(int status, bool has_credentials) {
  if (status == 401 || status == 403) {
    return has_credentials ? "check the credentials and the tenant"
                           : "give credentials with --credentials FILE, or in LOCUS_PUSH_CREDENTIALS";
  }
  if (status / 100 == 3) return "locus follows no redirect: give the server's final URL";
  return "that is not Pyroscope's answer: check the URL";
}

std::string quote_of(const http::Reply& reply, bool has_credentials) {
  std::string text(trim(reply.body));
  if (text.empty() || reply.content_type.starts_with("text/html")) return "";
  if (has_credentials) return " (the reply is not shown, as it could repeat the credentials)";
  // The cause comes last.
  if (text.size() > kMaxQuote) text = "..." + text.substr(text.size() - kMaxQuote);
  return ": " + printable(text);
}

}  // namespace

Verdict judge(const http::Reply& reply, bool has_credentials) {
  if (reply.is_untrusted) return {Outcome::misconfigured, reply.failure};
  if (reply.status == 0) return {Outcome::unavailable, reply.failure};
  const auto* cause = std::find_if(kKnownCauses.begin(), kKnownCauses.end(),
                                   [&](const KnownCause& each) { return mentions(reply, each.phrase); });
  if (cause != kKnownCauses.end())
    return {outcome_of(reply, cause), fmt::format("HTTP {}: {}", reply.status, cause->meaning)};
  Verdict verdict{outcome_of(reply, nullptr),
                  fmt::format("HTTP {}{}", reply.status, quote_of(reply, has_credentials))};
  if (verdict.outcome == Outcome::misconfigured)
    verdict.reason += fmt::format("\n{}", remedy_for(reply.status, has_credentials));
  return verdict;
}

}  // namespace locus::push
