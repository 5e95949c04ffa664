#include "base/reach.h"

#include <linux/magic.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/clock.h"
#include "base/fuse_file.h"

namespace locus {
namespace {

// One image leads to a dozen paths, and each would otherwise be waited for in turn.
constexpr uint64_t kPauseAfterSilence = 30 * kSecond;
std::atomic<uint64_t> no_copies_until = 0;

bool is_kernel_interface(uint32_t type) {
  constexpr uint32_t kConfigfs = 0x62656570;
  constexpr uint32_t kFuseControl = 0x65735543;
  constexpr uint32_t kMessageQueues = 0x19800202;
  constexpr uint32_t kNfsServer = 0x6e667364;
  constexpr auto kTypes = std::to_array<uint32_t>(
      {PROC_SUPER_MAGIC,  SYSFS_MAGIC,    DEBUGFS_MAGIC,      TRACEFS_MAGIC,       SECURITYFS_MAGIC,
       SELINUX_MAGIC,     SMACK_MAGIC,    CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, RDTGROUP_SUPER_MAGIC,
       BPF_FS_MAGIC,      EFIVARFS_MAGIC, PSTOREFS_MAGIC,     BINFMTFS_MAGIC,      NSFS_MAGIC,
       XENFS_SUPER_MAGIC, kConfigfs,      kFuseControl,       kMessageQueues,      kNfsServer});
  return std::find(kTypes.begin(), kTypes.end(), type) != kTypes.end();
}

}  // namespace

Result<UniqueFd> reopen_stored_file(const UniqueFd& handle, const std::string& name) {
  struct statfs system {};
  if (fstatfs(handle.get(), &system) != 0) return fail_errno("cannot examine {}", name);
  if (is_kernel_interface(static_cast<uint32_t>(system.f_type)))
    return fail("{} is an interface of the kernel, and not a stored file", name);
  return reopen_regular_file(handle, name);
}

Result<UniqueFd> open_within_reach(const RootDir& root, const Credentials& credentials,
                                   const std::string& path, uint64_t timeout_ns) {
  const auto open = [&]() -> Result<UniqueFd> {
    const ActingAs acting(credentials);
    LOCUS_TRY(acting.check_unprivileged());
    LOCUS_ASSIGN(const UniqueFd handle, root.locate_promptly(path));
    return reopen_stored_file(handle, path);
  };
  Result<UniqueFd> file = open();
  if (file || file.error().code != EREMOTE || timeout_ns == 0) return file;

  if (now_ns() >= no_copies_until) {
    LOCUS_ASSIGN(FileCopy copy, FileCopy::start(open));
    auto copied = copy.wait(timeout_ns);
    if (copied) return std::move(copied->file);
    if (copied.error().code != EINPROGRESS) return Failure(copied.error());
    no_copies_until = now_ns() + kPauseAfterSilence;
  }
  return Failure(Error{fmt::format("cannot open {}: a file system (FUSE) does not answer", path), ETIMEDOUT});
}

}  // namespace locus
