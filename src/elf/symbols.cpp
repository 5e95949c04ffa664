#include "elf/symbols.h"

#include <elf.h>

#include <algorithm>

namespace locus::elf {
namespace {

unsigned word_size(const ElfFile& file) { return file.is_64_bit() ? 8 : 4; }

Bytes dynamic_bytes(const ElfFile& file, uint64_t tag) {
  const auto address = dynamic_value(file, tag);
  return address ? file.bytes_at(Vma(*address)) : Bytes();
}

// Only the hash tables tell how long the dynamic symbol table is.
uint64_t count_dynamic_symbols(const ElfFile& file) {
  if (ByteReader classic(dynamic_bytes(file, DT_HASH)); !classic.at_end()) {
    classic.skip(4);
    return classic.u32();
  }
  ByteReader reader(dynamic_bytes(file, DT_GNU_HASH));
  const uint32_t buckets = reader.u32();
  const uint32_t first_hashed = reader.u32();
  const uint32_t filter_words = reader.u32();
  reader.skip(4 + uint64_t{filter_words} * word_size(file));
  uint64_t last = 0;
  if (buckets > kMaxSymbols) return 0;
  for (uint32_t bucket = 0; bucket < buckets && reader.ok(); ++bucket)
    last = std::max<uint64_t>(last, reader.u32());
  if (last < first_hashed) return first_hashed;
  // The last chain ends at an entry with its low bit set.
  reader.skip((last - first_hashed) * 4);
  while (reader.ok() && last < kMaxSymbols && (reader.u32() & 1U) == 0) ++last;
  return reader.ok() ? last + 1 : 0;
}

template <typename Sym>
Symbol read_symbol(ByteReader& reader) {
  const auto entry = reader.read<Sym>();
  return {Vma(entry.st_value),
          entry.st_size,
          entry.st_name,
          entry.st_shndx,
          static_cast<uint8_t>(ELF64_ST_TYPE(entry.st_info)),
          static_cast<uint8_t>(ELF64_ST_BIND(entry.st_info))};
}

}  // namespace

namespace {

std::optional<Symbol> search(const SymbolList& list, std::string_view name) {
  for (size_t index = 0; index < list.size(); ++index) {
    const Symbol symbol = list[index];
    if (symbol.section != SHN_UNDEF && list.has_name(symbol, name)) return symbol;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Symbol> find_exported(const ElfFile& file, std::string_view name) {
  ByteReader table(dynamic_bytes(file, DT_GNU_HASH));
  const uint32_t buckets = table.u32();
  const uint32_t first_hashed = table.u32();
  table.skip(4 + uint64_t{table.u32()} * word_size(file));
  if (!table.ok() || buckets == 0) return search(SymbolList::dynamic(file), name);
  uint32_t hash = 5381;
  for (const char each : name) hash = hash * 33 + static_cast<uint8_t>(each);
  ByteReader bucket = table;
  bucket.skip(uint64_t{hash % buckets} * 4);
  uint32_t index = bucket.u32();
  if (index < first_hashed || index == 0) return std::nullopt;
  table.skip((uint64_t{buckets} + index - first_hashed) * 4);
  for (uint32_t other = 0; (other & 1U) == 0 && table.ok() && index < kMaxSymbols; ++index) {
    other = table.u32();
    if ((other | 1U) != (hash | 1U)) continue;
    const SymbolList list = SymbolList::dynamic(file);
    if (list[index].section != SHN_UNDEF && list.has_name(list[index], name)) return list[index];
  }
  return std::nullopt;
}

std::optional<Symbol> find_defined(const ElfFile& file, std::string_view name) {
  const std::optional<Symbol> exported = search(SymbolList::dynamic(file), name);
  return exported ? exported : search(SymbolList::full(file), name);
}

SymbolList SymbolList::in_section(const ElfFile& file, uint32_t type) {
  const auto sections = file.sections();
  for (const Section& section : sections) {
    if (section.type != type || section.link >= sections.size()) continue;
    return {file.stored_bytes(section), file.stored_bytes(sections[section.link]), file.is_64_bit()};
  }
  return {};
}

SymbolList SymbolList::full(const ElfFile& file) { return in_section(file, SHT_SYMTAB); }

SymbolList SymbolList::dynamic(const ElfFile& file) {
  SymbolList list = in_section(file, SHT_DYNSYM);
  if (list.size() != 0) return list;
  list = {dynamic_bytes(file, DT_SYMTAB), dynamic_table(file, DT_STRTAB, DT_STRSZ), file.is_64_bit()};
  list.entries_ = ByteReader(list.entries_).bytes(count_dynamic_symbols(file) * list.entry_size());
  return list;
}

Symbol SymbolList::operator[](size_t index) const {
  ByteReader reader(entries_);
  reader.seek(uint64_t{index} * entry_size());
  return is_64_bit_ ? read_symbol<Elf64_Sym>(reader) : read_symbol<Elf32_Sym>(reader);
}

std::string_view SymbolList::name(const Symbol& symbol) const { return string_at(names_, symbol.name); }

bool SymbolList::has_name(const Symbol& symbol, std::string_view name) const {
  if (symbol.name >= names_.size()) return false;
  const std::string_view text = as_text(names_).substr(symbol.name);
  return text.size() > name.size() && text[name.size()] == '\0' && text.starts_with(name);
}

std::vector<Relocation> read_relocations(const ElfFile& file, Bytes table, bool has_addends) {
  const unsigned word = word_size(file);
  const unsigned type_bits = word == 8 ? 32 : 8;
  std::vector<Relocation> relocations(table.size() / (word * (has_addends ? 3 : 2)));
  ByteReader reader(table);
  for (Relocation& relocation : relocations) {
    relocation.place = reader.word(word);
    const uint64_t info = reader.word(word);
    relocation.type = static_cast<uint32_t>(info & ((uint64_t{1} << type_bits) - 1));
    relocation.symbol = static_cast<uint32_t>(info >> type_bits);
    if (has_addends) relocation.addend = word == 8 ? reader.read<int64_t>() : reader.read<int32_t>();
  }
  return relocations;
}

std::optional<uint64_t> dynamic_value(const ElfFile& file, uint64_t tag) {
  const auto segment = file.program_header(PT_DYNAMIC);
  if (!segment) return std::nullopt;
  ByteReader reader(ByteReader(file.bytes_at(segment->vma)).bytes(segment->file_size));
  for (;;) {
    const uint64_t found = reader.word(word_size(file));
    const uint64_t value = reader.word(word_size(file));
    if (found == DT_NULL || !reader.ok()) return std::nullopt;
    if (found == tag) return value;
  }
}

Bytes dynamic_table(const ElfFile& file, uint64_t address_tag, uint64_t size_tag) {
  return ByteReader(dynamic_bytes(file, address_tag)).bytes(dynamic_value(file, size_tag).value_or(0));
}

std::string_view string_at(Bytes table, uint64_t offset) {
  if (offset >= table.size()) return {};
  const std::string_view text = as_text(table).substr(static_cast<size_t>(offset), kMaxStringLength);
  const size_t length = text.find('\0');
  return length == std::string_view::npos && text.size() < kMaxStringLength ? "" : text.substr(0, length);
}

}  // namespace locus::elf
