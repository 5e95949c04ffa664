#include "symbolize/dwarf/dwarf_forms.h"

#include <dwarf.h>

namespace locus::symbolize {
namespace {

constexpr uint32_t kVariableSize = UINT32_MAX;

uint32_t form_size(uint32_t form, const Encoding& encoding) {
  switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
      return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
      return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
      return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
      return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
      return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
      return 8;
    case DW_FORM_data16:
      return 16;
    case DW_FORM_addr:
      return encoding.address_size;
    case DW_FORM_ref_addr:
      return encoding.version == 2 ? encoding.address_size : encoding.offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
      return encoding.offset_size;
    default:
      return kVariableSize;
  }
}

uint64_t read_fixed(ByteReader& reader, uint32_t size) {
  switch (size) {
    case 1:
      return reader.u8();
    case 2:
      return reader.u16();
    case 3: {
      const uint64_t low = reader.u16();
      return low | uint64_t{reader.u8()} << 16U;
    }
    case 4:
      return reader.u32();
    case 8:
      return reader.u64();
    default:
      reader.skip(size);
      return 0;
  }
}

Attribute attribute_of(uint64_t name) {
  switch (name) {
    case DW_AT_name:
      return Attribute::name;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
      return Attribute::linkage_name;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
      return Attribute::origin;
    case DW_AT_low_pc:
      return Attribute::low_pc;
    case DW_AT_high_pc:
      return Attribute::high_pc;
    case DW_AT_ranges:
      return Attribute::ranges;
    case DW_AT_call_file:
      return Attribute::call_file;
    case DW_AT_call_line:
      return Attribute::call_line;
    case DW_AT_decl_line:
      return Attribute::decl_line;
    case 0x2136:  // DW_AT_GNU_discriminator, which dwarf.h lacks
      return Attribute::discriminator;
    case DW_AT_stmt_list:
      return Attribute::stmt_list;
    case DW_AT_comp_dir:
      return Attribute::comp_dir;
    case DW_AT_str_offsets_base:
      return Attribute::str_offsets_base;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base:
      return Attribute::addr_base;
    case DW_AT_rnglists_base:
      return Attribute::rnglists_base;
    case DW_AT_GNU_ranges_base:
      return Attribute::gnu_ranges_base;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
      return Attribute::dwo_name;
    case DW_AT_GNU_dwo_id:
      return Attribute::dwo_id;
    default:
      return Attribute::other;
  }
}

}  // namespace

FormValue read_form(ByteReader& reader, uint32_t form, const Encoding& encoding) {
  if (form == DW_FORM_indirect) form = static_cast<uint32_t>(reader.uleb128());
  if (const uint32_t size = form_size(form, encoding); size != kVariableSize)
    return {form, read_fixed(reader, size)};
  const FormValue start{form, reader.position()};
  switch (form) {
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
      return {form, reader.uleb128()};
    case DW_FORM_sdata:
      return {form, static_cast<uint64_t>(reader.sleb128())};
    case DW_FORM_string:
      reader.c_string();
      break;
    case DW_FORM_block:
    case DW_FORM_exprloc:
      reader.skip(reader.uleb128());
      break;
    case DW_FORM_block1:
      reader.skip(reader.u8());
      break;
    case DW_FORM_block2:
      reader.skip(reader.u16());
      break;
    case DW_FORM_block4:
      reader.skip(reader.u32());
      break;
    default:
      reader.set_failed();
  }
  return start;
}

Abbreviation Abbreviations::parse_one() {
  constexpr size_t kMaxAttributes = 256;
  Abbreviation abbreviation;
  abbreviation.tag = static_cast<uint32_t>(reader_.uleb128());
  abbreviation.has_children = reader_.u8() != 0;
  abbreviation.specs.reserve(12);
  uint64_t size = 0;
  for (;;) {
    const uint64_t name = reader_.uleb128();
    const auto form = static_cast<uint32_t>(reader_.uleb128());
    if (name == 0 && form == 0) break;
    abbreviation.specs.push_back(
        {attribute_of(name), form, form == DW_FORM_implicit_const ? reader_.sleb128() : 0});
    size += form_size(form, encoding_);
    if (abbreviation.specs.size() > kMaxAttributes) reader_.set_failed();
  }
  if (size < kVariableSize) abbreviation.fixed_size = static_cast<uint32_t>(size);
  return abbreviation;
}

const Abbreviation* Abbreviations::find_further(uint64_t code) {
  if (const auto known = others_.find(code); known != others_.end()) return &known->second;
  while (const uint64_t next = reader_.uleb128()) {
    Abbreviation parsed = parse_one();
    parsed_bytes_ = reader_.position();
    if (!reader_.ok()) break;
    Abbreviation& kept = next == in_order_.size() + 1 ? in_order_.emplace_back() : others_[next];
    kept = std::move(parsed);
    if (next == code) return &kept;
  }
  reader_.set_failed();  // another unit's table follows
  return nullptr;
}

}  // namespace locus::symbolize
