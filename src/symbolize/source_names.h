// Turns the symbols of one image into the names that its source has. Some of that takes a look at its other
// symbols: which are Ada's or Go's, and what glibc's internal names are called in public.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "symbolize/symbol_index.h"

namespace locus::symbolize {

class SourceNames {
 public:
  explicit SourceNames(const SymbolIndex& symbols) : symbols_(symbols) {}

  std::string of(std::string_view symbol);
  // If a linker has folded several functions with the same code into the one at `vma`: a name for them all.
  std::optional<std::string> of_folded(Vma vma);

 private:
  // What one pass over all symbols finds.
  struct Survey {
    bool has_gnat = false;
    bool has_gccgo = false;
    absl::flat_hash_set<std::string_view> ada_units;  // the outermost ones
    absl::flat_hash_map<std::string_view, Vma> glibc_internals;
  };

  const Survey& survey();
  std::string decode(std::string_view symbol);

  const SymbolIndex& symbols_;
  std::optional<Survey> survey_;
  absl::flat_hash_map<std::string, std::string> decoded_;
  const decltype(decoded_)::value_type* last_ = nullptr;  // addresses mostly come in order
};

}  // namespace locus::symbolize
