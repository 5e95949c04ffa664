// Carries a walk from Go's system stack back to the goroutine that it works for.
//
// The runtime runs cgo calls, the collector and the vDSO on the thread's own stack. The goroutine's stack is
// elsewhere, and not in the copy. But all Go code keeps a frame pointer, and that points across.
#pragma once

#include "unwind/walker.h"

namespace locus::unwind {

// The last of `frames` is in a function that switches stacks, and `cursor` is at it. Adds its callers.
// `first_fp` is the frame pointer of the sample itself. True if they reach the goroutine's root.
bool cross_stack_switch(const Cursor& cursor, uint64_t first_fp, const Code& code, Target& target,
                        std::vector<Frame>& frames);

}  // namespace locus::unwind
