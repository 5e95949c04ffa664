// How DWARF 2 to 5 encode an attribute's value, and the abbreviations that say which an entry has.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "base/byte_reader.h"

namespace locus::symbolize {

struct Encoding {
  uint16_t version = 0;
  uint8_t address_size = 0;
  uint8_t offset_size = 0;
};

struct FormValue {
  uint32_t form = 0;
  // A constant, address, offset or index. For DW_FORM_string, where the reader was at its start.
  uint64_t number = 0;
};

// An unknown form fails the reader, since nothing after it can be found.
FormValue read_form(ByteReader& reader, uint32_t form, const Encoding& encoding);

// The attributes that naming needs.
enum class Attribute : uint8_t {
  name,
  linkage_name,
  origin,
  low_pc,
  high_pc,
  ranges,
  call_file,
  call_line,
  decl_line,
  discriminator,
  // Of a unit.
  stmt_list,
  comp_dir,
  str_offsets_base,
  addr_base,
  rnglists_base,
  gnu_ranges_base,
  dwo_name,
  dwo_id,
  other,
};

struct AttributeSpec {
  Attribute attribute = Attribute::other;
  uint32_t form = 0;
  int64_t constant = 0;  // for DW_FORM_implicit_const
};

struct Abbreviation {
  uint32_t tag = 0;
  bool has_children = false;
  std::optional<uint32_t> fixed_size;  // of all its attributes, if none varies
  std::vector<AttributeSpec> specs;
};

// One unit's table. It is parsed only as far as it is used.
class Abbreviations {
 public:
  Abbreviations() = default;
  Abbreviations(Bytes table, const Encoding& encoding) : reader_(table), encoding_(encoding) {}

  // Null for an unknown code. Valid until the next call.
  const Abbreviation* find(uint64_t code) {
    return code - 1 < in_order_.size() ? &in_order_[static_cast<size_t>(code - 1)] : find_further(code);
  }
  size_t parsed_bytes() const { return parsed_bytes_; }

 private:
  const Abbreviation* find_further(uint64_t code);
  Abbreviation parse_one();

  ByteReader reader_;
  Encoding encoding_;
  size_t parsed_bytes_ = 0;
  std::vector<Abbreviation> in_order_;  // compilers count their codes up from 1
  absl::flat_hash_map<uint64_t, Abbreviation> others_;
};

}  // namespace locus::symbolize
