#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <limits>

namespace locus {
namespace {

std::atomic<bool (*)()> stalled_write_check = nullptr;

// Returns false if the write is to be given up.
bool wait_for_room(int fd) {
  constexpr int kPatienceMs = 1000;
  pollfd room{fd, POLLOUT, 0};
  while (poll(&room, 1, kPatienceMs) == 0) {
    if (stalled_write_check.load()()) return false;
  }
  return true;
}

}  // namespace

void UniqueFd::reset(int fd) {
  if (fd_ >= 0) {
    // A descriptor often closes between a failed call and the report of its errno.
    const int saved = errno;
    close(fd_);
    errno = saved;
  }
  fd_ = fd;
}

Result<UniqueFd> open_file(const std::string& path, int flags, unsigned mode) {
  UniqueFd file(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!file) return fail_errno("cannot open {}", path);
  return file;
}

Result<UniqueFd> open_regular_file(const std::string& path) {
  LOCUS_ASSIGN(const UniqueFd handle, open_file(path, O_PATH));
  auto file = reopen_regular_file(handle, path);
  // Without /proc a handle cannot be reopened, so go by the name once more.
  if (!file && file.error().code == ENOENT) return open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  return file;
}

Result<UniqueFd> reopen_regular_file(const UniqueFd& handle, const std::string& name) {
  struct stat status {};
  if (fstat(handle.get(), &status) != 0) return fail_errno("cannot examine {}", name);
  if (!S_ISREG(status.st_mode)) return fail("{} is not a regular file", name);
  // O_NONBLOCK: a lease on the file would otherwise hold the open up.
  UniqueFd file(
      open(fmt::format("/proc/self/fd/{}", handle.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) return fail_errno("cannot open {}", name);
  return file;
}

Result<std::string> read_all(int fd, size_t limit) {
  std::string content;
  size_t size = 0;
  while (size < limit) {
    if (size == content.size()) content.resize(std::min(limit, std::max<size_t>(4096, size * 2)));
    const ssize_t got = read(fd, content.data() + size, content.size() - size);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return fail_errno("cannot read");
    if (got > 0) size += static_cast<size_t>(got);
  }
  content.resize(size);
  return content;
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  LOCUS_ASSIGN(const UniqueFd file, open_file(path, O_RDONLY));
  auto content = read_all(file.get(), limit);
  if (content) return content;
  errno = content.error().code;
  return fail_errno("cannot read {}", path);
}

Result<size_t> read_at(int fd, uint64_t offset, void* buffer, size_t size) {
  if (offset > uint64_t{std::numeric_limits<off_t>::max()} - size) return 0;
  size_t done = 0;
  while (done < size) {
    const ssize_t got =
        pread(fd, static_cast<char*>(buffer) + done, size - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return fail_errno("cannot read");
    if (got > 0) done += static_cast<size_t>(got);
  }
  return done;
}

void give_up_stalled_writes_when(bool (*is_stop_asked)()) { stalled_write_check = is_stop_asked; }

Result<void> write_all(int fd, std::string_view data) {
  struct stat status {};
  const bool may_stall =
      stalled_write_check != nullptr && fstat(fd, &status) == 0 && !S_ISREG(status.st_mode);
  while (!data.empty()) {
    if (may_stall && !wait_for_room(fd)) return Failure(Error{"cannot write", kStalled});
    // A pipe that has any room takes this much without blocking.
    const ssize_t written =
        write(fd, data.data(), may_stall ? std::min<size_t>(data.size(), PIPE_BUF) : data.size());
    if (written < 0 && errno != EINTR) return fail_errno("cannot write");
    if (written > 0) data.remove_prefix(static_cast<size_t>(written));
  }
  return {};
}

std::string file_version(const UniqueFd& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return "";
  return fmt::format("{}:{}:{}:{}.{}:{}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

Result<std::string> read_link(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  if (size < 0) return fail_errno("cannot read the link {}", path);
  return std::string(target.data(), static_cast<size_t>(size));
}

std::string temporary_directory() {
  const char* chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return chosen != nullptr ? chosen : "/tmp";
}

Result<std::vector<std::string>> list_directory(const std::string& path) {
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return fail_errno("cannot list {}", path);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(directory)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  closedir(directory);
  return names;
}

}  // namespace locus
