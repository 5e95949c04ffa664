// The generated code that a forked child has from its parent, as the parent's files described it at the fork.
#pragma once

#include "runtime/jit/jit_dump.h"
#include "runtime/jit/perf_map.h"

namespace locus::runtime {

struct InheritedCode {
  struct Dumped {
    JitDump* dump = nullptr;
    JitDump::CodeId code = JitDump::kNoCode;
  };

  uint64_t fork_time = 0;
  std::shared_ptr<JitDump> dump;               // the parent's own, which goes on growing
  std::shared_ptr<PerfMap> map;                // limited to the lines before the fork
  std::shared_ptr<const InheritedCode> older;  // what the parent had inherited
  size_t generations = 1;

  // True if there was more.
  bool read_more(uint64_t budget) const;
  // It grows whenever names may have changed, whichever child has done the reading.
  uint64_t progress() const;
  // The youngest generation that knows the address answers in one of these two.
  Dumped find_dumped(RuntimeAddress address) const;
  std::optional<MapSymbol> find_mapped(RuntimeAddress address) const;
};

}  // namespace locus::runtime
