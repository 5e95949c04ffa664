// A launched command that outlives its recording.
#pragma once

#include <optional>

#include "base/result.h"

namespace locus::record {

// True if locus's exit would harm it. The kernel kills it along with PID 1, and fails its reads of a terminal
// once the shell has taken that back. `has_terminal_input` says whether its stdin was a terminal.
bool depends_on_us(int32_t pid, bool has_terminal_input);

// Returns its exit status. SIGTERM and SIGHUP end the wait with none, and with `yields_to_keys` so does
// Ctrl-C; but PID 1 passes them on and waits.
Result<std::optional<int>> wait_for_command(int32_t pid, bool yields_to_keys);

}  // namespace locus::record
