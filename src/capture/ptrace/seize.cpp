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

// The kernel makes the request again after any handler that returns.
void leave_request(int /*signal*/) { siglongjmp(before_seizing, 1); }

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
  signal(SIGCHLD, leave_request);
  int error = try_to_seize(tid, options);
  // The signal may have come just after the request went through.
  while (error == kInterrupted && tracer_of(tid) != gettid()) {
    serve_stops();
    error = try_to_seize(tid, options);
  }
  signal(SIGCHLD, SIG_DFL);
  return error == kInterrupted ? 0 : error;
}

}  // namespace locus::capture
