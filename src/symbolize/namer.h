// From a place in one image to its function, line and inlined calls.
#pragma once

#include <memory>

#include "elf/debug_files.h"
#include "elf/placement.h"
#include "symbolize/dwarf/dwarf_index.h"

namespace locus::symbolize {

// Cheap to make: the work starts with the first name(). From then on, one thread uses it.
class Namer {
 public:
  virtual ~Namer() = default;
  // For a return address, the names are those of the call. Trouble is passed to `warn` once.
  virtual profile::Names name(FileOffset offset, bool is_return_address, const Warn& warn) = 0;
  // What DWARF alone says, with discriminators and mangled names: for a compiler to read.
  virtual SourceAnswer as_compiled(FileOffset /*offset*/, const Warn& /*warn*/) { return {}; }
};

// A frugal one leaves large debug data alone, which would take seconds and a hundred megabytes.
std::unique_ptr<Namer> make_elf_namer(elf::LocatedImage image, bool is_frugal = false);
// With the segments that a profile recorded, the image's debug file can stand in for it.
std::unique_ptr<Namer> make_elf_namer(elf::LocatedImage image, std::vector<Segment> segments);

// A file of the kernel, whose offsets count from its text and not from the start of the file.
struct KernelFile {
  elf::LocatedImage image;
  std::vector<Segment> segments;  // as a profile has them
  elf::Placement placement;       // of a module
};

std::unique_ptr<Namer> make_kernel_file_namer(KernelFile file);

}  // namespace locus::symbolize
