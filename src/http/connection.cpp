#include "http/connection.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "http/libcurl.h"

namespace locus::http {
namespace {

constexpr uint64_t kStopGraceNs = 2 * kSecond;
constexpr curl_off_t kMaxRetryAfterSeconds = 3600;

class CurlConnection : public Connection {
 public:
  CurlConnection(const Libcurl& curl, ConnectionOptions options, Waiter& waiter)
      : curl_(curl), options_(std::move(options)), waiter_(waiter), handle_(curl.init(), curl.cleanup) {}

  Result<void> configure() {
    if (!handle_) return fail("libcurl cannot start");
    LOCUS_TRY(set(CURLOPT_USERAGENT, "locus/" LOCUS_VERSION));
    LOCUS_TRY(set(CURLOPT_TIMEOUT_MS,
                  static_cast<long>(std::clamp<uint64_t>(options_.timeout_ns / kMillisecond, 1, INT32_MAX))));
    LOCUS_TRY(set(CURLOPT_ERRORBUFFER, detail_.data()));
    LOCUS_TRY(set(CURLOPT_WRITEFUNCTION, &on_reply_data));
    LOCUS_TRY(set(CURLOPT_WRITEDATA, this));
    LOCUS_TRY(set(CURLOPT_XFERINFOFUNCTION, &on_progress));
    LOCUS_TRY(set(CURLOPT_XFERINFODATA, this));
    LOCUS_TRY(set(CURLOPT_NOPROGRESS, 0L));
#if LIBCURL_VERSION_NUM >= 0x075700
    // Else a stop would wait for a name lookup that hangs. An older library refuses this, and does wait.
    curl_.set(handle_.get(), CURLOPT_QUICK_EXIT, 1L);
#endif
    if (options_.address.is_loopback) LOCUS_TRY(set(CURLOPT_NOPROXY, "*"));
    return options_.address.is_encrypted ? configure_tls() : Result<void>();
  }

  Result<Reply> post(const Request& request, const Credentials& credentials) override {
    LOCUS_TRY(set(CURLOPT_URL, request.url.c_str()));
    largest_reply_ = request.largest_reply;
    // An empty Expect saves the round trip that libcurl would make before a large body.
    std::vector<std::string> lines = request.headers;
    lines.emplace_back("Expect:");
    if (credentials.scheme == Credentials::Scheme::bearer)
      lines.push_back("Authorization: Bearer " + credentials.secret);
    std::vector<curl_slist> headers(lines.size());
    for (size_t i = 0; i < lines.size(); ++i)
      headers[i] = {lines[i].data(), i + 1 < lines.size() ? &headers[i + 1] : nullptr};
    LOCUS_TRY(set(CURLOPT_HTTPHEADER, headers.data()));
    LOCUS_TRY(set(CURLOPT_USERPWD,
                  credentials.scheme == Credentials::Scheme::basic ? credentials.secret.c_str() : nullptr));
    LOCUS_TRY(set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size())));
    LOCUS_TRY(set(CURLOPT_POSTFIELDS, request.body.data()));
    received_.clear();
    return reply_of(curl_.perform(handle_.get()));
  }

 private:
  template <typename Value>
  Result<void> set(CURLoption option, Value value) {
    const CURLcode code = curl_.set(handle_.get(), option, value);
    if (code == CURLE_OK) return {};
    return fail("libcurl refuses its option {}: {}", static_cast<int>(option), curl_.describe(code));
  }

  template <typename Value>
  Value get(CURLINFO what) {
    Value value{};
    return curl_.get(handle_.get(), what, &value) == CURLE_OK ? value : Value{};
  }

  Result<void> configure_tls() {
    LOCUS_TRY(set(CURLOPT_SSL_VERIFYPEER, 1L));
    LOCUS_TRY(set(CURLOPT_SSL_VERIFYHOST, 2L));
    LOCUS_TRY(set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2}));
    if (options_.ca_file.empty()) return {};
    LOCUS_TRY(open_regular_file(options_.ca_file));
    // A TLS library with no directory of authorities refuses this, and then has none to forget.
    curl_.set(handle_.get(), CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    return set(CURLOPT_CAINFO, options_.ca_file.c_str());
  }

  // A status counts even if the transfer then failed: a server may refuse a body without reading it.
  Reply reply_of(CURLcode code) {
    if (const auto status = get<long>(CURLINFO_RESPONSE_CODE); status >= 200) {
      const char* type = get<char*>(CURLINFO_CONTENT_TYPE);
      // libcurl turns a date into seconds from now.
      const auto seconds =
          std::clamp<curl_off_t>(get<curl_off_t>(CURLINFO_RETRY_AFTER), 0, kMaxRetryAfterSeconds);
      return {.status = static_cast<int>(status),
              .content_type = type != nullptr ? type : "",
              .body = std::move(received_),
              .is_cut = code != CURLE_OK,
              .retry_after_ns = static_cast<uint64_t>(seconds) * kSecond};
    }
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
      return {.failure = fmt::format(
                  "{}\nif a private authority signed the certificate, name its own with --ca-file",
                  detail_[0] != 0 ? detail_.data() : curl_.describe(code)),
              .is_untrusted = true};
    if (code == CURLE_OPERATION_TIMEDOUT)
      return {.failure = fmt::format("no reply within {}", format_duration(options_.timeout_ns))};
    // libcurl's details of other failures may quote a reply, or a proxy's URL with its password.
    errno = static_cast<int>(get<long>(CURLINFO_OS_ERRNO));
    if (code == CURLE_COULDNT_CONNECT && errno != 0)
      return {.failure = fail_errno("cannot connect").value().message};
    return {.failure = curl_.describe(code)};
  }

  static size_t on_reply_data(char* data, size_t /*one*/, size_t size, void* context) {
    auto& self = *static_cast<CurlConnection*>(context);
    if (self.received_.size() >= self.largest_reply_) return 0;
    self.received_.append(data, size);
    return size;
  }

  // libcurl calls this at least once a second, and gives up when told to.
  static int on_progress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& self = *static_cast<CurlConnection*>(context);
    if (!self.waiter_.is_stopping()) return 0;
    self.give_up_ns_ = std::min(self.give_up_ns_, now_ns() + kStopGraceNs);
    return int{now_ns() >= self.give_up_ns_};
  }

  Libcurl curl_;
  ConnectionOptions options_;
  Waiter& waiter_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::string received_;
  size_t largest_reply_ = 0;
  uint64_t give_up_ns_ = UINT64_MAX;
  std::unique_ptr<CURL, void (*)(CURL*)> handle_;
};

}  // namespace

Result<std::unique_ptr<Connection>> Connection::create(const ConnectionOptions& options, Waiter& waiter) {
  LOCUS_ASSIGN(const Libcurl curl, load_libcurl());
  auto connection = std::make_unique<CurlConnection>(curl, options, waiter);
  LOCUS_TRY(connection->configure());
  return connection;
}

}  // namespace locus::http
