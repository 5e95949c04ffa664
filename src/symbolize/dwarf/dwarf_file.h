// The DWARF sections of one file, each read when it is first needed. The two that grow with a
// program, .debug_info and .debug_line, are read a unit at a time even when they are compressed.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "elf/elf_file.h"
#include "elf/placement.h"
#include "elf/seekable_zlib.h"

namespace locus::symbolize {

enum class DwarfSection : uint8_t {
  info,
  line,
  abbrev,
  str,
  line_str,
  str_offsets,
  addr,
  ranges,
  rnglists,
  aranges,
  count
};

// Bytes of a section, with their owner if they were decompressed for the occasion.
struct SectionPart {
  Bytes bytes;
  std::shared_ptr<const std::string> owner;
};

// Reads the length that opens a unit, and sets `offset_size` to 4 or 8.
uint64_t read_initial_length(ByteReader& reader, uint8_t& offset_size);

class DwarfFile {
 public:
  // `is_split` for a .dwo or .dwp file; `placement` for an object file.
  DwarfFile(std::shared_ptr<const elf::ElfFile> file, Warn warn, bool is_split = false,
            elf::Placement placement = {});

  ~DwarfFile();

  static bool is_in(const elf::ElfFile& file);

  const elf::ElfFile& elf() const { return *file_; }
  // Empty if the section is absent or damaged. Not for `info` and `line`.
  Bytes whole(DwarfSection section) { return open(section).bytes; }
  uint64_t size(DwarfSection section) { return open(section).size; }
  // The unit that starts at `offset`, with its length field, or at most its first `limit` bytes.
  SectionPart unit_at(DwarfSection section, uint64_t offset, uint64_t limit = UINT64_MAX);
  // The start of the unit of .debug_info after the one at `offset`; nothing if that is the last.
  std::optional<uint64_t> next_unit(uint64_t offset);
  // The start of the unit of .debug_info that holds `offset`.
  std::optional<uint64_t> unit_holding(uint64_t offset);

  // Any number of entries can name the same list, table or text, so a small file could ask for any amount of
  // work. This counts bytes of such work, and is false once they are out of proportion to the sections.
  bool afford(uint64_t bytes);

  void report_damage(std::string_view what) const;

  // What is worked out from large debug data is kept between runs, under this and more. Empty if it is not.
  std::string cache_key() const;

  // The file that dwz moved shared entries and strings to, or null.
  DwarfFile* supplement = nullptr;

 private:
  struct Opened {
    Bytes bytes;
    uint64_t size = 0;
    std::string relocated;
    std::unique_ptr<elf::SeekableZlib> stream;
    // What was last read from `stream`. Reading on from there does not start again at a checkpoint.
    std::string recent;
    uint64_t recent_offset = 0;
    uint64_t cached_reach = 0;  // of the checkpoints that an earlier run left
  };
  Opened& open(DwarfSection section);
  SectionPart read(DwarfSection section, uint64_t offset, uint64_t size);
  // With its length field; 0 if there is no sound one.
  uint64_t unit_size(DwarfSection section, uint64_t offset);

  std::shared_ptr<const elf::ElfFile> file_;
  Warn warn_;
  bool is_split_;
  elf::Placement placement_;
  mutable bool is_damaged_ = false;
  std::array<std::optional<Opened>, static_cast<size_t>(DwarfSection::count)> sections_;
  std::vector<uint64_t> unit_starts_ = {0};   // as far as they are known
  uint64_t allowance_ = uint64_t{16} << 20U;  // grows with each section that is opened
  uint64_t spent_ = 0;
};

}  // namespace locus::symbolize
