// Names the frames and threads of one Ruby process.
#pragma once

#include "runtime/chain_script_reader.h"
#include "runtime/ruby/chain.h"

namespace locus::runtime::ruby {

// Its addresses are VMAs.
struct Build {
  RubyLayout layout{};
  uint64_t vm_pointer = 0;
  Range data;
  LoopCode loop;
};

// 301 for 3.1. Null for a version that is not known.
const RubyLayout* layout_of(unsigned release);
std::unique_ptr<ScriptReader> make_reader(const Build& build, const ScriptProcess& process,
                                          std::unique_ptr<Memory> memory);

}  // namespace locus::runtime::ruby
