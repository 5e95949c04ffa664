// What Ruby no longer exports from 3.3 on. In a stripped library, the x86-64 code of other functions leads to
// it.
#pragma once

#include "runtime/chain_script_reader.h"

namespace locus::runtime::ruby {

// ruby_current_vm_ptr.
std::optional<Vma> find_vm_pointer(const elf::ElfFile& file);
// rb_vm_exec. It holds no code if it is not found.
LoopCode find_vm_exec(const elf::ElfFile& file);

}  // namespace locus::runtime::ruby
