// Reads a profile file as far as it is sound. Every ID in the result is in range.
#pragma once

#include "base/file.h"
#include "profile/model.h"

namespace locus::profile {

// A cut or damaged file gives what comes before the damage, and a warning. A file that is no profile
// gives an error that says what it is. `name` is for messages.
Result<Profile> read_profile(const UniqueFd& file, const std::string& name, const Warn& warn);
Result<Profile> read_profile(const std::string& path, const Warn& warn);

// What the file's first chunk says of its recordings: at least one. They are written before any sample.
Result<std::vector<Recording>> read_first_recordings(const UniqueFd& file, const std::string& name);
Result<Recording> read_first_recording(const UniqueFd& file, const std::string& name);

}  // namespace locus::profile
