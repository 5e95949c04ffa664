#include "process/cgroups.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "process/proc_fs.h"

namespace locus::process {
namespace {

constexpr std::string_view kChildPrefix = "locus-record-";

bool lists_perf_event(std::string_view options) {
  const std::vector<std::string_view> names = split(options, ',');
  return std::find(names.begin(), names.end(), "perf_event") != names.end();
}

// In mountinfo, a space is "\040".
std::string without_escapes(std::string_view path) {
  std::string plain;
  while (!path.empty()) {
    const auto code =
        path.size() >= 4 && path[0] == '\\' ? parse_number<uint8_t>(path.substr(1, 3), 8) : std::nullopt;
    plain += code ? static_cast<char>(*code) : path[0];
    path.remove_prefix(code ? 4 : 1);
  }
  return plain;
}

Result<CgroupHierarchy> find_hierarchy() {
  return read_file("/proc/self/mountinfo").and_then(parse_cgroup_hierarchy);
}

Result<std::string> own_cgroup_directory() {
  LOCUS_ASSIGN(const CgroupHierarchy hierarchy, find_hierarchy());
  LOCUS_ASSIGN(const std::string memberships, read_file("/proc/self/cgroup"));
  for (std::string_view line : split(memberships, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    const std::string_view path = line.substr(line.find(':') + 1);
    if (hierarchy.is_v1 ? !lists_perf_event(controllers) : !controllers.empty()) continue;
    if (!path.starts_with(hierarchy.root) || path.starts_with("/..")) break;
    return fmt::format("{}/{}", hierarchy.mount_point, path.substr(hierarchy.root.size()));
  }
  return fail("locus's own cgroup is not below {}", hierarchy.mount_point);
}

std::vector<std::string> child_cgroups(const std::string& directory) {
  std::vector<std::string> children;
  struct stat status {};
  // A directory's link count is two plus its subdirectories, and most cgroups have none.
  if (stat(directory.c_str(), &status) != 0 || status.st_nlink == 2) return children;
  for (const std::string& name : list_directory(directory).value_or(std::vector<std::string>())) {
    std::string path = fmt::format("{}/{}", directory, name);
    if (lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) children.push_back(std::move(path));
  }
  return children;
}

// Parents come before their children.
std::vector<std::string> cgroups_from(const std::string& directory) {
  std::vector<std::string> all = {directory};
  for (size_t next = 0; next < all.size(); ++next) {
    for (std::string& child : child_cgroups(all[next])) all.push_back(std::move(child));
  }
  return all;
}

Result<void> move_to_cgroup(const std::string& directory, int32_t pid) {
  LOCUS_ASSIGN(const UniqueFd members, open_file(directory + "/cgroup.procs", O_WRONLY));
  return write_all(members.get(), std::to_string(pid));
}

void remove_child_cgroup(const std::string& directory) {
  const std::string parent = directory.substr(0, directory.rfind('/'));
  // Processes may fork while they are being moved, and one that is exiting cannot be moved.
  for (int attempt = 0; attempt < 50; ++attempt) {
    const std::vector<std::string> all = cgroups_from(directory);
    for (auto each = all.rbegin(); each != all.rend(); ++each) rmdir(each->c_str());
    if (errno != EBUSY || access(directory.c_str(), F_OK) != 0) return;
    for (const int32_t pid : processes_in_cgroup(directory)) std::ignore = move_to_cgroup(parent, pid);
    usleep(1000);
  }
}

UniqueFd lock_cgroup(const std::string& directory) {
  UniqueFd lock(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) != 0) lock.reset();
  return lock;
}

}  // namespace

Result<CgroupHierarchy> parse_cgroup_hierarchy(std::string_view mounts) {
  std::optional<CgroupHierarchy> unified;
  for (const std::string_view line : split(mounts, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    const auto dash = std::find(words.begin(), words.end(), "-");
    if (words.size() < 5 || words.end() - dash < 3) continue;
    const CgroupHierarchy hierarchy{without_escapes(words[4]), without_escapes(words[3]),
                                    dash[1] == "cgroup"};
    if (hierarchy.is_v1 && lists_perf_event(words.back())) return hierarchy;
    if (dash[1] == "cgroup2" && !unified) unified = hierarchy;
  }
  if (!unified) return fail("neither cgroup2 nor the perf_event cgroup controller is mounted");
  return *unified;
}

Result<UniqueFd> open_cgroup(const std::string& directory) {
  LOCUS_ASSIGN(const CgroupHierarchy hierarchy, find_hierarchy());
  const std::string remedy = fmt::format("Give a directory below {}", hierarchy.mount_point);
  auto cgroup = open_file(directory, O_RDONLY | O_DIRECTORY);
  if (!cgroup) return fail("{} is not a cgroup ({})\n{}", directory, cgroup.error().message, remedy);
  struct statfs system {};
  struct stat status {};
  struct stat hierarchy_status {};
  if (fstatfs(cgroup->get(), &system) != 0 || fstat(cgroup->get(), &status) != 0 ||
      stat(hierarchy.mount_point.c_str(), &hierarchy_status) != 0) {
    return fail_errno("cannot examine {}", directory);
  }
  if (system.f_type != CGROUP2_SUPER_MAGIC && system.f_type != CGROUP_SUPER_MAGIC) {
    return fail("{} is not a cgroup\n{}", directory, remedy);
  }
  if (status.st_dev != hierarchy_status.st_dev) {
    return fail("{} is in a cgroup hierarchy that perf events cannot follow\n{}", directory, remedy);
  }
  return cgroup;
}

Result<std::string> find_container_cgroup(const std::string& id) {
  LOCUS_ASSIGN(const CgroupHierarchy hierarchy, find_hierarchy());
  std::string found;
  std::string found_id;
  std::string rival_id;
  for (const std::string& directory : cgroups_from(hierarchy.mount_point)) {
    const std::string container = container_of_cgroup(directory);
    if (container == id) return directory;
    if (container.empty() || !container.starts_with(id) || container == found_id) continue;
    if (found.empty()) {
      found = directory;
      found_id = container;
    } else {
      rival_id = container;
    }
  }
  if (found.empty()) {
    return fail(
        "no cgroup below {} belongs to a container whose ID starts with '{}'\n"
        "Give the ID of a running container, not its name; or give its cgroup with --cgroup",
        hierarchy.mount_point, id);
  }
  if (!rival_id.empty())
    return fail("'{}' could be container {} or {}: give more of the ID", id, found_id, rival_id);
  return found;
}

std::vector<int32_t> processes_in_cgroup(const std::string& directory) {
  std::vector<int32_t> pids;
  for (const std::string& cgroup : cgroups_from(directory)) {
    const std::string members = read_file(cgroup + "/cgroup.procs").value_or("");
    for (const std::string_view line : split(members, '\n')) {
      if (const int32_t pid = parse_number<int32_t>(line).value_or(0); pid > 0) pids.push_back(pid);
    }
  }
  return pids;
}

std::optional<uint64_t> cgroup_cpu_time(const std::string& directory) {
  const std::string text = read_file(directory + "/cpu.stat").value_or("");
  std::string_view line = std::string_view(text).substr(0, text.find('\n'));
  const auto microseconds = take_word(line) == "usage_usec" ? parse_number(take_word(line)) : std::nullopt;
  return microseconds ? std::optional(*microseconds * 1000) : std::nullopt;
}

Result<ChildCgroup> ChildCgroup::create() {
  LOCUS_ASSIGN(const std::string parent, own_cgroup_directory());
  for (const std::string& sibling : child_cgroups(parent)) {
    if (!base_name(sibling).starts_with(kChildPrefix)) continue;
    if (const UniqueFd lock = lock_cgroup(sibling)) remove_child_cgroup(sibling);
  }
  // Until it is locked, another recorder may take the new cgroup for a stale one.
  for (int attempt = 0; attempt < 3; ++attempt) {
    std::string directory = fmt::format("{}/{}{}-{:x}", parent, kChildPrefix, getpid(), now_ns());
    if (mkdir(directory.c_str(), 0755) != 0) return fail_errno("cannot create the cgroup {}", directory);
    UniqueFd lock = lock_cgroup(directory);
    if (lock && access(directory.c_str(), F_OK) == 0)
      return ChildCgroup(std::move(directory), std::move(lock));
  }
  return fail("cannot keep a cgroup below {}", parent);
}

ChildCgroup::~ChildCgroup() {
  if (lock_) remove_child_cgroup(directory_);
}

Result<void> ChildCgroup::add(int32_t pid) const { return move_to_cgroup(directory_, pid); }

std::string without_child_cgroups(std::string_view path) {
  std::string kept;
  for (const std::string_view name : split(path, '/')) {
    if (!name.starts_with(kChildPrefix)) kept.append("/").append(name);
  }
  return kept.empty() && !path.empty() ? "/" : kept;
}

}  // namespace locus::process
