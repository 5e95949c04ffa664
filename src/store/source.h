// One profile file, or something that becomes one: a pipe, or a perf.data file. It can be read more than
// once.
#pragma once

#include "base/byte_reader.h"
#include "base/file.h"
#include "profile/model.h"

namespace locus::store {

// What the store cannot do itself, since it knows nothing of capture or of symbol files.
struct Converters {
  std::function<bool(Bytes start)> is_foreign;
  // Writes the file at `path` as a profile.
  std::function<Result<void>(const std::string& path, UniqueFd profile)> import;
  // For a profile that was not just imported. May be empty.
  std::function<Result<void>(profile::Profile&)> add_names;
};

// Holds a reference to the converters.
class Source {
 public:
  // "-" is stdin.
  Source(std::string path, const Converters& converters) : path_(std::move(path)), converters_(&converters) {}

  const std::string& path() const { return path_; }
  bool is_directory_of_profiles() const;
  // The profile has at least one recording.
  Result<profile::Profile> read(const Warn& warn);
  // The recordings that the file starts with. An import has none: it is no part of a rotating recording.
  Result<std::vector<profile::Recording>> read_recordings();

 private:
  Result<UniqueFd> open();
  bool is_foreign(const UniqueFd& file) const;

  std::string path_;
  const Converters* converters_;
  UniqueFd copy_;  // of a pipe
};

}  // namespace locus::store
