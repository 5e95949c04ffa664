#include "symbolize/dwarf/dwarf_split.h"

#include <dwarf.h>

#include "base/text.h"
#include "symbolize/dwarf/dwarf_lines.h"

namespace locus::symbolize {
namespace {

// .debug_cu_index is a hash table from a unit's ID to a row of offsets, with a column for each section.
std::optional<PackageOffsets> look_up_in_package(Bytes index, uint64_t id) {
  ByteReader reader(index);
  const uint32_t version = reader.u32() & 0xffffU;
  const uint64_t column_count = reader.u32();
  reader.skip(4);  // the number of units
  const uint64_t slot_count = reader.u32();
  const Bytes ids = reader.bytes(slot_count * 8);
  ByteReader rows(reader.bytes(slot_count * 4));
  ByteReader columns(reader.bytes(column_count * 4));
  if (!reader.ok() || slot_count == 0) return std::nullopt;

  const uint64_t mask = slot_count - 1;
  uint64_t slot = id & mask;
  for (uint64_t tried = 0;; ++tried, slot = (slot + ((id >> 32U & mask) | 1U)) & mask) {
    const uint64_t found = ByteReader(ids.subspan(static_cast<size_t>(slot * 8))).u64();
    if (found == id) break;
    if (found == 0 || tried == slot_count) return std::nullopt;
  }
  rows.seek(slot * 4);
  reader.skip((rows.u32() - uint64_t{1}) * column_count * 4);
  PackageOffsets offsets;
  while (!columns.at_end()) {
    const uint32_t section = columns.u32();
    const uint32_t offset = reader.u32();
    if (section == DW_SECT_INFO) offsets.info = offset;
    if (section == DW_SECT_ABBREV) offsets.abbrev = offset;
    if (section == DW_SECT_STR_OFFSETS) offsets.str_offsets = offset;
    if (section == DW_SECT_RNGLISTS && version == 5) offsets.rnglists = offset;
  }
  return reader.ok() ? std::optional(offsets) : std::nullopt;
}

std::unique_ptr<DwarfUnit> open_if_same_build(DwarfFile& file, const PackageOffsets& offsets,
                                              const DwarfUnit& skeleton) {
  auto unit = DwarfUnit::open_split(file, offsets, skeleton);
  return unit && unit->split_id() == skeleton.split_id() ? std::move(unit) : nullptr;
}

}  // namespace

std::unique_ptr<DwarfUnit> SplitUnits::find_in_packages(const DwarfUnit& skeleton) {
  if (!looked_for_packages_) {
    looked_for_packages_ = true;
    std::vector<std::string> paths = {search_.image_path, skeleton.file().elf().name()};
    for (const std::string& directory : search_.debug_dirs) {
      paths.push_back(join_path(directory, base_name(search_.image_path)));
    }
    for (const std::string& path : paths) {
      for (auto& file : elf::open_candidates(search_, path + ".dwp")) {
        packages_.push_back(std::make_unique<DwarfFile>(std::move(file), warn_, true));
      }
    }
  }
  for (const auto& package : packages_) {
    const Bytes index = package->elf().section_content(".debug_cu_index").value_or(Bytes());
    const auto offsets = look_up_in_package(index, skeleton.split_id());
    if (auto unit = offsets ? open_if_same_build(*package, *offsets, skeleton) : nullptr) return unit;
  }
  return nullptr;
}

std::unique_ptr<DwarfUnit> SplitUnits::find_in_file(const std::string& path, const DwarfUnit& skeleton) {
  for (auto& candidate : elf::open_candidates(search_, path)) {
    auto file = std::make_unique<DwarfFile>(std::move(candidate), warn_, true);
    for (std::optional<uint64_t> offset = 0; offset; offset = file->next_unit(*offset)) {
      if (auto unit = open_if_same_build(*file, {.info = *offset}, skeleton)) {
        files_.push_back(std::move(file));
        return unit;
      }
    }
  }
  return nullptr;
}

std::unique_ptr<DwarfUnit> SplitUnits::find(const DwarfUnit& skeleton) {
  if (auto unit = find_in_packages(skeleton)) return unit;
  const std::string_view name = skeleton.text(skeleton.root().get(Attribute::dwo_name));
  const std::string as_built = join_path(skeleton.text(skeleton.root().get(Attribute::comp_dir)), name);
  if (auto unit = find_in_file(as_built, skeleton)) return unit;

  std::vector<std::string> directories = search_.debug_dirs;
  directories.push_back(elf::directory_of(search_.image_path));
  for (const std::string& directory : directories) {
    for (const std::string_view tail : {name, base_name(name)}) {
      if (auto unit = find_in_file(join_path(directory, tail), skeleton)) return unit;
    }
  }
  if (!warned_) {
    warned_ = true;
    warn_(
        fmt::format("{} lacks inlined calls: its split debug file {} is missing or of another build; "
                    "name the folder of its .dwo or .dwp files with --debug-dir",
                    search_.image_path, as_built));
  }
  return nullptr;
}

}  // namespace locus::symbolize
