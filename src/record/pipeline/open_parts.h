// The files that a pipeline has open: the one that takes samples and, if the recording rotates, earlier
// ones that still wait for names. Each gets its own names, notes and share of the counters.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <deque>

#include "record/embed/embedder.h"

namespace locus::record {

class FileSeries;

class OpenParts {
 public:
  // `series` is null for a recording of one file.
  OpenParts(FileSeries* series, NamingThread& naming, Warn warn)
      : series_(series), naming_(naming), warn_(std::move(warn)) {}

  // The file that follows the series' next boundary, which `time` has reached. Null after a failure,
  // which the next flush() returns. Counters are always those of the whole recording.
  profile::Writer* open_next(uint64_t time, const profile::Counters& so_far);
  // `embedder` may be null.
  void switch_to(profile::Writer& writer, const profile::Counters& so_far,
                 std::unique_ptr<Embedder> embedder);

  // Of the part that takes samples.
  uint64_t begin_ns() const { return before_.duration_ns; }
  Embedder& embedder() { return *parts_.back().embedder; }
  void note(const std::string& message);

  // Finishes the earlier parts that have all their names.
  void finish_earlier();
  Result<void> flush(const profile::Counters& so_far);
  // After the naming thread has finished.
  Result<void> finish(const profile::Counters& so_far);

 private:
  struct Part {
    profile::Writer* writer = nullptr;
    std::unique_ptr<Embedder> embedder;
    uint32_t number = 0;
    uint64_t ended_at = 0;
  };

  // Returns the first part that waits for more.
  uint32_t store_names();
  void finish_oldest();
  void keep_failure(const Result<void>& result);
  Result<void> outcome() const;

  FileSeries* series_;
  NamingThread& naming_;
  Warn warn_;
  std::deque<Part> parts_;
  profile::Counters before_;  // what the earlier parts have counted
  absl::flat_hash_set<std::string> notes_;
  absl::flat_hash_set<std::string> warned_;
  std::optional<Error> failure_;
};

}  // namespace locus::record
