// Names the JavaScript frames of one process.
//
// They are on the thread's stack, so the sample's copy has them as they were, and V8 needs no walker. A
// frame's function object soon moves or dies. So an optimised frame goes by its code, and any other by its
// bytecode. Those seldom move, and the function object is asked only to whom a new bytecode belongs.
#pragma once

#include "runtime/interpreter.h"
#include "runtime/v8/layout.h"

namespace locus::runtime::v8 {

std::unique_ptr<ScriptReader> make_reader(const Layout& layout, const ScriptProcess& process,
                                          std::unique_ptr<Memory> memory);

}  // namespace locus::runtime::v8
