// locus push: profiles to ClickHouse, or to Grafana Pyroscope.
#include "base/clock.h"
#include "base/text.h"
#include "cli/input.h"
#include "push/clickhouse/clickhouse.h"
#include "push/follow.h"
#include "push/pyroscope/pyroscope.h"
#include "record/stop_signals.h"

namespace locus::cli {
namespace {

class PushCommand : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"URL",
         &url_,
         "",
         "The server: clickhouse://HOST:PORT/DATABASE, or Pyroscope's, such as "
         "https://pyroscope.example:4040",
         {},
         true},
        {"FILE", &files_, "", "Profiles, directories of them or perf.data files (default: profile.locus)"},
        {"--follow", &follow_.directory, "DIR",
         "Send each file that 'record --rotate' finishes in DIR, until stopped"},
        {"--state", &follow_.state_file, "FILE",
         "Where --follow notes what it has sent (default: DIR/.push-state, or DIR/.push-state-clickhouse)"},
        {"--max-age", &max_age_, "DURATION", "Have --follow pass over files that began longer ago than this"},
        {"--label", &labels_, "KEY=VALUE", "Add a label; service_name=NAME names the service"},
        {"--now", &ends_now_, "", "Send each profile as if it had just ended"},
        {"--cluster", &cluster_, "NAME", "ClickHouse: spread the tables over the shards of this cluster"},
        {"--keep", &keep_, "DURATION", "ClickHouse: drop what is older than this, of all hosts"},
        {"--create", &only_creates_, "", "ClickHouse: only create the tables, and apply --keep"},
        {"--tenant", &tenant_, "ID", "Pyroscope: the tenant, sent as X-Scope-OrgID"},
        {"--credentials", &options_.credentials_file, "FILE",
         "Holds 'Basic USER:PASSWORD' or 'Bearer TOKEN', as LOCUS_PUSH_CREDENTIALS may"},
        {"--ca-file", &options_.connection.ca_file, "FILE",
         "Trust these PEM certificates, and not the system's"},
        {"--max-size", &max_size_, "SIZE", "The most that one request holds, before compression"},
        {"--timeout", &timeout_, "DURATION", "How long one request may take"},
        {"--retry-wait", &retry_wait_, "DURATION",
         "The first wait after a failure; it doubles, up to 32 times this"},
        {"--retries", &retries_, "N",
         "How often to try a request again (default: 5; --follow never gives up)"}};
  }

  Result<int> run() override {
    LOCUS_TRY(parse_destination());
    LOCUS_TRY(parse_mode());
    LOCUS_TRY(parse_limits());
    return follow_.directory.empty() ? send_files() : follow();
  }

 private:
  Result<void> parse_destination() {
    push::PieceOptions pieces{.ends_now = ends_now_};
    for (const std::string& text : labels_) {
      LOCUS_ASSIGN(pieces.labels.emplace_back(), parse_label(text));
    }
    LOCUS_TRY(clickhouse::is_server_url(url_) ? choose_clickhouse(std::move(pieces))
                                              : choose_pyroscope(std::move(pieces)));
    if (!options_.connection.address.is_encrypted && !options_.connection.ca_file.empty())
      return usage_error("--ca-file needs an https:// or clickhouses:// URL");
    return {};
  }

  Result<void> choose_pyroscope(push::PieceOptions pieces) {
    Result<http::Address> address = http::parse_address(url_);
    if (!address) return usage_error(address.error().message);
    if (!cluster_.empty() || !keep_.empty() || only_creates_)
      return usage_error("--cluster, --keep and --create need a clickhouse:// URL");
    LOCUS_ASSIGN(options_.destination,
                 option_value("--tenant", push::make_pyroscope(*address, tenant_, std::move(pieces))));
    options_.connection.address = std::move(*address);
    return {};
  }

  Result<void> choose_clickhouse(push::PieceOptions pieces) {
    Result<clickhouse::Server> server = clickhouse::parse_server(url_);
    if (!server) return usage_error(server.error().message);
    if (!tenant_.empty())
      return usage_error("--tenant is for Pyroscope; in ClickHouse, give each tenant a database");
    if (!cluster_.empty() && !clickhouse::is_plain_name(cluster_))
      return usage_error("--cluster: a name has only letters, digits, '_' and '-'");
    uint64_t keep_ns = 0;
    if (!keep_.empty()) {
      LOCUS_ASSIGN(keep_ns, option_value("--keep", parse_duration(keep_)));
      // A slip such as "30" for "30d" would drop everything.
      if (keep_ns < 3600 * kSecond) return usage_error("--keep must be an hour or more, as in 30d");
    }
    options_.connection.address = server->address;
    options_.destination = push::make_clickhouse({std::move(*server), cluster_, keep_ns, std::move(pieces)});
    follow_.state_name += "-clickhouse";
    return {};
  }

  Result<void> parse_mode() {
    while (follow_.directory.size() > 1 && follow_.directory.ends_with('/')) follow_.directory.pop_back();
    if (only_creates_ && (!files_.empty() || !follow_.directory.empty()))
      return usage_error("--create goes with neither FILE nor --follow");
    if (!follow_.directory.empty()) {
      if (!max_age_.empty()) {
        LOCUS_ASSIGN(follow_.max_age_ns, option_value("--max-age", parse_duration(max_age_)));
      }
      if (files_.empty() && retries_.empty() && !ends_now_) return {};
      return usage_error("--follow goes with neither FILE, --now nor --retries");
    }
    if (!follow_.state_file.empty() || !max_age_.empty())
      return usage_error("--state and --max-age need --follow");
    if (files_.empty()) files_ = {kDefaultProfile};
    options_.retries = retries_.empty() ? 5 : parse_number<uint32_t>(retries_);
    if (!options_.retries) return usage_error(fmt::format("--retries: '{}' is not a number", retries_));
    return {};
  }

  Result<void> parse_limits() {
    LOCUS_ASSIGN(const uint64_t size, option_value("--max-size", parse_size(max_size_)));
    if (size < 1024 || size > 1U << 30U) return usage_error("--max-size must be from 1K to 1G");
    options_.max_size = static_cast<size_t>(size);
    LOCUS_ASSIGN(options_.connection.timeout_ns, option_value("--timeout", parse_duration(timeout_)));
    LOCUS_ASSIGN(options_.retry_wait_ns, option_value("--retry-wait", parse_duration(retry_wait_)));
    for (const uint64_t duration : {options_.connection.timeout_ns, options_.retry_wait_ns}) {
      if (duration < kMillisecond || duration > 3600 * kSecond)
        return usage_error("--timeout and --retry-wait must be from 1ms to 1h");
    }
    return {};
  }

  Result<int> send_files() {
    http::Waiter waiter;
    LOCUS_ASSIGN(const auto sender, push::Sender::create(options_, waiter));
    if (only_creates_) {
      LOCUS_ASSIGN(const push::Delivery delivery, sender->send({}, "the tables"));
      return delivery.is_finished ? 0 : 1;
    }
    FilterOptions frames;
    // Its readers choose for themselves.
    if (clickhouse::is_server_url(url_)) frames.keep_dispatch_frames();
    size_t incomplete = 0;
    for (const std::string& path : files_) {
      ProfileInput input;
      input.need_files("locus push");
      // So that each part keeps its own place in time, as with --follow.
      input.keep_parts_apart();
      const Result<profile::Profile> profile =
          input.load({path}, frames).map([](store::Loaded loaded) { return std::move(loaded.profile); });
      if (!profile) {
        print_message(profile.error().message);
        ++incomplete;
        continue;
      }
      LOCUS_ASSIGN(const push::Delivery delivery, sender->send(*profile, path));
      if (!delivery.is_finished || delivery.refused > 0) ++incomplete;
    }
    if (incomplete > 0 && files_.size() > 1)
      return fail("{} of the {} files did not reach the server whole", incomplete, files_.size());
    return incomplete > 0 ? 1 : 0;
  }

  Result<int> follow() {
    LOCUS_ASSIGN(const record::StopSignals signals, record::StopSignals::take_over());
    http::Waiter waiter(signals.fd(), [&] { return signals.read().stop; });
    LOCUS_ASSIGN(const auto sender, push::Sender::create(options_, waiter));
    LOCUS_TRY(push::follow_directory(follow_, *sender, waiter));
    return 0;
  }

  push::SenderOptions options_{.warn = print_warning, .tell = print_message};
  std::string url_;
  std::string cluster_;
  std::string keep_;
  std::string tenant_;
  bool only_creates_ = false;
  bool ends_now_ = false;
  std::vector<std::string> files_;
  push::FollowOptions follow_;
  std::string max_age_;
  std::vector<std::string> labels_;
  // Half of what Pyroscope lets a tenant send in one burst.
  std::string max_size_ = "1M";
  std::string timeout_ = "30s";
  std::string retry_wait_ = "1s";
  std::string retries_;
};

const Registration kPush({"push", 42, "Send profiles to ClickHouse or Grafana Pyroscope", R"(Examples:
  locus push clickhouse://db:8123/profiles --follow /var/lib/locus --keep 30d
  locus push http://localhost:4040 profile.locus
  locus push http://localhost:4040 --now --label service_name=shop yesterday.locus
  locus push https://pyroscope.example --follow /var/lib/locus --credentials token.txt

Samples are labelled by host, container and process, and with the recording's own labels.
With --follow the directory is the queue: files wait there while the server is away, and
a restart goes on from where it was.)",
                          [] { return std::make_unique<PushCommand>(); }});

}  // namespace
}  // namespace locus::cli
