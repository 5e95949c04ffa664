// Reads what /proc says of a process. All of it is untrusted, and the process may go at any time.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "events/events.h"

namespace locus::process {

// One line of /proc/PID/maps.
struct MapsEntry {
  RuntimeAddress start;
  RuntimeAddress end;
  FileOffset offset;
  events::FileId file;
  bool executable = false;
  std::string path;  // empty for anonymous memory

  // A view of this entry.
  events::Map as_event(const events::Origin& origin) const;
};

// From /proc/PID/status.
struct TaskStatus {
  std::string name;
  char state = '?';
  int32_t tgid = 0;
  int32_t parent_pid = 0;
  // In its own, innermost PID namespace: the ID of this task, and that of its process.
  int32_t inner_pid = 0;
  int32_t inner_tgid = 0;
  uid_t uid = 0;  // effective
  gid_t gid = 0;
  uint64_t caught_signals = 0;  // bit 0 is signal 1
  uint64_t blocked_signals = 0;
  uint64_t ignored_signals = 0;
};

// From /proc/PID/stat.
struct Account {
  uint64_t children_ns = 0;  // the CPU time of those that it has waited for
  uint64_t start_ticks = 0;  // on CLOCK_BOOTTIME
};

struct CgroupInfo {
  std::string path;       // in the unified hierarchy, else in the one that names a container
  std::string container;  // empty outside containers
};

std::vector<MapsEntry> parse_maps(std::string_view text);
TaskStatus parse_status(std::string_view text);
CgroupInfo parse_cgroups(std::string_view text);
// The container that a cgroup's path names (Docker, containerd, CRI-O, Podman, LXC, nspawn), or "".
std::string container_of_cgroup(std::string_view path);

// These take a PID or a TID.
Result<std::vector<MapsEntry>> read_maps(int32_t id);
Result<TaskStatus> read_status(int32_t id);
Result<Account> read_account(int32_t id);
Result<CgroupInfo> read_cgroups(int32_t id);
Result<std::vector<std::string>> read_command_line(int32_t id);
Result<std::string> read_comm(int32_t id);
// Returns how many bytes could be read.
Result<size_t> read_memory(int32_t id, RuntimeAddress address, void* buffer, size_t size);

// Of all its threads, past and present. Empty once it has been reaped.
std::optional<uint64_t> read_cpu_time(int32_t pid);

// In rising order.
std::vector<int32_t> list_processes();
std::vector<int32_t> list_threads(int32_t pid);
bool has_thread(int32_t pid, int32_t tid);

}  // namespace locus::process
