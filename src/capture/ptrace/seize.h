// PTRACE_SEIZE, without its deadlock. It waits for an exec of the process to finish, and that exec waits for
// the threads that are seized already to end, which they do only if their tracer attends to them.
#pragma once

#include <cstdint>
#include <functional>

namespace locus::capture {

// Returns 0 or an errno. SIGCHLD must be blocked in every thread. Whenever one comes, `serve_stops` is
// called.
int seize(int32_t tid, uintptr_t options, const std::function<void()>& serve_stops);

}  // namespace locus::capture
