// Where libjvm.so lies in a process.
#pragma once

#include "runtime/hotspot/vm_structs.h"
#include "runtime/runtime.h"

namespace locus::runtime::hotspot {

struct JvmLibrary {
  const arch::Arch* arch = nullptr;
  Range extent;  // from its first segment to its last
  SymbolFinder find_symbol;
};

// From the library's executable mapping.
Result<JvmLibrary> locate_jvm_library(const FileMapping& file);

}  // namespace locus::runtime::hotspot
