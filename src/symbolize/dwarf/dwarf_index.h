// Lines and inlined calls from an image's DWARF. Only the units that are asked about are read, and
// what is kept of each is a compact index, so cost follows the profile and not the size of the program.
#pragma once

#include <memory>
#include <vector>

#include "elf/debug_files.h"
#include "elf/placement.h"
#include "profile/model.h"

namespace locus::symbolize {

struct SourceAnswer {
  // Innermost first, with names still mangled. Code in no known function has one frame with no name.
  std::vector<profile::NamedFrame> frames;
  std::optional<Vma> entry;              // of the outermost function
  std::vector<uint32_t> discriminators;  // for each frame, if they were asked for
};

class DwarfIndex {
 public:
  DwarfIndex(std::shared_ptr<const elf::ElfFile> file, elf::DebugSearch search, elf::Placement placement,
             const Warn& warn, bool with_discriminators = false);
  ~DwarfIndex();

  SourceAnswer at(Vma vma);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace locus::symbolize
