#include "capture/ptrace/seize.h"

#include <sys/ptrace.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>

#include "capture/ptrace/refusals.h"
#include "capture/ptrace/stopped_thread.h"

namespace locus::capture {
namespace {

constexpr int kInterrupted = -1;
sigjmp_buf before_seizing;
thread_local volatile sig_atomic_t is_seizing = 0;

// The kernel makes the request again after any handler that returns.
void leave_request(int /*signal*/) {
  if (is_seizing != 0) siglongjmp(before_seizing, 1);
}

int try_to_seize(int32_t tid, uintptr_t options) {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  if (sigsetjmp(before_seizing, 1) != 0) return kInterrupted;
  pthread_sigmask(SIG_UNBLOCK, &child, nullptr);
  const int error = trace_request(PTRACE_SEIZE, tid, options) ? 0 : errno;
  pthread_sigmask(SIG_BLOCK, &child, nullptr);
  return error;
}

}  // namespace

int seize(int32_t tid, uintptr_t options, const std::function<void()>& serve_stops) {
  // An interrupted request would seem to have gone through.
  if (tracer_of(tid) == gettid()) return EPERM;
  // The handler stays: to go back to SIG_DFL would discard a pending signal, which the next request needs.
  signal(SIGCHLD, leave_request);
  is_seizing = 1;
  int error = try_to_seize(tid, options);
  // The signal may have come just after the request went through.
  while (error == kInterrupted && tracer_of(tid) != gettid()) {
    serve_stops();
    error = try_to_seize(tid, options);
  }
  is_seizing = 0;
  if (error != kInterrupted) return error;
  // Its stop has not been served.
  raise(SIGCHLD);
  return 0;
}

}  // namespace locus::capture
