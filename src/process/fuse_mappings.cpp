#include "process/fuse_mappings.h"

#include <algorithm>

#include "base/clock.h"

namespace locus::process {
namespace {

// At most a tenth of the time, and 50 ms of it in a burst: a ring holds 100 ms of samples.
constexpr uint64_t kLongestCopyWait = 25 * kMillisecond;
constexpr uint64_t kCopyCostFactor = 10;
constexpr uint64_t kCopyBurst = 250 * kMillisecond;

constexpr uint64_t kCopyIdleTime = 5 * kSecond;
constexpr size_t kMostCopies = 256;

bool is_at_work(const Result<FileCopy::Copied>& copied) {
  return !copied && copied.error().code == EINPROGRESS;
}

}  // namespace

Result<FileCopy::Copied> FuseMappings::get(const events::Map& map, const FileCopy::Opener& open) {
  const uint64_t now = now_ns();
  const std::tuple key(map.file.minor, map.file.inode, std::string(map.path));
  Result<FileCopy::Copied> earlier = Failure(Error{});
  if (const auto known = entries_.find(key); known != entries_.end()) {
    known->second.last_asked = now;
    earlier = known->second.copy.wait(0);
    if (known->second.begun >= map.time || is_at_work(earlier)) return earlier;
  } else if (entries_.size() == kMostCopies) {
    return Failure(Error{"too many files on FUSE were being read", EINPROGRESS});
  }
  if (in_debt_until_ > now + kCopyBurst)
    return Failure(Error{"files on FUSE were taking too long to read", EINPROGRESS});

  LOCUS_ASSIGN(FileCopy copy, FileCopy::start(open, earlier ? &*earlier : nullptr));
  auto copied = copy.wait(kLongestCopyWait);
  entries_.erase(key);
  entries_.emplace(key, Entry{std::move(copy), now, now});
  in_debt_until_ = std::max(in_debt_until_, now) + (now_ns() - now) * kCopyCostFactor;
  return copied;
}

void FuseMappings::release_idle() {
  const uint64_t now = now_ns();
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    // One that is stuck stays, so that its file does not take up one helper after another.
    const bool is_idle =
        now > entry->second.last_asked + kCopyIdleTime && !is_at_work(entry->second.copy.wait(0));
    entry = is_idle ? entries_.erase(entry) : std::next(entry);
  }
}

}  // namespace locus::process
