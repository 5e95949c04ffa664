// The directory of a recording that rotates. Its files are named for the moment at which they begin,
// so that their names sort by time. A recorder holds a lock on each from before it has that name until
// it is finished.
#pragma once

#include <optional>

#include "base/file.h"

namespace locus::profile {

// "20261225T031200.000Z.locus", in UTC.
std::string series_file_name(uint64_t unix_ns);
// Empty for any other name.
std::optional<uint64_t> time_of_series_file(std::string_view name);
// The names of that form, oldest first.
Result<std::vector<std::string>> list_series_files(const std::string& directory);

// Follows no link. The descriptor is invalid while the recorder is writing the file.
Result<UniqueFd> open_if_finished(const std::string& path);

}  // namespace locus::profile
