// Names for functions that hold from one build or run of a program to the next.
#pragma once

#include "query/symbols.h"

namespace locus::query {

struct CommonFunction {
  std::string name;
  SymbolId example = Symbols::kNowhere;
};

struct CommonNames {
  std::vector<CommonFunction> functions;
  std::vector<uint32_t> of_symbol;
};

// Symbols of one lasting name are one function, in whichever image; the kernel's stay apart from others.
CommonNames find_common_names(const profile::Profile& profile, const Symbols& symbols);

}  // namespace locus::query
