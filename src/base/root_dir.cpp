#include "base/root_dir.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <vector>

#include "base/fuse_file.h"

namespace locus {
namespace {

// RESOLVE_CACHED, of Linux 5.12: fail with EAGAIN instead of asking a file system.
constexpr uint64_t kOnlyFromCache = 0x20;

UniqueFd resolve_in_root(int root, const std::string& path, uint64_t more_flags) {
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | more_flags};
  return UniqueFd(static_cast<int>(syscall(SYS_openat2, root, path.c_str(), &how, sizeof how)));
}

Result<struct stat> status_on_the_way(const UniqueFd& handle, const std::string& path, bool promptly) {
  auto status = cached_status(handle);
  if (!status) {
    errno = status.error().code;
    return fail_errno("cannot open {}", path);
  }
  if (promptly && is_on_fuse(status->st_dev))
    return Failure(Error{fmt::format("{} lies on FUSE, which may never answer", path), EREMOTE});
  return status;
}

}  // namespace

Result<std::shared_ptr<const RootDir>> RootDir::open(const std::string& path) {
  LOCUS_ASSIGN(UniqueFd directory, open_file(path, O_PATH | O_DIRECTORY));
  return std::make_shared<const RootDir>(std::move(directory));
}

Result<UniqueFd> RootDir::locate(const std::string& path) const {
  UniqueFd handle = resolve_in_root(fd(), path, 0);
  if (handle) return handle;
  // EPERM comes from seccomp filters that do not know the call, EAGAIN from a race with any rename.
  if (errno == ENOSYS || errno == EPERM || errno == EAGAIN) return locate_step_by_step(path);
  return fail_errno("cannot open {}", path);
}

Result<UniqueFd> RootDir::locate_promptly(const std::string& path) const {
  UniqueFd handle = resolve_in_root(fd(), path, kOnlyFromCache);
  if (!handle) return errno == ENOENT ? fail_errno("cannot open {}", path) : walk(path, true);
  LOCUS_TRY(status_on_the_way(handle, path, true));
  return handle;
}

Result<UniqueFd> RootDir::walk(const std::string& path, bool promptly) const {
  constexpr int kMaxLinks = 40;
  if (promptly) LOCUS_TRY(status_on_the_way(directory_, path, true));
  std::vector<UniqueFd> trail;  // ".." goes back along it, and so never above the root
  std::string rest = path;
  int links = 0;
  while (!rest.empty()) {
    const size_t slash = rest.find('/');
    const std::string name = rest.substr(0, slash);
    rest.erase(0, slash == std::string::npos ? slash : slash + 1);
    if (name == ".." && !trail.empty()) trail.pop_back();
    if (name.empty() || name == "." || name == "..") continue;

    UniqueFd next(
        openat(trail.empty() ? fd() : trail.back().get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (!next) return fail_errno("cannot open {}", path);
    LOCUS_ASSIGN(const struct stat status, status_on_the_way(next, path, promptly));
    if (!S_ISLNK(status.st_mode)) {
      trail.push_back(std::move(next));
      continue;
    }
    std::array<char, PATH_MAX> target{};
    const ssize_t size = readlinkat(next.get(), "", target.data(), target.size());
    if (size <= 0) return fail_errno("cannot open {}", path);
    if (++links > kMaxLinks) return fail("cannot open {}: too many levels of symbolic links", path);
    if (target[0] == '/') trail.clear();
    rest.insert(0, "/").insert(0, target.data(), static_cast<size_t>(size));
  }
  if (trail.empty()) return UniqueFd(fcntl(fd(), F_DUPFD_CLOEXEC, 0));
  return std::move(trail.back());
}

Result<UniqueFd> RootDir::open_regular(const std::string& path) const {
  LOCUS_ASSIGN(const UniqueFd handle, locate(path));
  return reopen_regular_file(handle, path);
}

}  // namespace locus
