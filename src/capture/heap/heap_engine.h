// Adds the records of the preloaded library to the events of any engine, in order of time.
#pragma once

#include "capture/engine.h"
#include "capture/heap/preload.h"

namespace locus::capture {

std::unique_ptr<Engine> with_allocations(std::unique_ptr<Engine> engine, std::unique_ptr<Preload> preload);

}  // namespace locus::capture
