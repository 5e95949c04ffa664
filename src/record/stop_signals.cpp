#include "record/stop_signals.h"

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace locus::record {
namespace {

constexpr std::array kStops = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
constexpr std::array kOnlyPassedOn = {SIGUSR1, SIGUSR2, SIGWINCH, SIGALRM, SIGPWR};

std::atomic<bool> stop_was_read = false;

bool is_stop_asked() {
  sigset_t pending;
  sigpending(&pending);
  return stop_was_read ||
         std::ranges::any_of(kStops, [&](int signal) { return sigismember(&pending, signal) == 1; });
}

}  // namespace

Result<StopSignals> StopSignals::take_over() {
  sigset_t taken;
  sigemptyset(&taken);
  // With SIGPIPE and SIGXFSZ blocked, a write fails with an error that can be reported.
  for (const int signal : {SIGCHLD, SIGPIPE, SIGXFSZ}) sigaddset(&taken, signal);
  for (const int signal : kStops) sigaddset(&taken, signal);
  struct sigaction hangup {};
  if (sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler == SIG_IGN) sigdelset(&taken, SIGHUP);
  if (getpid() == 1) {
    for (const int signal : kOnlyPassedOn) sigaddset(&taken, signal);
  }

  StopSignals signals;
  signals.taken_ = taken;
  pthread_sigmask(SIG_BLOCK, &taken, &signals.original_mask_);
  signals.fd_.reset(signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!signals.fd_) return fail_errno("cannot wait for signals");
  give_up_stalled_writes_when(is_stop_asked);
  return signals;
}

StopSignals::Received StopSignals::read() const {
  Received received;
  signalfd_siginfo info{};
  while (::read(fd(), &info, sizeof info) == sizeof info) {
    const auto signal = static_cast<int>(info.ssi_signo);
    const bool is_stop = std::ranges::count(kStops, signal) > 0;
    received.child |= signal == SIGCHLD;
    received.stop |= is_stop;
    received.terminate |= signal == SIGTERM || signal == SIGHUP;
    if (getpid() != 1 || command_pid_ == 0) continue;
    // A terminal signals the whole group, so the command has had it; but a hang-up goes to us alone.
    const bool has_had_it = info.ssi_code == SI_KERNEL && signal != SIGHUP;
    if (!has_had_it && (is_stop || std::ranges::count(kOnlyPassedOn, signal) > 0)) kill(command_pid_, signal);
  }
  if (received.stop) stop_was_read = true;
  if (getpid() == 1 && sigismember(&taken_, SIGCHLD) == 1) reap_orphans();
  return received;
}

void StopSignals::reap_orphans() const {
  siginfo_t ended{};
  while (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid != 0 &&
         ended.si_pid != command_pid_) {
    waitpid(std::exchange(ended.si_pid, 0), nullptr, WNOHANG);
  }
}

void StopSignals::leave_child_signal() {
  sigdelset(&taken_, SIGCHLD);
  signalfd(fd(), &taken_, 0);
}

}  // namespace locus::record
