// Finds the separate debug file of an image, and refuses one of another build.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/reach.h"
#include "elf/elf_file.h"

namespace locus::elf {

struct DebugSearch {
  // The image's path as its process saw it, for .gnu_debuglink.
  std::string image_path;
  // That process's root, or a sysroot; null for ours. Weak, so as not to keep a container's files.
  std::weak_ptr<const RootDir> root;
  // From --debug-dir. Searched before /usr/lib/debug, which is searched in `root` and then in ours.
  std::vector<std::string> debug_dirs;
  // Set for a live process, whose files choose the paths: `root` is then searched with its credentials, and
  // of our own files only the debug directories.
  std::optional<Credentials> user;
  // How long such a search waits for a file on FUSE.
  uint64_t timeout_ns = kFuseTimeout;
};

// An image's file, and where to look for more about it.
struct LocatedImage {
  std::shared_ptr<const ElfFile> file;
  DebugSearch search;
};

// Looks on this machine only, so it is quick. Null if there is none.
std::shared_ptr<const ElfFile> find_debug_file(const LocatedImage& image, const Warn& warn);

// The files that exist at `path` in the image's root and in ours. The caller checks what they are.
std::vector<std::shared_ptr<const ElfFile>> open_candidates(const DebugSearch& search,
                                                            const std::string& path);
// The debug file with this build ID, from the debug directories; null if there is none.
std::shared_ptr<const ElfFile> find_by_build_id(const DebugSearch& search, const std::string& build_id,
                                                const Warn& warn);
// "/a/b" for "/a/b/c", "" for "/c", and "." for "c".
std::string directory_of(std::string_view path);

}  // namespace locus::elf
