// Names the frames of one PHP process.
#pragma once

#include "runtime/chain_script_reader.h"
#include "runtime/php/chain.h"

namespace locus::runtime::php {

// By ZEND_MODULE_API_NO. Null for a version that is not known.
const PhpLayout* layout_of(uint32_t api);
std::unique_ptr<ScriptReader> make_reader(const PhpLayout& layout, const LoopCode& loop,
                                          const ScriptProcess& process, std::unique_ptr<Memory> memory);

}  // namespace locus::runtime::php
