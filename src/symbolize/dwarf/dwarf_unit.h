// One unit of .debug_info: its entries, and the strings, addresses and ranges that they point to.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "symbolize/dwarf/dwarf_file.h"
#include "symbolize/dwarf/dwarf_forms.h"

namespace locus::symbolize {

struct AddressRange {
  uint64_t start = 0;
  uint64_t end = 0;

  bool holds(uint64_t address) const { return address >= start && address < end; }
};

// Linkers keep the debug data of code that they discard, and give it the address 0, 1, -1 or -2.
bool is_live_code(const AddressRange& range, const Encoding& encoding);

class DwarfEntry {
 public:
  // Null if the entry lacks the attribute.
  const FormValue* get(Attribute attribute) const {
    const auto index = static_cast<size_t>(attribute);
    return (present_ >> index & 1U) != 0 ? &values_[index] : nullptr;
  }
  uint64_t number(Attribute attribute) const { return get(attribute) ? get(attribute)->number : 0; }
  void read(ByteReader& reader, const Abbreviation& abbreviation, const Encoding& encoding);

 private:
  uint32_t present_ = 0;
  std::array<FormValue, static_cast<size_t>(Attribute::other) + 1> values_;
};

// An entry, by its offset in a file's .debug_info.
struct EntryReference {
  DwarfFile* file = nullptr;  // null for none
  uint64_t offset = 0;
};

// Where a unit's share of each section starts in a .dwp file.
struct PackageOffsets {
  uint64_t info = 0;
  uint64_t abbrev = 0;
  uint64_t str_offsets = 0;
  uint64_t rnglists = 0;
};

class DwarfUnit {
 public:
  // Null if it is damaged. With a `limit`, only so many bytes are read: enough for the root entry.
  static std::unique_ptr<DwarfUnit> open(DwarfFile& file, uint64_t offset, uint64_t limit = UINT64_MAX);
  // A unit of a .dwo or .dwp file, which takes its addresses from its skeleton's file.
  static std::unique_ptr<DwarfUnit> open_split(DwarfFile& file, const PackageOffsets& offsets,
                                               const DwarfUnit& skeleton);

  DwarfFile& file() const { return *file_; }
  const Encoding& encoding() const { return encoding_; }
  const DwarfEntry& root() const { return root_; }
  // What ties a skeleton to its split unit; 0 for other units.
  uint64_t split_id() const { return split_id_; }
  Bytes bytes() const { return data_.bytes; }
  Abbreviations& abbreviations() { return abbreviations_; }
  // A reader at the root entry.
  ByteReader entries() const;
  bool holds(const EntryReference& entry) const {
    return entry.file == file_ && entry.offset - offset_ < data_.bytes.size();
  }
  // For an entry that this unit holds.
  std::optional<DwarfEntry> entry_at(const EntryReference& entry);

  // `source` is what the value was read from. Empty for null.
  std::string_view text(const FormValue* value, Bytes source) const;
  std::string_view text(const FormValue* value) const { return text(value, data_.bytes); }
  EntryReference reference(const FormValue* value) const;
  // Replaces `out` by the addresses of an entry's code.
  void ranges(const DwarfEntry& entry, std::vector<AddressRange>& out) const;

 private:
  bool read_start(uint64_t limit, uint64_t abbrev_base);
  std::optional<uint64_t> address(const FormValue& value) const;
  uint64_t indexed_address(uint64_t index) const;
  void read_range_pairs(uint64_t offset, std::vector<AddressRange>& out) const;
  void read_range_list(const FormValue& value, std::vector<AddressRange>& out) const;

  DwarfFile* file_ = nullptr;
  DwarfFile* address_file_ = nullptr;
  uint64_t offset_ = 0;
  SectionPart data_;
  Encoding encoding_;
  Abbreviations abbreviations_;
  size_t root_position_ = 0;
  DwarfEntry root_;
  uint64_t split_id_ = 0;
  uint64_t base_address_ = 0;
  uint64_t str_offsets_base_ = 0;
  uint64_t addr_base_ = 0;
  uint64_t rnglists_base_ = 0;
  uint64_t ranges_base_ = 0;  // added to a direct offset of a range list
};

}  // namespace locus::symbolize
