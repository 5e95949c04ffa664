#pragma once

#include "arch/arch.h"
#include "capture/bpf/tables.h"

namespace locus::capture {

// From the kernel's pt_regs. Returns the thread's architecture, or null if it has no user code.
const arch::Arch* read_saved_registers(const arch::Arch& kernel, const bpf_u64 (&saved)[kMostRegisters],
                                       arch::Registers& out);

}  // namespace locus::capture
