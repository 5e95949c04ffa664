#include "push/pyroscope/pyroscope.h"

#include "base/text.h"
#include "push/pyroscope/pieces.h"
#include "push/pyroscope/verdict.h"

namespace locus::push {
namespace {

constexpr std::string_view kPushPath = "/push.v1.PusherService/Push";
constexpr size_t kMaxTenantLength = 150;
constexpr size_t kMaxReplySize = 128 << 10;  // a refusal lists every label before its reason

class PyroscopeUpload : public Upload {
 public:
  PyroscopeUpload(const profile::Profile& profile, const PieceOptions& options, http::Request request,
                  const Warn& warn)
      : pieces_(profile, options, warn), request_(std::move(request)) {}

  bool is_finished(const Progress& progress) const override { return pieces_.is_finished(progress); }

  Result<Piece> send(const Progress& from, size_t max_size, http::Connection& connection,
                     const http::Credentials& credentials) override {
    std::string body;
    LOCUS_ASSIGN(Piece piece, pieces_.cut(from, max_size, body));
    http::Request request = request_;
    request.body = body;
    LOCUS_ASSIGN(const http::Reply reply, connection.post(request, credentials));
    piece.verdict = judge(reply, credentials.scheme != http::Credentials::Scheme::none);
    piece.verdict.retry_after_ns = reply.retry_after_ns;
    return piece;
  }

 private:
  Pieces pieces_;
  http::Request request_;
};

class Pyroscope : public Destination {
 public:
  Pyroscope(std::string origin, http::Request request, PieceOptions options)
      : origin_(std::move(origin)), request_(std::move(request)), options_(std::move(options)) {}

  std::string name() const override { return origin_; }
  std::unique_ptr<Upload> start(const profile::Profile& profile, const Warn& warn) override {
    return std::make_unique<PyroscopeUpload>(profile, options_, request_, warn);
  }

 private:
  std::string origin_;
  http::Request request_;
  PieceOptions options_;
};

}  // namespace

Result<std::unique_ptr<Destination>> make_pyroscope(const http::Address& address, const std::string& tenant,
                                                    PieceOptions options) {
  if (tenant.size() > kMaxTenantLength || !is_made_of(tenant, "!-_.*'()") || tenant == "." || tenant == "..")
    return fail("a tenant is at most {} letters, digits and characters of !-_.*'(), and is not . or ..",
                kMaxTenantLength);
  http::Request request{.url = fmt::format("{}{}{}", address.origin, address.path,
                                           address.path.ends_with(kPushPath) ? "" : kPushPath),
                        .headers = {"Content-Type: application/proto", "Connect-Protocol-Version: 1"},
                        .largest_reply = kMaxReplySize};
  if (!tenant.empty()) request.headers.push_back("X-Scope-OrgID: " + tenant);
  return std::make_unique<Pyroscope>(address.origin, std::move(request), std::move(options));
}

}  // namespace locus::push
