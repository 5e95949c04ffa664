// The function symbols of an image and its debug files, by address.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string_view>
#include <vector>

#include "elf/placement.h"
#include "elf/symbols.h"

namespace locus::symbolize {

struct FunctionSymbol {
  std::string_view name;  // mangled, without a version
  Vma start;
};

struct Alias {
  std::string_view name;  // with its version
  uint8_t type = 0;
  uint8_t binding = 0;
};

class SymbolIndex {
 public:
  // The files outlive this. The first is the image; `placement` is for an object file.
  SymbolIndex(const std::vector<const elf::ElfFile*>& files, const elf::Placement& placement);

  // The symbol whose size covers `vma`. Of several for one function, the one that a programmer would call.
  std::optional<FunctionSymbol> covering(Vma vma) const;
  // All of those that have the same start and size.
  std::vector<Alias> aliases_covering(Vma vma) const;
  // Of every type, defined or not.
  void for_each_symbol(absl::FunctionRef<void(const elf::Symbol&, std::string_view name)> visit) const;
  // The symbol with no size, as assembly code has them, that comes last before `vma` in its section,
  // with no other symbol between. Whether it reaches that far is for the caller to judge.
  std::optional<FunctionSymbol> label_before(Vma vma) const;
  // Whether local symbols are known, so that code is not likely to lack one.
  bool has_local_functions() const { return has_local_functions_; }

 private:
  struct Entry {
    struct {
      uint64_t start;
      uint64_t end;
    } range;
    uint32_t list;
    uint32_t index;
  };
  void add(const elf::ElfFile& file, const elf::SymbolList& list, const elf::Placement& placement);
  std::optional<FunctionSymbol> best_alias(const std::vector<Entry>& entries, const Entry* last,
                                           Vma vma) const;

  std::vector<elf::SymbolList> lists_;
  std::vector<Entry> sized_;
  std::vector<Entry> labels_;  // each reaches to the end of its section
  bool has_local_functions_ = false;
};

}  // namespace locus::symbolize
