#include "process/proc_fs.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

namespace locus::process {
namespace {

constexpr size_t kMaxCommandLine = 32 << 10;
constexpr size_t kContainerIdLength = 64;

std::pair<std::string_view, std::string_view> cut_at(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::optional<MapsEntry> parse_maps_line(std::string_view line) {
  const auto [start_text, end_text] = cut_at(take_word(line), '-');
  const std::string_view permissions = take_word(line);
  const auto offset = parse_number(take_word(line), 16);
  const auto [major_text, minor_text] = cut_at(take_word(line), ':');
  const auto inode = parse_number(take_word(line));
  const auto start = parse_number(start_text, 16);
  const auto end = parse_number(end_text, 16);
  const auto device_major = parse_number<uint32_t>(major_text, 16);
  const auto device_minor = parse_number<uint32_t>(minor_text, 16);
  if (!start || !end || *end <= *start || permissions.size() != 4 || !offset || !device_major ||
      !device_minor || !inode) {
    return std::nullopt;
  }
  std::string path(line.substr(std::min(line.size(), line.find_first_not_of(' '))));
  // A newline is the one byte that the kernel escapes here.
  for (size_t at = path.find("\\012"); at != std::string::npos; at = path.find("\\012", at))
    path.replace(at, 4, "\n");
  return MapsEntry{RuntimeAddress(*start), RuntimeAddress(*end),
                   FileOffset(*offset),    {*device_major, *device_minor, *inode},
                   permissions[2] == 'x',  std::move(path)};
}

std::string_view container_id_in(std::string_view name) {
  if (name.find("conmon") != std::string_view::npos) return {};  // a container's monitor runs outside it
  if (name.ends_with(".scope")) name.remove_suffix(6);
  if (name.size() >= kContainerIdLength) {
    const std::string_view id = name.substr(name.size() - kContainerIdLength);
    if (id.find_first_not_of("0123456789abcdef") == std::string_view::npos) return id;
  }
  for (const std::string_view prefix : {"lxc.payload.", "machine-"}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  constexpr std::string_view kNspawn = "systemd-nspawn@";
  if (name.starts_with(kNspawn) && name.ends_with(".service")) {
    return name.substr(kNspawn.size(), name.rfind('.') - kNspawn.size());
  }
  return {};
}

Result<std::string> read_proc(int32_t id, std::string_view name) {
  return read_file(fmt::format("/proc/{}/{}", id, name));
}

std::vector<int32_t> list_numbers(const std::string& directory) {
  std::vector<int32_t> ids;
  for (const std::string& name : list_directory(directory).value_or(std::vector<std::string>())) {
    if (const auto id = parse_number<int32_t>(name)) ids.push_back(*id);
  }
  std::sort(ids.begin(), ids.end());
  return ids;
}

}  // namespace

events::Map MapsEntry::as_event(const events::Origin& origin) const {
  return {origin, start, end - start, offset, path, file, {}, executable};
}

std::vector<MapsEntry> parse_maps(std::string_view text) {
  std::vector<MapsEntry> entries;
  for (const std::string_view line : split(text, '\n')) {
    if (auto entry = parse_maps_line(line)) entries.push_back(std::move(*entry));
  }
  return entries;
}

TaskStatus parse_status(std::string_view text) {
  TaskStatus status;
  for (const std::string_view line : split(text, '\n')) {
    const auto [key, value] = cut_at(line, ':');
    const std::vector<std::string_view> words = split(value, '\t');
    if (words.empty()) continue;
    const std::string_view second = words[std::min<size_t>(1, words.size() - 1)];
    if (key == "Name") status.name = value.substr(1);
    if (key == "State") status.state = words[0][0];
    if (key == "Tgid") status.tgid = status.inner_tgid = parse_number<int32_t>(words[0]).value_or(0);
    if (key == "PPid") status.parent_pid = parse_number<int32_t>(words[0]).value_or(0);
    if (key == "Pid" || key == "NSpid") status.inner_pid = parse_number<int32_t>(words.back()).value_or(0);
    if (key == "NStgid") status.inner_tgid = parse_number<int32_t>(words.back()).value_or(0);
    if (key == "Uid") status.uid = parse_number<uid_t>(second).value_or(static_cast<uid_t>(-1));
    if (key == "Gid") status.gid = parse_number<gid_t>(second).value_or(static_cast<gid_t>(-1));
    if (key == "SigCgt") status.caught_signals = parse_number(words[0], 16).value_or(0);
    if (key == "SigBlk") status.blocked_signals = parse_number(words[0], 16).value_or(0);
    if (key == "SigIgn") status.ignored_signals = parse_number(words[0], 16).value_or(0);
  }
  return status;
}

std::string container_of_cgroup(std::string_view path) {
  // Of containers inside one another, the innermost.
  std::string_view container;
  std::string_view parent;
  for (const std::string_view name : split(path, '/')) {
    const std::string_view id = parent == "lxc" ? name : container_id_in(name);
    if (!id.empty()) container = id;
    parent = name;
  }
  return std::string(container);
}

CgroupInfo parse_cgroups(std::string_view text) {
  CgroupInfo best;
  int best_rank = -1;
  for (const std::string_view line : split(text, '\n')) {
    const auto [hierarchy, rest] = cut_at(line, ':');
    const std::string_view path = cut_at(rest, ':').second;
    std::string container = container_of_cgroup(path);
    const int rank = (container.empty() ? 0 : 2) + (hierarchy == "0" ? 1 : 0);
    if (rank <= best_rank) continue;
    best_rank = rank;
    best = {std::string(path), std::move(container)};
  }
  return best;
}

Result<std::vector<MapsEntry>> read_maps(int32_t id) { return read_proc(id, "maps").map(parse_maps); }

Result<TaskStatus> read_status(int32_t id) { return read_proc(id, "status").map(parse_status); }

Result<Account> read_account(int32_t id) {
  // Counted from the field after the name.
  enum { kChildrenUserTime = 13, kChildrenSystemTime = 14, kStartTime = 19 };
  LOCUS_ASSIGN(const std::string text, read_file(fmt::format("/proc/{}/stat", id)));
  const auto fields = split(std::string_view(text).substr(text.rfind(')') + 1), ' ');
  if (fields.size() <= kStartTime) return fail("the start of process {} is unknown", id);
  const auto number = [&](size_t field) { return parse_number(fields[field]).value_or(0); };
  return Account{ticks_to_ns(number(kChildrenUserTime) + number(kChildrenSystemTime)), number(kStartTime)};
}

std::optional<uint64_t> read_cpu_time(int32_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) return std::nullopt;
  return to_ns(time);
}

Result<CgroupInfo> read_cgroups(int32_t id) { return read_proc(id, "cgroup").map(parse_cgroups); }

Result<std::vector<std::string>> read_command_line(int32_t id) {
  LOCUS_ASSIGN(const std::string text, read_file(fmt::format("/proc/{}/cmdline", id), kMaxCommandLine));
  // A program that rewrites its title pads it with NULs.
  std::string_view rest = std::string_view(text).substr(0, text.find_last_not_of('\0') + 1);
  std::vector<std::string> arguments;
  while (!rest.empty()) {
    const auto [argument, after] = cut_at(rest, '\0');
    arguments.emplace_back(argument);
    rest = after;
  }
  return arguments;
}

Result<std::string> read_comm(int32_t id) {
  LOCUS_ASSIGN(std::string comm, read_proc(id, "comm"));
  if (comm.ends_with('\n')) comm.pop_back();
  return comm;
}

Result<size_t> read_memory(int32_t id, RuntimeAddress address, void* buffer, size_t size) {
  if (address.value > UINTPTR_MAX)
    return fail("cannot read the memory of a 64-bit process from a 32-bit locus");
  const iovec local{buffer, size};
  const iovec remote{reinterpret_cast<void*>(static_cast<uintptr_t>(address.value)), size};
  const ssize_t got = process_vm_readv(id, &local, 1, &remote, 1, 0);
  if (got < 0) return fail_errno("cannot read the memory of process {}", id);
  return static_cast<size_t>(got);
}

std::vector<int32_t> list_processes() { return list_numbers("/proc"); }

std::vector<int32_t> list_threads(int32_t pid) { return list_numbers(fmt::format("/proc/{}/task", pid)); }

bool has_thread(int32_t pid, int32_t tid) {
  return access(fmt::format("/proc/{}/task/{}", pid, tid).c_str(), F_OK) == 0;
}

}  // namespace locus::process
