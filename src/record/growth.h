// What --alloc can see of native processes that are running already.
#pragma once

#include "capture/engine.h"

namespace locus::record {

// Adds the events `growth` and, where that is allowed, `mmap`; unless the target is only JVMs.
Result<void> add_growth_events(std::string_view engine, const capture::Target& target,
                               capture::Sampling& sampling, const Warn& warn);

}  // namespace locus::record
