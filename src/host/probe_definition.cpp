#include "host/probe_definition.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <random>

#include "base/text.h"
#include "host/tracefs.h"

namespace locus::host {
namespace {

[[noreturn]] void remove_when_orphaned(int lifeline, int list, const std::string& removal) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  // Nobody must wait for a pipe that it holds.
  const int kept_list = fcntl(list, F_DUPFD, 3);
  dup2(lifeline, STDIN_FILENO);
  dup2(kept_list, STDOUT_FILENO);
  closefrom(STDERR_FILENO);
  char byte = 0;
  std::ignore = read(STDIN_FILENO, &byte, 1);
  // The kernel may still be closing the events of a recorder that was killed.
  constexpr int kAttempts = 1000;
  for (int attempt = 0;
       attempt < kAttempts && write(STDOUT_FILENO, removal.data(), removal.size()) < 0 && errno == EBUSY;
       ++attempt)
    usleep(10'000);
  _exit(0);
}

}  // namespace

Result<std::shared_ptr<const ProbeDefinition>> ProbeDefinition::create(
    std::string_view list, const std::vector<std::string>& places) {
  const Result<UniqueFd> own_mount = open_tracefs();
  const std::string root =
      own_mount ? fmt::format("/proc/self/fd/{}", own_mount->get()) : "/sys/kernel/tracing";
  const auto file = open_file(fmt::format("{}/{}", root, list), O_WRONLY | O_APPEND);
  if (!file && own_mount && file.error().code == ENOENT)
    return fail("this kernel is built without {}s", list.substr(0, list.find('_')));
  if (!file) return fail("probes need root, to write to tracefs");

  const std::string name = fmt::format("locus_{:x}/probe", std::random_device()());
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail_errno("cannot create a socket");
  const UniqueFd far_end(ends[0]);
  auto definition = std::make_shared<ProbeDefinition>();
  definition->lifeline_.reset(ends[1]);
  const std::string removal = fmt::format("-:{}\n", name);
  definition->remover_ = fork();
  if (definition->remover_ < 0) return fail_errno("cannot start a process");
  if (definition->remover_ == 0) remove_when_orphaned(far_end.get(), file->get(), removal);

  for (const std::string& place : places) {
    const std::string line = fmt::format("p:{} {}\n", name, place);
    if (write(file->get(), line.data(), line.size()) >= 0) continue;
    if (list == kOfKernel)
      return fail_errno("the kernel has no such function, has several, or lets nobody probe it");
    return fail_errno("the kernel refused it");
  }
  LOCUS_ASSIGN(const std::string id, read_file(fmt::format("{}/events/{}/id", root, name)));
  definition->id_ = parse_number(trim(id)).value_or(0);
  return definition;
}

ProbeDefinition::~ProbeDefinition() {
  // Not just a close, since a forked helper may have a copy.
  shutdown(lifeline_.get(), SHUT_RDWR);
  if (remover_ > 0) waitpid(remover_, nullptr, 0);
}

}  // namespace locus::host
