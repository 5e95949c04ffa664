#include "runtime/hotspot/attach.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/clock.h"
#include "base/text.h"
#include "runtime/hotspot/attach_plan.h"

namespace locus::runtime::hotspot {
namespace {

// The file that tells the JVM what SIGQUIT is for. While it exists, the signals that would end this
// process wait, so that it is always removed.
class TriggerFile {
 public:
  TriggerFile(UniqueFd folder, std::string name) : folder_(std::move(folder)), name_(std::move(name)) {
    sigset_t held;
    sigemptyset(&held);
    for (const int number : kEndingSignals) sigaddset(&held, number);
    sigprocmask(SIG_BLOCK, &held, &old_mask_);
  }
  TriggerFile(const TriggerFile&) = delete;
  TriggerFile& operator=(const TriggerFile&) = delete;
  ~TriggerFile() {
    if (created_) unlinkat(folder_.get(), name_.c_str(), 0);
    sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
  }

  // False if the file was there already.
  Result<bool> create() {
    const UniqueFd file(openat(folder_.get(), name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    created_ = static_cast<bool>(file);
    if (!created_ && errno != EEXIST) return fail_errno("cannot create {} in its /tmp", name_);
    return created_;
  }

  static bool interrupted() {
    sigset_t pending;
    sigpending(&pending);
    return std::any_of(kEndingSignals.begin(), kEndingSignals.end(),
                       [&](int number) { return sigismember(&pending, number) == 1; });
  }

 private:
  static constexpr std::array<int, 4> kEndingSignals = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

  UniqueFd folder_;
  std::string name_;
  sigset_t old_mask_{};
  bool created_ = false;
};

bool has_ended(const JvmProcess& jvm) {
  const auto status = process::read_status(jvm.pid);
  return !status || status->state == 'Z' || faccessat(jvm.handle.get(), "stat", F_OK, 0) != 0;
}

Result<void> send_sigquit(const JvmProcess& jvm) {
  if (syscall(SYS_pidfd_send_signal, jvm.handle.get(), SIGQUIT, nullptr, 0) == 0) return {};
  // Linux before 5.1 has no pidfds.
  if (errno == ENOSYS && !has_ended(jvm) && kill(jvm.pid, SIGQUIT) == 0) return {};
  return fail_errno("cannot signal it");
}

void set_socket_timeout(const UniqueFd& socket, int option, uint64_t nanoseconds) {
  const uint64_t microseconds = std::max<uint64_t>(nanoseconds / 1000, 1);  // 0 would mean none
  const timeval limit{static_cast<time_t>(microseconds / 1'000'000),
                      static_cast<suseconds_t>(microseconds % 1'000'000)};
  setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof limit);
}

Result<UniqueFd> connect_to_jvm(const JvmProcess& jvm, uint64_t timeout) {
  UniqueFd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!connection) return fail_errno("cannot make a socket");
  set_socket_timeout(connection, SO_SNDTIMEO, timeout);
  const auto connected = connect_to_socket_path(jvm, connection);
  if (!connected && connected.error().code == EAGAIN) {
    return fail("timed out: it accepted no connection within {}", format_duration(timeout));
  }
  LOCUS_TRY(connected);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return fail_errno("cannot tell who listens on {}", socket_path(jvm));
  }
  if (peer.pid != jvm.pid || has_ended(jvm)) {
    return fail("its socket {} belongs to another process{}, which shares its /tmp", socket_path(jvm),
                peer.pid != 0 ? fmt::format(" ({})", peer.pid) : "");
  }
  return connection;
}

// Fails with ETIMEDOUT if the JVM is still not listening after `max_wait`.
Result<UniqueFd> wait_for_socket(const JvmProcess& jvm, uint64_t max_wait, uint64_t timeout) {
  const uint64_t deadline = now_ns() + max_wait;
  for (useconds_t pause = 500;; pause = std::min<useconds_t>(pause * 2, 20'000)) {
    auto connection = connect_to_jvm(jvm, timeout);
    if (connection || (connection.error().code != ENOENT && connection.error().code != ECONNREFUSED))
      return connection;
    if (has_ended(jvm)) return fail("it has ended");
    // The signal is on its way: a JVM that then found no trigger would print a thread dump.
    const bool overdue = now_ns() >= deadline;
    if (overdue || (TriggerFile::interrupted() && pause == 20'000)) {
      return Failure(
          Error{fmt::format("timed out: it did not open {} within {}; it may be hung, or collecting garbage",
                            socket_path(jvm), format_duration(max_wait)),
                overdue ? ETIMEDOUT : EINTR});
    }
    usleep(pause);
  }
}

Result<UniqueFd> wake_listener(const JvmProcess& jvm, uint64_t timeout) {
  LOCUS_ASSIGN(UniqueFd folder, jvm.root->locate_promptly("/tmp"));
  TriggerFile trigger(std::move(folder), trigger_name(jvm));
  LOCUS_ASSIGN(const bool is_ours, trigger.create());
  // Another tool may be attaching too, and a JVM that is listening answers SIGQUIT with a thread dump.
  auto early = wait_for_socket(jvm, is_ours ? 0 : kSecond, timeout);
  if (early || early.error().code != ETIMEDOUT) return early;
  if (!is_ours) LOCUS_TRY(trigger.create());
  LOCUS_TRY(send_sigquit(jvm));
  return wait_for_socket(jvm, timeout, timeout);
}

Result<UniqueFd> attach_to(const JvmProcess& jvm, uint64_t timeout) {
  LOCUS_ASSIGN(const AttachPlan plan, plan_attach(jvm));
  // A JVM obeys only its own user and group; Java 8 not even root.
  const ActingAs acting(jvm.user, ActingAs::Extent::everything);
  LOCUS_TRY(acting.check_exact());
  return plan == AttachPlan::connect ? connect_to_jvm(jvm, timeout) : wake_listener(jvm, timeout);
}

// Empty at the end.
Result<std::string> receive_some(const UniqueFd& connection, uint64_t timeout) {
  std::string piece(65536, '\0');
  const ssize_t size = TEMP_FAILURE_RETRY(recv(connection.get(), piece.data(), piece.size(), 0));
  if (size < 0 && errno == EAGAIN) {
    return fail("timed out: it did not answer within {}; it may be hung, or still be running the command",
                format_duration(timeout));
  }
  if (size < 0) return fail_errno("cannot read its answer");
  piece.resize(static_cast<size_t>(size));
  return piece;
}

}  // namespace

Result<int> run_jvm_command(const JvmProcess& jvm, std::string_view command, const AttachTimeouts& timeouts,
                            const std::function<Result<void>(std::string_view)>& output) {
  constexpr size_t kLongestArgument = 1024;
  if (command.size() > kLongestArgument) return fail("a command can have {} bytes at most", kLongestArgument);
  LOCUS_ASSIGN(const UniqueFd connection, attach_to(jvm, timeouts.connect_ns));

  // The protocol's version, the operation, and always three arguments.
  const std::string request = fmt::format("1{0}jcmd{0}{1}{0}{0}{0}", '\0', command);
  if (send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL) !=
      static_cast<ssize_t>(request.size())) {
    return fail_errno("cannot send the command");
  }

  // The answer's first line is its status.
  constexpr size_t kLongestStatus = 12;
  set_socket_timeout(connection, SO_RCVTIMEO, timeouts.silence_ns);
  std::string text;
  while (text.find('\n') == std::string::npos && text.size() < kLongestStatus) {
    LOCUS_ASSIGN(const std::string piece, receive_some(connection, timeouts.silence_ns));
    if (piece.empty()) return fail("it closed the connection without an answer");
    text += piece;
  }
  const size_t line_end = text.find('\n');
  const std::optional<int> status = parse_number<int>(std::string_view(text).substr(0, line_end));
  if (!status || line_end == std::string::npos) return fail("its answer does not begin with a status");
  text.erase(0, line_end + 1);
  do {
    LOCUS_TRY(output(text));
    LOCUS_ASSIGN(text, receive_some(connection, timeouts.silence_ns));
  } while (!text.empty());
  return *status;
}

}  // namespace locus::runtime::hotspot
