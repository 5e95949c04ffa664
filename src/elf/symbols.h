// Views of an ELF file's symbol tables, relocations and dynamic section, alike for both word sizes.
// They are valid for as long as the file.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "elf/elf_file.h"

namespace locus::elf {

// Later symbols are ignored.
inline constexpr size_t kMaxSymbols = size_t{1} << 24U;
inline constexpr size_t kMaxStringLength = size_t{32} << 10U;

struct Symbol {
  Vma vma;
  uint64_t size = 0;
  uint32_t name = 0;     // for SymbolList::name()
  uint16_t section = 0;  // an index, or SHN_*
  uint8_t type = 0;      // STT_*
  uint8_t binding = 0;   // STB_*
};

class SymbolList {
 public:
  SymbolList() = default;
  // .symtab; empty in a stripped file.
  static SymbolList full(const ElfFile& file);
  // .dynsym, which is found without section headers too.
  static SymbolList dynamic(const ElfFile& file);

  size_t size() const { return std::min(entries_.size() / entry_size(), kMaxSymbols); }
  // All zero for an index out of range.
  Symbol operator[](size_t index) const;
  std::string_view name(const Symbol& symbol) const;
  bool has_name(const Symbol& symbol, std::string_view name) const;
  Bytes entries() const { return entries_; }

 private:
  SymbolList(Bytes entries, Bytes names, bool is_64_bit)
      : entries_(entries), names_(names), is_64_bit_(is_64_bit) {}
  static SymbolList in_section(const ElfFile& file, uint32_t type);
  size_t entry_size() const { return is_64_bit_ ? 24 : 16; }

  Bytes entries_;
  Bytes names_;
  bool is_64_bit_ = true;
};

// A symbol that the file defines in .dynsym. With a GNU hash table, as nearly all have, a miss costs next to
// nothing.
std::optional<Symbol> find_exported(const ElfFile& file, std::string_view name);
// The same in .dynsym or .symtab.
std::optional<Symbol> find_defined(const ElfFile& file, std::string_view name);

struct Relocation {
  uint64_t place = 0;
  uint32_t type = 0;
  uint32_t symbol = 0;
  std::optional<int64_t> addend;  // with none, the addend is what the place holds
};

std::vector<Relocation> read_relocations(const ElfFile& file, Bytes table, bool has_addends);

// The value of a DT_* entry of the dynamic section.
std::optional<uint64_t> dynamic_value(const ElfFile& file, uint64_t tag);
// The table that two such entries describe, as DT_JMPREL and DT_PLTRELSZ do.
Bytes dynamic_table(const ElfFile& file, uint64_t address_tag, uint64_t size_tag);

// The text at `offset` of a string table, cut at kMaxStringLength; empty if that is out of range or has no
// end.
std::string_view string_at(Bytes table, uint64_t offset);

}  // namespace locus::elf
