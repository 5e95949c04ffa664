#include "record/running_command.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "process/existing.h"
#include "process/launched_command.h"
#include "record/stop_signals.h"

namespace locus::record {
namespace {

// As a pager or a prompt for a password does, whose stdin is something else.
bool has_opened_terminal(int32_t pid) {
  const std::string directory = fmt::format("/proc/{}/fd/", pid);
  return std::ranges::any_of(
      list_directory(directory).value_or(std::vector<std::string>()),
      [&](const std::string& descriptor) { return read_link(directory + descriptor) == "/dev/tty"; });
}

}  // namespace

bool depends_on_us(int32_t pid, bool has_terminal_input) {
  return getpid() == 1 || has_terminal_input ||
         std::ranges::any_of(process::with_descendants(std::vector{pid}), has_opened_terminal);
}

Result<std::optional<int>> wait_for_command(int32_t pid, bool yields_to_keys) {
  LOCUS_ASSIGN(StopSignals signals, StopSignals::take_over());
  signals.set_command(pid);
  while (true) {
    const StopSignals::Received received = signals.read();
    int status = 0;
    const pid_t ended = waitpid(pid, &status, WNOHANG);
    if (ended < 0) return fail_errno("cannot wait for process {}", pid);
    if (ended == pid) return process::exit_status_of(status);
    if (getpid() != 1 && (yields_to_keys ? received.stop : received.terminate)) return std::nullopt;
    pollfd signalled{signals.fd(), POLLIN, 0};
    poll(&signalled, 1, -1);
  }
}

}  // namespace locus::record
