// Owned file descriptors, and whole reads and writes on them.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"

namespace locus {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~UniqueFd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

// open(2), with O_CLOEXEC added.
Result<UniqueFd> open_file(const std::string& path, int flags, unsigned mode = 0);
// Opens for reading, and refuses anything but a regular file without opening it: a FIFO would
// block, and opening a device can have effects.
Result<UniqueFd> open_regular_file(const std::string& path);
// The same for a file that is held by an O_PATH descriptor. `name` is for messages.
Result<UniqueFd> reopen_regular_file(const UniqueFd& handle, const std::string& name);

// Reads to the end, or the first `limit` bytes. Made for /proc, whose files have no size.
Result<std::string> read_all(int fd, size_t limit);
Result<std::string> read_file(const std::string& path, size_t limit = size_t{256} << 20U);
// Reads `size` bytes at `offset`, or fewer at the end of the file. Returns how many.
Result<size_t> read_at(int fd, uint64_t offset, void* buffer, size_t size);
Result<void> write_all(int fd, std::string_view data);
// For a program that blocks its signals: from now on write_all() fails if it has waited a second for a
// reader, and `is_stop_asked` returns true.
void give_up_stalled_writes_when(bool (*is_stop_asked)());

// Tells this file, with its present content, from all others on the machine. Empty on failure.
std::string file_version(const UniqueFd& file);
Result<std::string> read_link(const std::string& path);
// TMPDIR, or else /tmp.
std::string temporary_directory();
// The names in a directory, without "." and "..", in no order.
Result<std::vector<std::string>> list_directory(const std::string& path);

}  // namespace locus
