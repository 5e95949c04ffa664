// Opens a path that a profiled process chose, as that process would: in its root, and with its credentials.
// Only a stored, regular file is opened, and no file system's server is waited for beyond a deadline.
#pragma once

#include "base/clock.h"
#include "base/credentials.h"
#include "base/root_dir.h"

namespace locus {

inline constexpr uint64_t kFuseTimeout = 3 * kSecond;

// A file on FUSE is copied, which may take `timeout_ns`. With a timeout of 0 it is refused, with the code
// EREMOTE.
Result<UniqueFd> open_within_reach(const RootDir& root, const Credentials& credentials,
                                   const std::string& path, uint64_t timeout_ns = kFuseTimeout);

// As reopen_regular_file(), but it also refuses the files of /proc, /sys and their like, which are made for
// whoever reads them, and where reading can have effects.
Result<UniqueFd> reopen_stored_file(const UniqueFd& handle, const std::string& name);

}  // namespace locus
