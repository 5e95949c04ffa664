// Code that is known by where it is or what it looks like: entry points, the roots of threads, and
// signal trampolines. Loaders, musl and ARM's C library give none of them unwind information.
#pragma once

#include <optional>

#include "unwind/row_source.h"

namespace locus::unwind {

// Whether the kernel starts programs at this image's entry point. A library's is never run.
bool is_started_by_kernel(const elf::ElfFile& file, const arch::Arch& arch);
// The straight run of code at the entry point, if it makes a call and never returns.
std::optional<CodeRange> entry_code(const elf::ElfFile& file, const arch::Arch& arch);

// Whether a site is in the few instructions that call a thread's function and then end the thread.
bool is_thread_root(const elf::ElfFile& file, const arch::Arch& arch, Site site);
// Whether the next few instructions branch to an outermost frame, as those after clone do.
bool branches_to_root(const elf::ElfFile& file, const arch::Arch& arch, Vma pc,
                      absl::FunctionRef<bool(Vma)> is_outermost);

// Whether the code at `pc`, which no call precedes, is what a fiber's first function is made to return to: a
// few instructions that call something and never go on. `limit` is the end of its unwind entry, if it has
// one.
bool is_fiber_exit(const elf::ElfFile& file, const arch::Arch& arch, Vma pc, std::optional<Vma> limit);

const arch::SignalTrampoline* signal_trampoline_at(const elf::ElfFile& file, const arch::Arch& arch,
                                                   Site site);
Row signal_row(const arch::Arch& arch, const arch::SignalTrampoline& trampoline);

}  // namespace locus::unwind
