#include "process/roots.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fuse_file.h"

namespace locus::process {
namespace {

struct Hold {
  RootDir root;
  // When a mount namespace ends, all that is mounted below its root comes off.
  UniqueFd mount_namespace;
};

}  // namespace

Roots::Roots() {
  own_ = of(getpid());
  if (!own_) own_ = RootDir::open("/").value_or(nullptr);
  init_ = of(1);
  if (!init_) init_ = own_;
}

std::shared_ptr<const RootDir> Roots::of(int32_t id) {
  UniqueFd mounts(open(fmt::format("/proc/{}/ns/mnt", id).c_str(), O_RDONLY | O_CLOEXEC));
  UniqueFd directory(open(fmt::format("/proc/{}/root", id).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  struct stat mounts_status {};
  const auto status = cached_status(directory);
  if (fstat(mounts.get(), &mounts_status) != 0 || !status) return nullptr;

  const Key key{mounts_status.st_ino, status->st_dev, status->st_ino};
  if (const auto found = held_.find(key); found != held_.end()) {
    if (auto root = found->second.lock()) return root;
  }
  std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
  const auto hold = std::make_shared<Hold>(Hold{RootDir(std::move(directory)), std::move(mounts)});
  std::shared_ptr<const RootDir> root(hold, &hold->root);
  held_[key] = root;
  return root;
}

std::vector<std::shared_ptr<const RootDir>> Roots::all() {
  std::vector<std::shared_ptr<const RootDir>> roots;
  for (const auto& entry : held_) {
    if (auto root = entry.second.lock()) roots.push_back(std::move(root));
  }
  return roots;
}

}  // namespace locus::process
