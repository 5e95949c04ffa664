#include "symbolize/dwarf/dwarf_unit.h"

#include <dwarf.h>

#include "elf/symbols.h"

namespace locus::symbolize {
namespace {

uint64_t highest_address(const Encoding& encoding) {
  return encoding.address_size == 4 ? UINT32_MAX : UINT64_MAX;
}

ByteReader reader_at(Bytes bytes, uint64_t offset) {
  ByteReader reader(bytes);
  reader.seek(offset);
  return reader;
}

}  // namespace

bool is_live_code(const AddressRange& range, const Encoding& encoding) {
  return range.start > 1 && range.start < range.end && range.start < highest_address(encoding) - 1;
}

void DwarfEntry::read(ByteReader& reader, const Abbreviation& abbreviation, const Encoding& encoding) {
  present_ = 0;
  for (const AttributeSpec& spec : abbreviation.specs) {
    const auto index = static_cast<size_t>(spec.attribute);
    values_[index] = spec.form == DW_FORM_implicit_const
                         ? FormValue{spec.form, static_cast<uint64_t>(spec.constant)}
                         : read_form(reader, spec.form, encoding);
    present_ |= 1U << index;
  }
}

bool DwarfUnit::read_start(uint64_t limit, uint64_t abbrev_base) {
  data_ = file_->unit_at(DwarfSection::info, offset_, limit);
  ByteReader reader(data_.bytes);
  read_initial_length(reader, encoding_.offset_size);
  encoding_.version = reader.u16();
  if (encoding_.version >= 5) {
    const uint8_t type = reader.u8();
    encoding_.address_size = reader.u8();
    abbrev_base += reader.word(encoding_.offset_size);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile) split_id_ = reader.u64();
    if (type == DW_UT_type || type == DW_UT_split_type) reader.skip(8U + encoding_.offset_size);
  } else {
    abbrev_base += reader.word(encoding_.offset_size);
    encoding_.address_size = reader.u8();
  }
  if (encoding_.version < 2 || encoding_.version > 5) return false;
  if (encoding_.address_size != 4 && encoding_.address_size != 8) return false;

  abbreviations_ =
      Abbreviations(reader_at(file_->whole(DwarfSection::abbrev), abbrev_base).rest(), encoding_);
  root_position_ = reader.position();
  const Abbreviation* abbreviation = abbreviations_.find(reader.uleb128());
  // After dwz, thousands of units share one table for good reason, so this counts for little.
  if (limit != UINT64_MAX) file_->afford(abbreviations_.parsed_bytes() / 16);
  if (abbreviation == nullptr) return false;
  root_.read(reader, *abbreviation, encoding_);
  if (root_.get(Attribute::dwo_id)) split_id_ = root_.number(Attribute::dwo_id);
  return reader.ok();
}

std::unique_ptr<DwarfUnit> DwarfUnit::open(DwarfFile& file, uint64_t offset, uint64_t limit) {
  auto unit = std::make_unique<DwarfUnit>();
  unit->file_ = unit->address_file_ = &file;
  unit->offset_ = offset;
  if (!unit->read_start(limit, 0)) return nullptr;
  const DwarfEntry& root = unit->root_;
  unit->str_offsets_base_ = root.number(Attribute::str_offsets_base);
  unit->addr_base_ = root.number(Attribute::addr_base);
  unit->rnglists_base_ = root.number(Attribute::rnglists_base);
  if (const FormValue* low = root.get(Attribute::low_pc))
    unit->base_address_ = unit->address(*low).value_or(0);
  return unit;
}

std::unique_ptr<DwarfUnit> DwarfUnit::open_split(DwarfFile& file, const PackageOffsets& offsets,
                                                 const DwarfUnit& skeleton) {
  auto unit = std::make_unique<DwarfUnit>();
  unit->file_ = &file;
  unit->address_file_ = skeleton.file_;
  unit->offset_ = offsets.info;
  if (!unit->read_start(UINT64_MAX, offsets.abbrev)) return nullptr;
  unit->addr_base_ = skeleton.addr_base_;
  unit->base_address_ = skeleton.base_address_;
  unit->str_offsets_base_ = offsets.str_offsets;
  if (unit->encoding_.version < 5) {
    unit->ranges_base_ = skeleton.root_.number(Attribute::gnu_ranges_base);
    return unit;
  }
  // The tables start after their headers.
  const unsigned length_field = unit->encoding_.offset_size == 4 ? 4 : 12;
  unit->str_offsets_base_ += length_field + 4;
  unit->rnglists_base_ = offsets.rnglists + length_field + 8;
  unit->ranges_base_ = offsets.rnglists;
  return unit;
}

ByteReader DwarfUnit::entries() const { return reader_at(data_.bytes, root_position_); }

std::optional<DwarfEntry> DwarfUnit::entry_at(const EntryReference& entry) {
  ByteReader reader = reader_at(data_.bytes, entry.offset - offset_);
  const Abbreviation* abbreviation = abbreviations_.find(reader.uleb128());
  if (abbreviation == nullptr) return std::nullopt;
  DwarfEntry found;
  found.read(reader, *abbreviation, encoding_);
  return reader.ok() ? std::optional(found) : std::nullopt;
}

std::string_view DwarfUnit::text(const FormValue* value, Bytes source) const {
  if (value == nullptr) return {};
  switch (value->form) {
    case DW_FORM_string:
      return elf::string_at(source, value->number);
    case DW_FORM_strp:
      return elf::string_at(file_->whole(DwarfSection::str), value->number);
    case DW_FORM_line_strp:
      return elf::string_at(file_->whole(DwarfSection::line_str), value->number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
      if (file_->supplement == nullptr) return {};
      return elf::string_at(file_->supplement->whole(DwarfSection::str), value->number);
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index: {
      ByteReader reader = reader_at(file_->whole(DwarfSection::str_offsets),
                                    str_offsets_base_ + value->number * encoding_.offset_size);
      const uint64_t offset = reader.word(encoding_.offset_size);
      return reader.ok() ? elf::string_at(file_->whole(DwarfSection::str), offset) : std::string_view();
    }
    default:
      return {};
  }
}

EntryReference DwarfUnit::reference(const FormValue* value) const {
  if (value == nullptr) return {};
  switch (value->form) {
    case DW_FORM_ref1:
    case DW_FORM_ref2:
    case DW_FORM_ref4:
    case DW_FORM_ref8:
    case DW_FORM_ref_udata:
      return {file_, offset_ + value->number};
    case DW_FORM_ref_addr:
      // Another split unit cannot be read without its own skeleton.
      if (file_ != address_file_ && !holds({file_, value->number})) return {};
      return {file_, value->number};
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
    case DW_FORM_GNU_ref_alt:
      return {file_->supplement, value->number};
    default:
      return {};
  }
}

uint64_t DwarfUnit::indexed_address(uint64_t index) const {
  return reader_at(address_file_->whole(DwarfSection::addr), addr_base_ + index * encoding_.address_size)
      .word(encoding_.address_size);
}

std::optional<uint64_t> DwarfUnit::address(const FormValue& value) const {
  switch (value.form) {
    case DW_FORM_addr:
      return value.number;
    case DW_FORM_addrx:
    case DW_FORM_addrx1:
    case DW_FORM_addrx2:
    case DW_FORM_addrx3:
    case DW_FORM_addrx4:
    case DW_FORM_GNU_addr_index:
      return indexed_address(value.number);
    default:
      return std::nullopt;
  }
}

void DwarfUnit::read_range_pairs(uint64_t offset, std::vector<AddressRange>& out) const {
  ByteReader reader = reader_at(address_file_->whole(DwarfSection::ranges), ranges_base_ + offset);
  uint64_t base = base_address_;
  while (address_file_->afford(sizeof(AddressRange))) {
    const uint64_t start = reader.word(encoding_.address_size);
    const uint64_t end = reader.word(encoding_.address_size);
    if (!reader.ok() || (start == 0 && end == 0)) return;
    if (start == highest_address(encoding_)) {
      base = end;
    } else {
      out.push_back({base + start, base + end});
    }
  }
}

void DwarfUnit::read_range_list(const FormValue& value, std::vector<AddressRange>& out) const {
  const Bytes lists = file_->whole(DwarfSection::rnglists);
  uint64_t offset = ranges_base_ + value.number;
  if (value.form == DW_FORM_rnglistx) {
    offset =
        rnglists_base_ +
        reader_at(lists, rnglists_base_ + value.number * encoding_.offset_size).word(encoding_.offset_size);
  }
  ByteReader reader = reader_at(lists, offset);
  const auto direct = [&] { return reader.word(encoding_.address_size); };
  const auto indexed = [&] { return indexed_address(reader.uleb128()); };
  const auto with_length = [&](uint64_t start) { return AddressRange{start, start + reader.uleb128()}; };
  uint64_t base = base_address_;
  while (file_->afford(sizeof(AddressRange))) {
    switch (reader.u8()) {
      case DW_RLE_base_addressx:
        base = indexed();
        break;
      case DW_RLE_base_address:
        base = direct();
        break;
      case DW_RLE_startx_endx:
        out.push_back({indexed(), indexed()});
        break;
      case DW_RLE_start_end:
        out.push_back({direct(), direct()});
        break;
      case DW_RLE_startx_length:
        out.push_back(with_length(indexed()));
        break;
      case DW_RLE_start_length:
        out.push_back(with_length(direct()));
        break;
      case DW_RLE_offset_pair:
        out.push_back({base + reader.uleb128(), base + reader.uleb128()});
        break;
      default:
        return;
    }
  }
}

void DwarfUnit::ranges(const DwarfEntry& entry, std::vector<AddressRange>& out) const {
  out.clear();
  const FormValue* low = entry.get(Attribute::low_pc);
  const FormValue* high = entry.get(Attribute::high_pc);
  if (const FormValue* list = entry.get(Attribute::ranges)) {
    encoding_.version >= 5 ? read_range_list(*list, out) : read_range_pairs(list->number, out);
  } else if (low != nullptr && high != nullptr) {
    const uint64_t start = address(*low).value_or(0);
    out.push_back({start, address(*high).value_or(start + high->number)});
  }
  std::erase_if(out, [this](const AddressRange& range) { return !is_live_code(range, encoding_); });
}

}  // namespace locus::symbolize
