// What the sender asks of a kind of server.
#pragma once

#include "http/connection.h"
#include "profile/model.h"
#include "push/progress.h"

namespace locus::push {

enum class Outcome : uint8_t {
  accepted,
  refused,  // this piece never will be accepted
  too_large,
  throttled,
  unavailable,
  server_fault,   // perhaps of this piece's making
  misconfigured,  // no piece will be accepted until someone changes something
};

struct Verdict {
  Outcome outcome = Outcome::accepted;
  std::string reason;  // perhaps with a remedy on a second line
  uint64_t retry_after_ns = 0;
};

// A profile becomes rows, in an order that depends on the profile alone. A piece is a run of them, so a
// count of rows says how far sending has come.
struct Piece {
  size_t size = 0;  // as the server limits it
  size_t rows = 0;
  uint64_t samples = 0;
  Progress next;
  Verdict verdict;
};

struct PieceOptions {
  std::vector<profile::Label> labels;
  bool ends_now = false;  // move the profile's times so that it has just ended
};

// The sending of one profile, to which it holds a reference.
class Upload {
 public:
  virtual ~Upload() = default;
  virtual bool is_finished(const Progress& progress) const = 0;
  // Tries the next piece, which is larger than `max_size` only if it has one row.
  virtual Result<Piece> send(const Progress& from, size_t max_size, http::Connection& connection,
                             const http::Credentials& credentials) = 0;
};

class Destination {
 public:
  virtual ~Destination() = default;
  virtual std::string name() const = 0;
  virtual std::unique_ptr<Upload> start(const profile::Profile& profile, const Warn& warn) = 0;
};

}  // namespace locus::push
