// Probes as events: uprobe:FILE:FUNCTION, usdt:FILE:PROVIDER:NAME, kprobe:FUNCTION and
// mem:ADDRESS[/LENGTH][:rwx].
#pragma once

#include "host/event_names.h"

namespace locus::host {

bool is_probe(std::string_view text);
// Call it before any thread is started.
Result<EventSpec> make_probe(std::string_view text);

}  // namespace locus::host
