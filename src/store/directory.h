// The profiles in a directory that was given in place of a file.
#pragma once

#include "base/result.h"
#include "query/wall_window.h"

namespace locus::store {

struct ListedProfile {
  std::string path;
  // A file is read only if this reaches into the time that is asked for. It may end too late.
  query::WallWindow span;
  bool is_being_written = false;
  // Of a part of a rotating recording, with no counters. Any other file may hold several recordings.
  std::optional<profile::Recording> part;
};

// Those of a rotating recording, or else all that are named *.locus; oldest first, and at least one.
// What cannot be read is left out, with a warning.
Result<std::vector<ListedProfile>> list_profiles(const std::string& directory, const Warn& warn);

}  // namespace locus::store
