// The images of user-space code. Each file is read once, however many processes map it.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "process/image_source.h"
#include "process/mapped_file.h"
#include "record/tracking/code_image.h"
#include "unwind/unwind_table.h"

namespace locus::record {

// A file, a vDSO, or one process's region of generated code.
struct UserImage : CodeImage {
  struct AwaitedFile {
    std::string path;
    events::FileId id;
  };

  // Null for generated code, and for a file that could not be read.
  std::shared_ptr<const elf::ElfFile> elf;
  std::unique_ptr<unwind::UnwindTable> table;
  // It lies in a container, which must not be kept mounted for long.
  bool is_foreign = false;
  // Its process was gone, so its debug files are looked for with a stranger's rights.
  bool lacks_credentials = false;
  // Set if it stands in for a file on FUSE that may yet come.
  std::optional<AwaitedFile> awaited;
  std::optional<bool> has_allocator;  // once it has been searched for one
  uint64_t last_used = 0;
  // When it was last found not to be overwritten.
  uint64_t intact_at = 0;

  // For a sample of `time`. The rules of a file that has been overwritten would be another program's.
  bool has_rules_at(uint64_t time, bool is_live);
  bool is_generated() const { return description.kind == profile::ImageKind::anon; }
  // Of generated code: the address of offset 0.
  RuntimeAddress region_start() const { return RuntimeAddress(description.segments[0].vma.value); }
};

std::shared_ptr<UserImage> make_generated_image(int32_t pid, RuntimeAddress start, const arch::Arch* arch);

class ImageCache {
 public:
  // `recorded` supplies the files of an import; with null they come from live processes.
  ImageCache(process::ImageSource* recorded, process::Roots& roots, std::vector<std::string> debug_dirs,
             bool is_always_on, Warn warn);

  // The image of a mapping that is not anonymous; null if it turns out to hold generated code.
  // `root` and `arch` are the process's, or null.
  std::shared_ptr<UserImage> get(const events::Map& map, const process::Sighted& mapper,
                                 const std::shared_ptr<const RootDir>& root, const arch::Arch* arch);

  // Lets go of the files that nothing has mapped for a while. `part` is the one being written.
  void release_idle(uint64_t time, uint32_t part);

 private:
  using PathAndId = std::pair<std::string, std::string>;
  using MappedId = std::tuple<std::string, uint32_t, uint32_t, uint64_t, uint64_t, std::string>;

  std::shared_ptr<UserImage> get_recorded(const events::Map& map);
  std::shared_ptr<UserImage> get_live_file(const events::Map& map, const process::Sighted& mapper,
                                           const std::shared_ptr<const RootDir>& root);
  std::shared_ptr<UserImage> get_live_vdso(const events::Map& map, const arch::Arch* arch);
  std::shared_ptr<UserImage> adopt(const events::Map& map, elf::LocatedImage located);
  std::shared_ptr<UserImage> unreadable(const events::Map& map, const std::string& problem,
                                        bool is_awaited = false);
  static MappedId mapped_id(const events::Map& map);

  process::ImageSource* recorded_;
  process::Roots& roots_;
  process::MappedFiles files_{roots_};
  std::vector<std::string> debug_dirs_;
  bool is_always_on_;
  Warn warn_;
  // The owner. An image that is in the profile stays, without its file, so that it gets there only once.
  std::map<PathAndId, std::shared_ptr<UserImage>> by_identity_;
  // Shortcuts to images that have their files.
  std::map<std::pair<std::string, process::FileVersion>, std::weak_ptr<UserImage>> by_version_;
  std::map<MappedId, std::weak_ptr<UserImage>> by_mapped_id_;
  // By architecture, and whether it lies below 4 GiB, which tells x32 from x86-64.
  std::map<std::pair<const arch::Arch*, bool>, std::shared_ptr<UserImage>> vdsos_;
};

}  // namespace locus::record
