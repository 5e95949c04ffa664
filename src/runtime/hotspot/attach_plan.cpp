#include "runtime/hotspot/attach_plan.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "base/fuse_file.h"
#include "base/text.h"

namespace locus::runtime::hotspot {
namespace {

// Whether some process listens at the path. A socket of the wrong type is refused in a way that tells,
// and the listener sees nothing of it.
bool is_socket_path_in_use(const JvmProcess& jvm) {
  const ActingAs acting(jvm.user);
  if (!acting.check_unprivileged()) return false;
  const auto probe = connect_to_socket_path(jvm, UniqueFd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
  return !probe && probe.error().code == EPROTOTYPE;
}

// Whether the JVM holds an attach socket, even one whose file has been deleted or replaced.
bool has_attach_listener(const JvmProcess& jvm) {
  std::set<std::string> sockets;
  const std::string table = read_file(fmt::format("/proc/{}/net/unix", jvm.pid)).value_or("");
  for (const std::string_view line : split(table, '\n')) {
    constexpr size_t kInodeColumn = 6;
    if (line.find(".java_pid") == std::string_view::npos) continue;
    const std::vector<std::string_view> columns = split(line, ' ');
    if (columns.size() > kInodeColumn) sockets.insert(fmt::format("socket:[{}]", columns[kInodeColumn]));
  }
  if (sockets.empty()) return false;
  const std::string folder = fmt::format("/proc/{}/fd/", jvm.pid);
  const auto names = list_directory(folder);
  return names && std::any_of(names->begin(), names->end(), [&](const std::string& name) {
           return sockets.contains(read_link(folder + name).value_or(""));
         });
}

// Older JVMs do not notice that their socket's file has gone, as it does when /tmp is cleaned.
bool reopens_deleted_socket(std::string_view version) {
  const std::vector<std::string_view> numbers = split(version, '.');
  const auto number = [&](size_t i) { return i < numbers.size() ? parse_number(numbers[i]).value_or(0) : 0; };
  return number(0) >= 14 || (number(0) == 11 && number(2) >= 6);
}

bool is_frozen(const JvmProcess& jvm) {
  const auto events = read_file(fmt::format("/sys/fs/cgroup{}/cgroup.events", jvm.cgroup.path));
  return events && events->find("frozen 1") != std::string::npos;
}

// The JVM looks for the trigger in its working directory first, and ignores one of another user.
Result<void> check_trigger_places(const JvmProcess& jvm) {
  const auto folder = jvm.root->locate_promptly("/tmp");
  if (!folder && folder.error().code == EREMOTE) return fail("its {}", folder.error().message);
  if (!folder) return fail("it has no /tmp to put its socket in");
  const std::string tmp = fmt::format("/proc/self/fd/{}", folder->get());
  if (access(tmp.c_str(), W_OK) != 0) return fail_errno("its /tmp cannot be written");
  for (const std::string& place : {fmt::format("/proc/{}/cwd", jvm.pid), tmp}) {
    const auto directory = open_file(place, O_PATH).and_then(cached_status);
    if (directory && is_on_fuse(directory->st_dev)) continue;
    struct stat file {};
    if (lstat(fmt::format("{}/{}", place, trigger_name(jvm)).c_str(), &file) != 0) continue;
    if (file.st_uid != jvm.status.uid || !S_ISREG(file.st_mode)) {
      return fail("a {} that is not its own is in its /tmp or working directory", trigger_name(jvm));
    }
  }
  struct stat stale {};
  if (lstat(fmt::format("{}/.java_pid{}", tmp, jvm.id).c_str(), &stale) == 0 && jvm.status.uid != 0 &&
      stale.st_uid != jvm.status.uid) {
    return fail("its {} belongs to another user", socket_path(jvm));
  }
  return {};
}

Result<void> check_signal_is_harmless(const JvmProcess& jvm, bool has_listener) {
  if (!jvm.is_hotspot) return fail("it is not a HotSpot JVM");
  if (!jvm.settings) return fail("its flags cannot be read, so SIGQUIT might harm it; try as root");
  if (jvm.settings->attach_disabled) return fail("it runs with -XX:+DisableAttachMechanism");
  if (!jvm.settings->started) return fail("it is still starting");
  if (jvm.settings->ignores_signals)
    return fail("it runs with -Xrs, and its socket {} is gone", socket_path(jvm));
  if ((jvm.status.caught_signals >> (SIGQUIT - 1) & 1U) == 0) return fail("it does not catch SIGQUIT");
  if (has_listener && !reopens_deleted_socket(jvm.version)) {
    return fail("its socket {} has been deleted, and this version of Java does not open another",
                socket_path(jvm));
  }
  return check_trigger_places(jvm);
}

}  // namespace

std::string socket_path(const JvmProcess& jvm) { return "/tmp/.java_pid" + jvm.id; }
std::string trigger_name(const JvmProcess& jvm) { return ".attach_pid" + jvm.id; }

Result<void> connect_to_socket_path(const JvmProcess& jvm, const UniqueFd& socket) {
  LOCUS_ASSIGN(const UniqueFd file, jvm.root->locate_promptly(socket_path(jvm)));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}", file.get()).copy(address.sun_path, sizeof address.sun_path - 1);
  if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return {};
  return fail_errno("cannot connect to {}", socket_path(jvm));
}

Result<AttachPlan> plan_attach(const JvmProcess& jvm) {
  if (geteuid() != 0 && geteuid() != jvm.status.uid) return fail("it belongs to another user; try as root");
  if (jvm.user.user != jvm.status.uid) return fail("it is a set-user-ID program");
  // It would take the signal, or run the command, whenever it goes on.
  if (jvm.status.state == 'T' || jvm.status.state == 't') return fail("it is stopped, and cannot answer");
  if (is_frozen(jvm)) return fail("its cgroup is frozen, so it cannot answer");
  const bool in_use = is_socket_path_in_use(jvm);
  const bool has_listener = has_attach_listener(jvm);
  if (in_use && has_listener) return AttachPlan::connect;
  if (in_use) {
    return fail("its socket {} belongs to another process, which shares its /tmp and has the same inner PID",
                socket_path(jvm));
  }
  if (has_listener && jvm.root->locate_promptly(socket_path(jvm))) {
    return fail("its socket {} has been replaced by a file that nothing listens on; delete that",
                socket_path(jvm));
  }
  LOCUS_TRY(check_signal_is_harmless(jvm, has_listener));
  return AttachPlan::signal_first;
}

}  // namespace locus::runtime::hotspot
