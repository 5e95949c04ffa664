#include "push/sender.h"

#include <sys/stat.h>

#include "base/text.h"
#include "push/back_off.h"

namespace locus::push {
namespace {

// A server that finds this too large takes nothing, and the fault is not the profile's.
constexpr size_t kSmallPiece = 2048;
// A piece above the server's burst size is throttled for ever, in the same words as one that came too soon.
constexpr uint32_t kThrottlingsBeforeSplit = 3;
constexpr size_t kSmallBurst = 64 << 10;
constexpr uint32_t kMaxServerFaults = 6;
constexpr size_t kMaxRememberedWarnings = 1000;

// Puts `words` at the end of the cause, before any remedy.
std::string with_words(std::string reason, std::string_view words) {
  return reason.insert(std::min(reason.find('\n'), reason.size()), words);
}

Verdict verdict_on_unsplittable(const Piece& piece, const Verdict& verdict) {
  if (piece.size <= kSmallPiece)
    return {Outcome::misconfigured,
            verdict.reason + " even for a tiny profile\nraise the server's size limit"};
  return {Outcome::refused,
          fmt::format("{} for a single stack of {}", verdict.reason, format_size(piece.size))};
}

std::string summary_of(const Delivery& delivery) {
  std::string text =
      fmt::format("sent {} sample{}", with_commas(delivery.accepted), delivery.accepted == 1 ? "" : "s");
  if (delivery.refused > 0) text += fmt::format(", and the server refused {}", with_commas(delivery.refused));
  return delivery.is_finished ? text : text + "; more remain";
}

}  // namespace

Result<std::unique_ptr<Sender>> Sender::create(SenderOptions options, http::Waiter& waiter) {
  LOCUS_ASSIGN(std::unique_ptr<http::Connection> connection,
               http::Connection::create(options.connection, waiter));
  LOCUS_ASSIGN(http::Credentials credentials,
               http::read_credentials(options.credentials_file, options.connection.address, options.warn));
  return std::make_unique<Sender>(std::move(options), waiter, std::move(connection), std::move(credentials));
}

Sender::Sender(SenderOptions options, http::Waiter& waiter, std::unique_ptr<http::Connection> connection,
               http::Credentials credentials)
    : options_(std::move(options)),
      waiter_(waiter),
      connection_(std::move(connection)),
      credentials_(std::move(credentials)),
      back_off_(std::make_unique<BackOff>(options_.retry_wait_ns)) {}

Sender::~Sender() = default;

Result<Delivery> Sender::send(const profile::Profile& profile, const std::string& name, Progress progress,
                              const Checkpoint& checkpoint) {
  const std::unique_ptr<Upload> upload =
      options_.destination->start(profile, [&](const std::string& message) { warn_once(message); });
  Attempt attempt{.name = name, .max_size = options_.max_size};
  Delivery delivery;
  while (!upload->is_finished(progress) && !waiter_.is_stopping()) {
    LOCUS_ASSIGN(const Piece piece, upload->send(progress, attempt.max_size, *connection_, credentials_));
    Verdict verdict = piece.verdict;
    if (verdict.outcome == Outcome::too_large) {
      if (piece.size > kSmallPiece && piece.rows > 1) {
        split(attempt, piece, verdict);
        continue;
      }
      verdict = verdict_on_unsplittable(piece, verdict);
      attempt.max_size = options_.max_size;
    }

    if (verdict.outcome != Outcome::accepted && verdict.outcome != Outcome::refused) {
      if (verdict.outcome == Outcome::throttled && ++attempt.throttlings % kThrottlingsBeforeSplit == 0 &&
          piece.size > kSmallBurst)
        attempt.max_size = piece.size / 2;
      const Result<bool> retries = wait_to_retry(attempt, verdict);
      if (!retries && delivery.accepted > 0) options_.tell(fmt::format("{}: {}", name, summary_of(delivery)));
      LOCUS_TRY(retries);
      if (!*retries) break;
      continue;
    }

    if (verdict.outcome == Outcome::refused && delivery.refused == 0)
      options_.warn(fmt::format("the server refuses samples of {}: {}", name, verdict.reason));
    (verdict.outcome == Outcome::accepted ? delivery.accepted : delivery.refused) += piece.samples;
    trouble_.reset();
    back_off_->reset();
    attempt.failures = attempt.throttlings = attempt.server_faults = 0;
    progress = piece.next;
    if (checkpoint && !upload->is_finished(progress)) LOCUS_TRY(checkpoint(progress));
  }

  delivery.is_finished = upload->is_finished(progress);
  if (checkpoint && delivery.is_finished) LOCUS_TRY(checkpoint(kFinished));
  if ((delivery.is_finished && !profile.recordings.empty()) || delivery.accepted + delivery.refused > 0)
    options_.tell(fmt::format("{}: {}", name, summary_of(delivery)));
  return delivery;
}

void Sender::split(Attempt& attempt, const Piece& piece, const Verdict& verdict) {
  attempt.max_size = piece.size / 2;
  if (has_split_) return;
  has_split_ = true;
  options_.warn(fmt::format(
      "{} is too large for the server ({}); sending smaller pieces\na lower --max-size saves these attempts",
      format_size(piece.size), verdict.reason));
}

Result<bool> Sender::wait_to_retry(Attempt& attempt, const Verdict& verdict) {
  if (waiter_.is_stopping()) return false;
  const std::string failure =
      fmt::format("cannot send {} to {}: {}", attempt.name, options_.destination->name(), verdict.reason);
  const bool is_server_fault = verdict.outcome == Outcome::server_fault;
  const bool is_misconfigured = verdict.outcome == Outcome::misconfigured;
  const bool gives_up = options_.retries ? is_misconfigured || attempt.failures++ >= *options_.retries
                                         : is_server_fault && ++attempt.server_faults >= kMaxServerFaults;
  if (gives_up && !is_server_fault) return fail("{}", failure);

  const uint64_t wait = gives_up ? verdict.retry_after_ns : back_off_->next(verdict.retry_after_ns);
  if (gives_up) {
    options_.warn(with_words(failure, "; leaving this file for now"));
  } else if (trouble_ != verdict.outcome) {
    trouble_ = verdict.outcome;
    options_.warn(with_words(failure, fmt::format("; trying again in {}", format_duration(wait))));
  }
  waiter_.wait(wait);
  if (is_misconfigured) reread_credentials();
  return !gives_up;
}

// So that a new token needs no restart. A pipe cannot be read twice, and a file may be half written.
void Sender::reread_credentials() {
  struct stat status {};
  if (stat(options_.credentials_file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  Result<http::Credentials> credentials = http::read_credentials(options_.credentials_file);
  if (credentials && credentials->scheme != http::Credentials::Scheme::none)
    credentials_ = std::move(*credentials);
}

void Sender::warn_once(const std::string& message) {
  if (warned_.size() >= kMaxRememberedWarnings) warned_.clear();
  if (warned_.insert(message).second) options_.warn(message);
}

}  // namespace locus::push
