// One unit's line table, decoded once into sorted rows.
#pragma once

#include <string>
#include <vector>

#include "symbolize/dwarf/dwarf_unit.h"

namespace locus::symbolize {

struct SourcePosition {
  uint32_t file = UINT32_MAX;  // for LineTable::path()
  uint32_t line = 0;
};

class LineTable {
 public:
  LineTable() = default;
  // Discriminators tell apart the blocks of code in one line. They take many more rows.
  LineTable(const DwarfUnit& unit, bool with_discriminators);

  // For the disk cache.
  explicit LineTable(ByteReader& saved);
  void save(std::string& out) const;

  SourcePosition at(uint64_t address) const;
  uint32_t discriminator_at(uint64_t address) const;
  // Empty for an unknown file.
  std::string path(uint32_t file) const;

 private:
  class Parser;
  struct Row {
    uint64_t address = 0;
    SourcePosition position;
  };
  // Rows of contiguous code.
  struct Sequence {
    AddressRange range;
    size_t first_row = 0;
    size_t end_row = 0;
  };
  struct File {
    std::string name;
    uint64_t directory = 0;
  };

  const Row* row_at(uint64_t address) const;

  bool has_discriminators_ = false;
  std::vector<uint32_t> discriminators_;  // by row
  std::vector<std::string> directories_;  // the first is the one that the compiler ran in
  std::vector<File> files_;
  std::vector<Row> rows_;
  std::vector<Sequence> sequences_;
};

// `path` as seen from `directory`.
std::string join_path(std::string_view directory, std::string_view path);

}  // namespace locus::symbolize
