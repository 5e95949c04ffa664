// Copies of the mapped files that lie on FUSE; see base/fuse_file.h. The thread that drains the rings
// asks for them, so it waits only for a moment, and asks again later.
#pragma once

#include <map>
#include <tuple>

#include "base/fuse_file.h"
#include "events/events.h"

namespace locus::process {

class FuseMappings {
 public:
  // A copy that was begun after the mapping was made. The error's code is EINPROGRESS if it may yet come.
  Result<FileCopy::Copied> get(const events::Map& map, const FileCopy::Opener& open);
  void release_idle();

 private:
  struct Entry {
    FileCopy copy;
    uint64_t begun = 0;
    uint64_t last_asked = 0;
  };

  std::map<std::tuple<uint32_t, uint64_t, std::string>, Entry> entries_;  // by device, inode and path
  // Starting helpers and waiting for them is paid for out of a budget, which is back at zero by this time.
  uint64_t in_debt_until_ = 0;
};

}  // namespace locus::process
