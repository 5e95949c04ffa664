#include "base/disk_cache.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <tuple>

#include "base/file.h"
#include "base/text.h"

namespace locus {
namespace {

constexpr uint64_t kUserCacheSize = uint64_t{512} << 20U;
// Profiles need the disk more.
constexpr uint64_t kSpaceToLeave = uint64_t{1} << 30U;
constexpr std::string_view kEntrySuffix = ".locus-cache";

std::string user_cache_directory() {
  if (const char* chosen = secure_getenv("LOCUS_CACHE_DIR")) return chosen;
  if (const char* caches = secure_getenv("XDG_CACHE_HOME"); caches != nullptr && *caches == '/')
    return fmt::format("{}/locus", caches);
  const char* home = secure_getenv("HOME");
  return home != nullptr && *home == '/' ? fmt::format("{}/.cache/locus", home) : "";
}

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & 077) == 0;
}

// Under sudo, HOME may be another user's, where root should leave nothing.
void make_own_directory(const std::string& path, int missing_parents) {
  const std::string parent = path.find('/') == std::string::npos ? "." : path.substr(0, path.rfind('/'));
  if (missing_parents > 0) make_own_directory(parent, missing_parents - 1);
  struct stat status {};
  if (stat(parent.c_str(), &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0))
    mkdir(path.c_str(), 0700);
}

UniqueFd open_private_directory(const std::string& path) {
  UniqueFd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  return directory && fstat(directory.get(), &status) == 0 && is_private(status) ? std::move(directory)
                                                                                 : UniqueFd();
}

std::string entry_name(std::string_view key) {
  static const std::string program = file_version(UniqueFd(open("/proc/self/exe", O_PATH | O_CLOEXEC)));
  const std::string whole = fmt::format("{} {}", program, key);
  const XXH128_hash_t hash = XXH3_128bits(whole.data(), whole.size());
  return program.empty() ? "" : fmt::format("{:016x}{:016x}{}", hash.high64, hash.low64, kEntrySuffix);
}

uint64_t entry_checksum(std::string_view name, std::string_view content) {
  return XXH3_64bits_withSeed(content.data(), content.size(), XXH3_64bits(name.data(), name.size()));
}

}  // namespace

DiskCache& DiskCache::of_user() {
  static DiskCache cache("", kUserCacheSize);
  return cache;
}

void DiskCache::open_for_user() { of_user().directory_ = user_cache_directory(); }

std::optional<std::string> DiskCache::load(std::string_view key) const {
  if (directory_.empty()) return std::nullopt;
  const UniqueFd directory = open_private_directory(directory_);
  const std::string name = entry_name(key);
  const UniqueFd file(openat(directory.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || !is_private(status)) return std::nullopt;
  const auto size = static_cast<uint64_t>(status.st_size);
  uint64_t checksum = 0;
  if (size < sizeof checksum || size > size_limit_) return std::nullopt;
  std::string content(static_cast<size_t>(size - sizeof checksum), '\0');
  if (!read_at(file.get(), 0, &checksum, sizeof checksum) ||
      !read_at(file.get(), sizeof checksum, content.data(), content.size()) ||
      checksum != entry_checksum(name, content))
    return std::nullopt;
  futimens(file.get(), nullptr);
  return content;
}

uint64_t DiskCache::largest_entry() const {
  // A write beyond that limit would end the program with SIGXFSZ. The checksum comes first.
  struct rlimit file_size {};
  if (directory_.empty() || getrlimit(RLIMIT_FSIZE, &file_size) != 0 || file_size.rlim_cur < sizeof(uint64_t))
    return 0;
  return std::min<uint64_t>(size_limit_ / 8, file_size.rlim_cur - sizeof(uint64_t));
}

void DiskCache::store(std::string_view key, std::string_view content) const {
  const std::string name = content.size() < largest_entry() ? entry_name(key) : "";
  if (name.empty()) return;
  make_own_directory(directory_, 1);
  const UniqueFd directory = open_private_directory(directory_);
  struct statvfs disk {};
  if (!directory || fstatvfs(directory.get(), &disk) != 0 ||
      uint64_t{disk.f_bavail} * disk.f_frsize < kSpaceToLeave)
    return;
  // A look at all entries is worth it at the first store, and then each time that an eighth may have filled.
  static std::atomic<uint64_t> stored = 0;
  const uint64_t before = stored.fetch_add(content.size());
  if (before == 0 || before / (size_limit_ / 8) != (before + content.size()) / (size_limit_ / 8))
    make_room(directory.get());

  const std::string draft = fmt::format("{}-{}", gettid(), name);
  const UniqueFd file(openat(directory.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return;
  std::string checksum;
  append_value(checksum, entry_checksum(name, content));
  if (!write_all(file.get(), checksum) || !write_all(file.get(), content) ||
      renameat(directory.get(), draft.c_str(), directory.get(), name.c_str()) != 0)
    unlinkat(directory.get(), draft.c_str(), 0);
}

void DiskCache::make_room(int directory) const {
  std::vector<std::tuple<time_t, long, uint64_t, std::string>> entries;
  uint64_t total = 0;
  for (std::string& name : list_directory(directory_).value_or(std::vector<std::string>())) {
    struct stat status {};
    if (!name.ends_with(kEntrySuffix) || fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    const uint64_t size =
        static_cast<uint64_t>(std::max<int64_t>(status.st_size, int64_t{status.st_blocks} * 512));
    entries.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, size, std::move(name));
    total += size;
  }
  std::ranges::sort(entries);
  for (const auto& [seconds, nanoseconds, size, name] : entries) {
    if (total <= size_limit_ / 4 * 3) break;
    unlinkat(directory, name.c_str(), 0);
    total -= size;
  }
}

}  // namespace locus
