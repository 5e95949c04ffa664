// Files that a program serves, through FUSE. Any call on one may never return, and a thread that waits
// in such a call cannot even be killed, so its process could never end. locus therefore leaves them to
// a helper process, which copies the file into memory, and which can be left behind.
#pragma once

#include <sys/stat.h>

#include <functional>

#include "base/file.h"

namespace locus {

// False for the file systems of locus's own root and executable, which it depends on anyway, and in a helper.
bool is_on_fuse(dev_t device);

// The type, device and inode of what a descriptor holds, without asking its file system's server.
Result<struct stat> cached_status(const UniqueFd& handle);

class FileCopy {
 public:
  static constexpr uint64_t kLargestFile = uint64_t{256} << 20U;
  using Opener = std::function<Result<UniqueFd>()>;

  struct Copied {
    UniqueFd file;
    struct stat original {};
  };

  // `open` runs in the helper. If it gives the file that `earlier` was made of, unchanged, that copy is used.
  static Result<FileCopy> start(const Opener& open, const Copied* earlier = nullptr);
  FileCopy(FileCopy&&) noexcept = default;
  FileCopy& operator=(FileCopy&&) = delete;
  ~FileCopy();

  // Waits for at most `timeout_ns`. The error's code is EINPROGRESS while the helper is at work.
  Result<Copied> wait(uint64_t timeout_ns);

 private:
  FileCopy() = default;

  pid_t helper_ = 0;
  UniqueFd report_;  // closed once the helper is done
  UniqueFd memory_;
  UniqueFd earlier_;
  Result<struct stat> outcome_;
};

}  // namespace locus
