#include "runtime/memory.h"

#include <algorithm>
#include <cerrno>

#include "process/proc_fs.h"

namespace locus::runtime {
namespace {

// No architecture has smaller pages, so a read within one succeeds or fails as a whole.
constexpr uint64_t kSmallPage = 4096;
constexpr uint64_t kLargestRead = uint64_t{8} << 20U;
constexpr size_t kMaxCachedPages = 2048;

}  // namespace

std::optional<std::string> Memory::bytes(Range range) {
  if (range.size > kLargestRead) return std::nullopt;
  std::string content(static_cast<size_t>(range.size), '\0');
  if (!content.empty() && !read(range, content.data())) return std::nullopt;
  return content;
}

std::optional<uint64_t> Memory::number(uint64_t address, unsigned size) {
  uint64_t value = 0;
  if (size > sizeof value || !read({address, size}, &value)) return std::nullopt;
  return value;
}

std::optional<std::string> Memory::c_string(uint64_t address, size_t limit) {
  std::string text;
  while (text.size() < limit) {
    const uint64_t at = address + text.size();
    const auto piece = bytes({at, std::min<uint64_t>(limit - text.size(), kSmallPage - at % kSmallPage)});
    if (!piece) return std::nullopt;
    const size_t length = piece->find('\0');
    text.append(*piece, 0, length);
    if (length != std::string::npos) break;
  }
  return text;
}

ProcessMemory::ProcessMemory(int32_t pid, RuntimeAddress code, bool (*is_runtime_file)(std::string_view path))
    : file_(process::MemoryFile::open(pid)) {
  const auto is_the_library = [&](const process::MapsEntry& entry) {
    return entry.start <= code && code < entry.end && is_runtime_file(entry.path);
  };
  if (!file_) return;
  const auto maps = process::read_maps(pid);
  if (!maps || std::none_of(maps->begin(), maps->end(), is_the_library))
    file_ = Failure(Error{"the process is gone", ESRCH});
}

bool ProcessMemory::gather(std::span<const Range> ranges, void* out) {
  auto* next = static_cast<char*>(out);
  for (const Range& range : ranges) {
    if (range.size > kLargestRead) return false;
    const auto got = file_.and_then([&](const process::MemoryFile& file) {
      return file.read(RuntimeAddress(range.start), next, static_cast<size_t>(range.size));
    });
    if (got != range.size) {
      error_ = got ? EFAULT : got.error().code;
      return false;
    }
    next += range.size;
  }
  return true;
}

bool PageCache::gather(std::span<const Range> ranges, void* out) {
  auto* next = static_cast<char*>(out);
  for (Range rest : ranges) {
    while (rest.size != 0) {
      const uint64_t skip = rest.start % kSmallPage;
      auto page = pages_.find(rest.start - skip);
      if (page == pages_.end()) {
        auto content = source_.bytes({rest.start - skip, kSmallPage});
        if (!content) return false;
        if (pages_.size() == kMaxCachedPages) pages_.clear();
        page = pages_.emplace(rest.start - skip, std::move(*content)).first;
      }
      const auto size = static_cast<size_t>(std::min(rest.size, kSmallPage - skip));
      next += page->second.copy(next, size, static_cast<size_t>(skip));
      rest = {rest.start + size, rest.size - size};
    }
  }
  return true;
}

}  // namespace locus::runtime
