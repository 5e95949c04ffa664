// The names of the JVM's hand-written routines, many of which share one blob of the code cache.
//
// The exported tables list the entry points of some, and no sizes. The JVM's own list (StubCodeDesc) has
// them all, but only the full symbol table of libjvm.so leads to it, which most builds keep.
#pragma once

#include <unordered_map>

#include "runtime/hotspot/layout.h"

namespace locus::runtime::hotspot {

class StubNames {
 public:
  StubNames(Memory& memory, const Layout& layout) : memory_(memory), layout_(layout) {}

  // The routine that was running at `pc` at that time, and was called at `entry` (0 if that is unknown).
  // Empty if the JVM does not tell.
  std::string find(uint64_t pc, uint64_t entry, Range blob, uint64_t time);

 private:
  std::string known(uint64_t pc, uint64_t entry, Range blob) const;
  void read();

  Memory& memory_;
  const Layout& layout_;
  std::unordered_map<uint64_t, std::string> by_entry_;
  std::vector<std::pair<Range, std::string>> by_extent_;
  uint64_t read_at_ = 0;
};

}  // namespace locus::runtime::hotspot
