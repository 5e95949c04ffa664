// Runs the program of sleepers.bpf.h.
#pragma once

#include "capture/perf/kernel_walker.h"

struct bpf_program;

namespace locus::capture {

// Over the threads of one process, or with 0 over all.
std::vector<KernelWalker::Sleeper> list_sleepers(const bpf_program* program, int32_t pid,
                                                 const arch::Arch& kernel);

}  // namespace locus::capture
