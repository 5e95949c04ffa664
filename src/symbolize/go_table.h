// Go's own table of functions, lines and inlined calls (the pclntab), which stripping leaves in place.
// It reads the formats of Go 1.16 and later; inlined calls need 1.18.
#pragma once

#include <memory>

#include "elf/go_module.h"
#include "symbolize/dwarf/dwarf_index.h"

namespace locus::symbolize {

class GoTable {
 public:
  // Null if the file has no such table. The file outlives the result.
  static std::unique_ptr<GoTable> find(const elf::ElfFile& file);

  SourceAnswer at(Vma vma) const;

 private:
  struct Function;
  struct InlinedCall;
  void find_function_data();
  bool has_sound_inlining_trees() const;
  InlinedCall inlined_call(const Function& function, uint32_t index) const;
  uint64_t entry_of(uint64_t index) const;
  Function function_at(uint64_t index) const;
  std::optional<uint32_t> value_at(uint32_t table, uint64_t distance) const;
  std::string name_at(uint32_t offset) const;
  profile::NamedFrame position_at(const Function& function, uint64_t distance) const;

  const elf::ElfFile* file_ = nullptr;
  elf::GoModule module_;
  uint64_t function_data_ = 0;  // what inlining trees count from; 0 if unknown
};

}  // namespace locus::symbolize
