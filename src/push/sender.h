// Sends the pieces of a profile one by one: waits out what passes, and splits what is too large.
#pragma once

#include <optional>
#include <set>

#include "push/destination.h"

namespace locus::push {

class BackOff;

struct SenderOptions {
  http::ConnectionOptions connection;
  std::shared_ptr<Destination> destination;
  std::string credentials_file;
  size_t max_size = 0;
  uint64_t retry_wait_ns = 0;
  // For each piece. With none, it never gives up, and also waits for a wrong setting to be put right.
  std::optional<uint32_t> retries;
  Warn warn;
  std::function<void(const std::string&)> tell;
};

struct Delivery {
  uint64_t accepted = 0;  // samples
  uint64_t refused = 0;
  // Not after a stop, nor if the server kept failing on one piece, which other profiles need not wait for.
  bool is_finished = false;
};

class Sender {
 public:
  using Checkpoint = std::function<Result<void>(const Progress&)>;

  static Result<std::unique_ptr<Sender>> create(SenderOptions options, http::Waiter& waiter);
  Sender(SenderOptions options, http::Waiter& waiter, std::unique_ptr<http::Connection> connection,
         http::Credentials credentials);
  ~Sender();

  // Calls `checkpoint` after each settled piece, and with kFinished at the end. An error means that
  // another profile would fare no better. `name` is for messages.
  Result<Delivery> send(const profile::Profile& profile, const std::string& name, Progress progress = {},
                        const Checkpoint& checkpoint = {});
  const SenderOptions& options() const { return options_; }

 private:
  // The sending of one profile.
  struct Attempt {
    const std::string& name;
    size_t max_size = 0;
    uint32_t failures = 0;  // these three count since the last settled piece
    uint32_t throttlings = 0;
    uint32_t server_faults = 0;
  };

  void split(Attempt& attempt, const Piece& piece, const Verdict& verdict);
  // Returns whether to try the piece again.
  Result<bool> wait_to_retry(Attempt& attempt, const Verdict& verdict);
  void reread_credentials();
  void warn_once(const std::string& message);

  SenderOptions options_;
  http::Waiter& waiter_;
  std::unique_ptr<http::Connection> connection_;
  http::Credentials credentials_;
  std::unique_ptr<BackOff> back_off_;
  std::set<std::string> warned_;
  bool has_split_ = false;
  // The kind of failure that was last reported, if nothing has been settled since.
  std::optional<Outcome> trouble_;
};

}  // namespace locus::push
