// The files of a recording that rotates: when each begins, its name, and what it starts with.
#pragma once

#include <deque>
#include <memory>

#include "profile/writer.h"
#include "record/files/retention.h"

namespace locus::record {

// What a profile says before its first sample.
struct ProfileHead {
  profile::Recording recording;
  std::vector<profile::Event> events;

  void write_to(profile::Writer& writer) const;
};

class FileSeries {
 public:
  // Makes the directory if need be.
  static Result<std::unique_ptr<FileSeries>> prepare(const std::string& directory, uint64_t interval_ns,
                                                     KeepLimits keep);
  FileSeries(const std::string& directory, uint64_t interval_ns, KeepLimits keep)
      : directory_(directory), interval_ns_(interval_ns), retention_(directory, keep) {}
  FileSeries(const FileSeries&) = delete;
  FileSeries& operator=(const FileSeries&) = delete;
  ~FileSeries();

  // The first part, whose time 0 is `start_time`. It stays hidden until put_in_place(), so that a
  // recording that cannot start leaves nothing behind and, unless the disk is full, deletes nothing.
  Result<profile::Writer*> begin(ProfileHead head, uint64_t start_time);
  Result<void> put_in_place();
  // Boundaries lie whole intervals after `first`, and before `last`.
  void schedule(uint64_t first, uint64_t last);
  uint64_t next_boundary() const { return next_boundary_; }
  // The part that begins at next_boundary(), and lasts beyond `time`.
  Result<profile::Writer*> begin_next(uint64_t time);
  // For a part whose writer has finished.
  void close_oldest();

  // Of the parts that are closed.
  uint64_t bytes_written() const { return bytes_written_; }
  uint32_t file_count() const { return head_.recording.part + 1; }

 private:
  struct File {
    std::string name;
    std::unique_ptr<profile::Writer> writer;
  };

  Result<profile::Writer*> create_hidden();
  Result<profile::Writer*> try_to_create_hidden();
  void move_boundary_past(uint64_t time);

  std::string directory_;
  uint64_t interval_ns_;
  Retention retention_;
  ProfileHead head_;  // of the newest part
  uint64_t start_time_ = 0;
  uint64_t next_boundary_ = UINT64_MAX;
  uint64_t last_time_ = UINT64_MAX;
  std::deque<File> open_;
  std::string hidden_path_;  // of the newest part, until it has its name
  uint64_t bytes_written_ = 0;
};

}  // namespace locus::record
