// Finds the file of a profile's image again, later or on another machine, by its identity.
#pragma once

#include <memory>
#include <optional>

#include "symbolize/kernel_files.h"
#include "symbolize/late_names.h"

namespace locus::symbolize {

struct ImageFile {
  // The image's own file or, failing that, its debug file.
  std::shared_ptr<const elf::ElfFile> file;
  std::vector<Segment> segments;  // as a profile has them
  elf::Placement placement;       // of a module
  std::shared_ptr<Namer> namer;

  static ImageFile of(const elf::LocatedImage& image, std::vector<Segment> segments);
  static ImageFile of(const KernelFile& file);
};

// The vDSO that this process has.
Result<std::shared_ptr<const elf::ElfFile>> own_vdso();

// By build ID, or else by content.
bool is_file_of(const elf::ElfFile& file, const profile::Image& image);

// Whether a file holds its image's code. A debug file keeps the addresses of segments, but not their offsets.
bool has_code(const elf::ElfFile& file);

// How much is known of a location, for choosing between recorded names and new ones.
enum class Knowledge : uint8_t { nothing, range, function, line };

inline Knowledge knowledge_of(bool is_synthetic, uint32_t line) {
  return is_synthetic ? Knowledge::range : line == 0 ? Knowledge::function : Knowledge::line;
}

inline Knowledge knowledge_of(const profile::Names& names) {
  return names.frames.empty() ? Knowledge::nothing : knowledge_of(names.synthetic, names.frames.back().line);
}

class ImageFinder {
 public:
  // Fails if a folder of `search` does not exist.
  static Result<ImageFinder> create(const LateSearch& search, const profile::Profile& profile);

  // Valid for as long as this finder.
  std::optional<ImageFile> find(const profile::Image& image, const Warn& warn) const;

 private:
  std::optional<ImageFile> find_user_file(const profile::Image& image, const Warn& warn) const;
  std::optional<ImageFile> find_kernel_file(const profile::Image& image) const;

  LateSearch search_;
  std::shared_ptr<const RootDir> root_;
  std::vector<std::string> releases_;
};

}  // namespace locus::symbolize
