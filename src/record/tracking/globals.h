// Names the global variables of a process.
#pragma once

#include "record/tracking/tracked_process.h"

namespace locus::record {

// "queue_lock", or "shards+0x40"; empty for an address on the heap or a stack, or in a stripped file. It
// stays valid until the next call.
const std::string& name_of_global(TrackedProcess& process, RuntimeAddress address);

}  // namespace locus::record
