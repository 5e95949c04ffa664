// Cuts a profile into push requests. Each holds a single pprof, because Pyroscope judges those of one
// request separately, and a retry would repeat the ones that it had accepted.
// A row is a stack of one process, with its amount.
#pragma once

#include "push/destination.h"
#include "query/symbols.h"
#include "query/tally.h"

namespace locus::push {

// Holds a reference to the profile.
class Pieces {
 public:
  Pieces(const profile::Profile& profile, const PieceOptions& options, const Warn& warn);

  bool is_finished(const Progress& progress) const { return progress.rows >= rows_.size(); }
  // The next piece of an unfinished profile. Its size is that of its pprof before compression, and `request`
  // becomes a push.v1.PushRequest.
  Result<Piece> cut(const Progress& from, size_t max_size, std::string& request) const;

 private:
  // What becomes labels of a sample.
  struct Source {
    uint32_t recording = 0;
    std::string process;
    std::string container;
  };
  struct Row {
    uint32_t source = 0;
    query::StackAmount stack;
  };
  // A recording on the wall clock, in equal slices of about a minute: a pprof is one point in time.
  struct Timeline {
    std::vector<profile::Label> labels;
    uint64_t start_unix_ns = 0;
    uint64_t duration_ns = 0;
    uint64_t slices = 1;

    uint64_t slice_ns() const { return duration_ns / slices; }
  };
  struct ProfileType {
    std::string name;
    std::string sample_type;
    std::string_view unit;
    bool is_interval = false;
    bool is_heap = false;
  };
  // The rows of one event in one slice of one recording, which may share a pprof.
  struct Batch {
    ProfileType type;
    uint32_t recording = 0;
    uint64_t slice = 0;
    size_t end_row = 0;
  };

  void make_timelines(const PieceOptions& options, const Warn& warn);
  std::vector<uint32_t> number_sources();
  void make_rows();
  std::string encode(const Batch& batch, const Progress& from, size_t count) const;

  const profile::Profile& profile_;
  query::Symbols symbols_;
  std::vector<Timeline> timelines_;
  std::vector<Source> sources_;
  std::vector<Row> rows_;
  std::vector<Batch> batches_;
};

}  // namespace locus::push
