// `record --keep`: deletes the oldest files of a directory that is recorded to. A file is deleted only if
// it is our user's, is a part of a series, has the name that its recorder gave it, and is not being written.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace locus::record {

struct KeepLimits {
  std::optional<uint64_t> age_ns;
  std::optional<uint64_t> bytes;
};

class Retention {
 public:
  Retention(std::string directory, KeepLimits limits) : directory_(std::move(directory)), limits_(limits) {}

  // Finds those of earlier and other recorders.
  void look_for_files();
  void on_finished(const std::string& name);
  // The newest finished file always stays.
  void prune();

 private:
  struct File {
    uint64_t size = 0;
    uint64_t written_unix_ns = 0;
  };

  bool has_limits() const { return limits_.age_ns || limits_.bytes; }
  // Empty unless the file may be deleted.
  std::optional<File> examine(const std::string& name) const;
  void add(const std::string& name);

  std::string directory_;
  KeepLimits limits_;
  std::map<std::string, File> files_;  // by name, and so by age
  uint64_t total_size_ = 0;
  uint64_t next_look_ = 0;
};

}  // namespace locus::record
