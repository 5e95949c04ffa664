// The larger units that a function belongs to.
#pragma once

#include "query/symbols.h"

namespace locus::query {

// Its namespace, crate, package or module. For code that has none, its image in brackets: "[libc.so.6]".
// `file` is the frame's source file.
std::string package_of(const Symbols& symbols, SymbolId id, std::string_view file);

// Of the source file; empty if it is unknown.
std::string directory_of(const Symbols& symbols, SymbolId id, std::string_view file);

}  // namespace locus::query
