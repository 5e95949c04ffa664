// A hold on a directory that paths are resolved in as if it were "/": a process's root, or a sysroot.
// No symlink and no ".." leads out of it. Safe to use from several threads.
#pragma once

#include <memory>
#include <string>

#include "base/file.h"

namespace locus {

class RootDir {
 public:
  static Result<std::shared_ptr<const RootDir>> open(const std::string& path);
  explicit RootDir(UniqueFd directory) : directory_(std::move(directory)) {}

  // An O_PATH descriptor of whatever is at `path`.
  Result<UniqueFd> locate(const std::string& path) const;
  // The same, but it fails with the code EREMOTE where the path leads onto FUSE; see base/fuse_file.h.
  Result<UniqueFd> locate_promptly(const std::string& path) const;
  // Opens a regular file for reading, and refuses all else.
  Result<UniqueFd> open_regular(const std::string& path) const;

  int fd() const { return directory_.get(); }

  // What locate() does on kernels before 5.6, which lack openat2.
  Result<UniqueFd> locate_step_by_step(const std::string& path) const { return walk(path, false); }

 private:
  Result<UniqueFd> walk(const std::string& path, bool promptly) const;

  UniqueFd directory_;
};

}  // namespace locus
