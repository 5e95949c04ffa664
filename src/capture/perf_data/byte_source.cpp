#include "capture/perf_data/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/clock.h"

namespace locus::capture {

ByteSource::ByteSource(UniqueFd file, std::string name)
    : file_(std::move(file)), name_(std::move(name)), window_(size_t{256} << 10U) {
  struct stat status {};
  if (fstat(file_.get(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  size_ = static_cast<uint64_t>(status.st_size);
  modified_ = to_ns(status.st_mtim);
}

Bytes ByteSource::view(uint64_t position, size_t size) {
  if (size_ && position >= *size_) return {};
  if (position < window_position_ || position + size > window_position_ + filled_) {
    if (window_.size() < size) window_.resize(size);
    if (size_) {
      const size_t wanted = std::clamp(read_ahead_, size, window_.size());
      const Result<size_t> read = read_at(file_.get(), position, window_.data(), wanted);
      if (!read) error_ = read.error();
      window_position_ = position;
      filled_ = read.value_or(0);
    } else {
      fill_from_pipe(position, size);
    }
  }
  const uint64_t skipped = position - window_position_;
  if (skipped > filled_) return {};
  const Bytes rest = Bytes(window_).first(filled_).subspan(static_cast<size_t>(skipped));
  return rest.first(std::min(size, rest.size()));
}

void ByteSource::fill_from_pipe(uint64_t position, size_t size) {
  while (position >= window_position_ && position + size > window_position_ + filled_) {
    const auto passed = static_cast<size_t>(std::min<uint64_t>(position - window_position_, filled_));
    filled_ -= passed;
    window_position_ += passed;
    std::memmove(window_.data(), window_.data() + passed, filled_);
    const ssize_t count = read(file_.get(), window_.data() + filled_, window_.size() - filled_);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) error_ = fail_errno("cannot read it").value();
    if (count <= 0) return;
    filled_ += static_cast<size_t>(count);
  }
}

bool ByteSource::copy(uint64_t position, std::span<uint8_t> out) const {
  return read_at(file_.get(), position, out.data(), out.size()).value_or(0) == out.size();
}

Result<void> ByteSource::spool() {
  std::string path = temporary_directory() + "/locus-import-XXXXXX";
  UniqueFd copy(mkostemp(path.data(), O_CLOEXEC));
  if (!copy) return fail_errno("cannot create {} for a copy of {}", path, name_);
  unlink(path.c_str());
  uint64_t total = 0;
  for (Bytes block; !(block = view(total, window_.size())).empty(); total += block.size()) {
    const Result<void> written = write_all(copy.get(), as_text(block));
    if (!written) return fail("cannot copy {} to {}: {}", name_, path, written.error().message);
  }
  file_ = std::move(copy);
  size_ = total;
  filled_ = 0;
  return {};
}

}  // namespace locus::capture
