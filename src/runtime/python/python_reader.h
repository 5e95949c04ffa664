// Names the frames and threads of one CPython process.
#pragma once

#include "runtime/chain_script_reader.h"
#include "runtime/python/objects.h"

namespace locus::runtime::python {

// Its addresses are VMAs.
struct Build {
  PythonLayout layout{};
  uint64_t runtime = 0;
  Types types;
  LoopCode loop;
};

// Null for a version that is not known.
const PythonLayout* layout_of(unsigned minor, bool is_free_threaded);
std::unique_ptr<ScriptReader> make_reader(const Build& build, const ScriptProcess& process,
                                          std::unique_ptr<Memory> memory);

}  // namespace locus::runtime::python
