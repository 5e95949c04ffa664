// The cgroup hierarchy that perf events can follow: version 2, unless the perf_event controller is
// mounted as version 1.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace locus::process {

struct CgroupHierarchy {
  std::string mount_point;
  std::string root;  // the cgroup that is mounted there
  bool is_v1 = false;
};
// From the text of /proc/PID/mountinfo.
Result<CgroupHierarchy> parse_cgroup_hierarchy(std::string_view mounts);

// Opens a cgroup's directory, or says why it is not one that perf events can follow.
Result<UniqueFd> open_cgroup(const std::string& directory);
// The directory of the container whose ID starts with `id`.
Result<std::string> find_container_cgroup(const std::string& id);
// The processes in a cgroup and below it, of those that our PID namespace can see.
std::vector<int32_t> processes_in_cgroup(const std::string& directory);

// What the cgroup and those below it have used. Empty in version 1.
std::optional<uint64_t> cgroup_cpu_time(const std::string& directory);

// A cgroup below our own, for one launched command. It is locked while it is in use, which is how a
// later recorder knows one that was left behind.
class ChildCgroup {
 public:
  // Also removes those that killed recorders left.
  static Result<ChildCgroup> create();
  ChildCgroup(ChildCgroup&&) = default;
  ChildCgroup& operator=(ChildCgroup&&) = default;
  // Processes that are still in it go back to the parent.
  ~ChildCgroup();

  Result<void> add(int32_t pid) const;
  int fd() const { return lock_.get(); }
  const std::string& directory() const { return directory_; }

 private:
  ChildCgroup(std::string directory, UniqueFd lock)
      : directory_(std::move(directory)), lock_(std::move(lock)) {}

  std::string directory_;
  UniqueFd lock_;
};

// A cgroup's path as it would be with no ChildCgroup in it.
std::string without_child_cgroups(std::string_view path);

}  // namespace locus::process
