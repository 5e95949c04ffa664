#include "process/mapped_file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <optional>

#include "base/clock.h"
#include "base/reach.h"
#include "process/mapping_path.h"
#include "process/proc_fs.h"

namespace locus::process {
namespace {

constexpr size_t kMaxDescriptorsSearched = 256;
constexpr uint64_t kMaxVdsoSize = 1 << 20;

// How a candidate was reached, and so how much doubt a device number that differs may be given. `kernel` is
// a link that the kernel keeps to a mapped file; the process chooses where all other routes lead.
enum class Route { stranger, relative, own, kernel };

using Locator = std::function<Result<UniqueFd>()>;

// The wall-clock time of a mapping. A preemption between the reads of the two clocks would shift it.
uint64_t unix_time_of(const events::Map& map) {
  constexpr int kMostAttempts = 5;
  for (int attempt = 1;; ++attempt) {
    const uint64_t before = now_ns();
    const uint64_t unix_time = now_ns(CLOCK_REALTIME);
    if (now_ns() - before < kMillisecond || attempt == kMostAttempts) return unix_time - (before - map.time);
  }
}

MappedFile with_version(UniqueFd file, const struct stat& status, const events::Map& map) {
  const uint64_t modified = to_ns(status.st_mtim);
  const uint64_t mapped = unix_time_of(map);
  const auto is_since_mapped = [&](uint64_t time) { return time > mapped && time <= now_ns(CLOCK_REALTIME); };
  // A write sets both times. A copy from a machine whose clock is ahead can have a later mtime alone.
  const bool is_changed = is_since_mapped(to_ns(status.st_ctim));
  return {std::move(file),
          {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size), modified},
          is_changed && is_since_mapped(modified),
          is_changed && status.st_nlink > 0};
}

class Verifier {
 public:
  Verifier(const events::Map& map, const Sighted& mapper) : map_(map), mapper_(mapper) {}

  std::optional<MappedFile> check(const Locator& locate, Route route) {
    struct stat status {};
    Result<UniqueFd> handle = locate_same_inode(locate, route, status);
    if (!handle) return std::nullopt;
    std::optional<ActingAs> acting;
    if (!is_exact(status) && route != Route::kernel) {
      // It is only likely to be the mapped file, so it must at least be one that the process can read.
      acting.emplace(read_confirmed_credentials(mapper_).value_or(Credentials()));
      handle =
          acting->check_unprivileged().and_then([&] { return locate_same_inode(locate, route, status); });
      if (!handle) return std::nullopt;
    }
    auto file = reopen_stored_file(*handle, std::string(map_.path));
    if (!file) {
      refusal_ = file.error();
      return std::nullopt;
    }
    if (is_reused_inode(*file)) return std::nullopt;
    return with_version(std::move(*file), status, map_);
  }

  const std::optional<Error>& refusal() const { return refusal_; }

 private:
  Result<UniqueFd> locate_same_inode(const Locator& locate, Route route, struct stat& status) const {
    LOCUS_ASSIGN(UniqueFd handle, locate());
    LOCUS_ASSIGN(status, cached_status(handle));
    if (is_on_fuse(status.st_dev) || fstat(handle.get(), &status) != 0 ||
        !is_same_inode(handle, status, route))
      return fail("it is another file");
    return handle;
  }

  bool is_exact(const struct stat& status) const {
    return status.st_ino == map_.file.inode && status.st_dev == makedev(map_.file.major, map_.file.minor);
  }

  bool is_same_inode(const UniqueFd& handle, const struct stat& status, Route route) const {
    const events::FileId& id = map_.file;
    if (is_exact(status)) return true;
    struct statfs system {};
    if (route == Route::stranger || fstatfs(handle.get(), &system) != 0) return false;
    const auto type = static_cast<uint32_t>(system.f_type);
    // stat() gives each Btrfs subvolume a device of its own.
    if (type == BTRFS_SUPER_MAGIC) return status.st_ino == id.inode;
    if (type != OVERLAYFS_SUPER_MAGIC) return false;
    // The kernel may have reported the layer's file, where stat() gives the overlay's device and may
    // put the layer's number in the inode's top bits.
    constexpr uint64_t kInodeBits = (uint64_t{1} << 56U) - 1;
    if ((status.st_ino & kInodeBits) == (id.inode & kInodeBits)) return true;
    // A file that was copied up has another inode altogether. Creating or renaming a file sets its
    // ctime, so one with an older ctime was at this path when the process mapped it.
    return route == Route::own && !is_nameless_file(map_.path) && to_ns(status.st_ctim) < unix_time_of(map_);
  }

  // ext4 gives a deleted file's inode number to the next new one, with another generation.
  bool is_reused_inode(const UniqueFd& file) const {
    struct statfs system {};
    if (map_.file.generation == 0 || fstatfs(file.get(), &system) != 0 || system.f_type == FUSE_SUPER_MAGIC)
      return false;
    long generation = 0;
    return ioctl(file.get(), FS_IOC_GETVERSION, &generation) == 0 &&
           static_cast<uint32_t>(generation) != static_cast<uint32_t>(map_.file.generation);
  }

  const events::Map& map_;
  const Sighted& mapper_;
  std::optional<Error> refusal_;
};

// The links in /proc/PID that lead to a file whatever has become of its name.
std::optional<MappedFile> open_through_proc(const events::Map& map, Verifier& verifier) {
  const auto by_link = [&](const std::string& link, Route route) {
    return verifier.check([&] { return open_file(fmt::format("/proc/{}/{}", map.tid, link), O_PATH); },
                          route);
  };
  const std::string range = fmt::format("{:x}-{:x}", map.start.value, map.start.value + map.length);
  if (auto file = by_link("map_files/" + range, Route::kernel)) return file;
  if (auto file = by_link("exe", Route::kernel)) return file;
  if (!is_nameless_file(map.path)) return std::nullopt;
  auto descriptors = list_directory(fmt::format("/proc/{}/fd", map.tid)).value_or(std::vector<std::string>());
  descriptors.resize(std::min(descriptors.size(), kMaxDescriptorsSearched));
  for (const std::string& descriptor : descriptors) {
    if (auto file = by_link("fd/" + descriptor, Route::relative)) return file;
  }
  return std::nullopt;
}

Result<MappedFile> find_mapped_file(const events::Map& map, const Sighted& mapper, const RootDir* held_root,
                                    Roots& roots) {
  Verifier verifier(map, mapper);
  const std::string path(map.path);
  const auto below = [&](const RootDir* root, Route route) {
    return root == nullptr ? std::nullopt
                           : verifier.check([&] { return root->locate_promptly(path); }, route);
  };
  // The first nearly always succeeds, and is the cheapest.
  if (auto file = below(held_root, Route::relative)) return std::move(*file);
  if (auto file = open_through_proc(map, verifier)) return std::move(*file);
  if (auto file = below(roots.of(map.tid).get(), Route::own)) return std::move(*file);
  for (const auto& root : roots.all()) {
    if (auto file = below(root.get(), Route::stranger)) return std::move(*file);
  }
  if (const auto& refusal = verifier.refusal()) return Failure(*refusal);
  return fail("the mapped file was deleted, replaced or out of reach by the time that locus looked for it");
}

}  // namespace

Result<MappedFile> MappedFiles::open(const events::Map& map, const Sighted& mapper,
                                     const RootDir* held_root) {
  if (!is_on_fuse(makedev(map.file.major, map.file.minor)))
    return find_mapped_file(map, mapper, held_root, roots_);
  // The event's path may lie in a ring, which a child process does not inherit.
  const std::string path(map.path);
  events::Map lasting = map;
  lasting.path = path;
  const auto find_in_helper = [&]() -> Result<UniqueFd> {
    LOCUS_ASSIGN(MappedFile found, find_mapped_file(lasting, mapper, held_root, roots_));
    return std::move(found.file);
  };
  LOCUS_ASSIGN(FileCopy::Copied copied, on_fuse_.get(map, find_in_helper));
  return with_version(std::move(copied.file), copied.original, map);
}

Result<std::string> read_vdso(const events::Map& map) {
  std::string bytes(static_cast<size_t>(std::min(map.length, kMaxVdsoSize)), '\0');
  LOCUS_ASSIGN(const size_t size, read_memory(map.tid, map.start, bytes.data(), bytes.size()));
  bytes.resize(size);
  return bytes;
}

Result<std::string> read_own_vdso() {
  LOCUS_ASSIGN(const std::string maps, read_file("/proc/self/maps"));
  for (const MapsEntry& entry : parse_maps(maps)) {
    if (entry.path != kVdsoPath) continue;
    return std::string(reinterpret_cast<const char*>(static_cast<uintptr_t>(entry.start.value)),
                       static_cast<size_t>(entry.end - entry.start));
  }
  return fail("locus itself has no vDSO");
}

}  // namespace locus::process
