// Finds the very file that a live process has mapped. A path proves nothing: the file may have been
// replaced, or lie in a container. So each candidate is checked against the mapping's device and inode.
#pragma once

#include <compare>
#include <string>

#include "events/events.h"
#include "process/fuse_mappings.h"
#include "process/identity.h"
#include "process/roots.h"

namespace locus::process {

// Changes when a file is written to or replaced.
struct FileVersion {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t modified_ns = 0;

  auto operator<=>(const FileVersion&) const = default;
};

struct MappedFile {
  UniqueFd file;
  FileVersion version;
  // Its content is no longer what the process saw.
  bool written_since_mapped = false;
  // Its content, or only its name or mode.
  bool changed_since_mapped = false;
};

class MappedFiles {
 public:
  explicit MappedFiles(Roots& roots) : roots_(roots) {}

  // `held_root` is the last root that the process or its parent was known to have; it may be null. A file on
  // FUSE may not be there yet: the error's code is then EINPROGRESS, and the same mapping is to be asked for
  // again.
  Result<MappedFile> open(const events::Map& map, const Sighted& mapper, const RootDir* held_root);
  void release_idle() { on_fuse_.release_idle(); }

 private:
  Roots& roots_;
  FuseMappings on_fuse_;
};

// The bytes of a process's vDSO.
Result<std::string> read_vdso(const events::Map& map);
// Those of our own, which all processes of our architecture share.
Result<std::string> read_own_vdso();

}  // namespace locus::process
