// Finds the unit that -gsplit-dwarf moved out of an image: in its .dwp package, or in a .dwo file.
#pragma once

#include <memory>
#include <vector>

#include "elf/debug_files.h"
#include "symbolize/dwarf/dwarf_unit.h"

namespace locus::symbolize {

class SplitUnits {
 public:
  // `search` outlives this.
  SplitUnits(const elf::DebugSearch& search, Warn warn) : search_(search), warn_(std::move(warn)) {}

  // Null, with a warning, if there is none of the skeleton's build.
  std::unique_ptr<DwarfUnit> find(const DwarfUnit& skeleton);

 private:
  std::unique_ptr<DwarfUnit> find_in_packages(const DwarfUnit& skeleton);
  std::unique_ptr<DwarfUnit> find_in_file(const std::string& path, const DwarfUnit& skeleton);

  const elf::DebugSearch& search_;
  Warn warn_;
  bool looked_for_packages_ = false;
  bool warned_ = false;
  std::vector<std::unique_ptr<DwarfFile>> packages_;
  std::vector<std::unique_ptr<DwarfFile>> files_;  // names point into them
};

}  // namespace locus::symbolize
