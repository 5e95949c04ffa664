// Finds the mapping that held a run-time address, or an image's offset, in a process at some time.
#pragma once

#include "profile/model.h"

namespace locus::capi {

class MappingIndex {
 public:
  // Keeps pointers into `profile`.
  explicit MappingIndex(const profile::Profile& profile);

  // A shared mapping counts once for each process that has it.
  uint32_t count() const { return count_; }
  profile::Mapping at(uint32_t index) const;

  // The newest mapping that fits, or null.
  const profile::Mapping* find(profile::ProcessId process, uint64_t time_ns, RuntimeAddress address) const;
  const profile::Mapping* find(profile::ProcessId process, uint64_t time_ns, profile::ImageId image,
                               FileOffset offset) const;

 private:
  // The offsets of an image in a process or, with no image, the addresses of the process.
  // A set of shared mappings goes by an ID after those of the processes.
  using Space = std::pair<uint64_t, profile::ImageId>;
  struct Range {
    Space space;
    uint64_t start = 0;
    // The highest last byte of the space's ranges up to this one, which tells a search when to stop.
    uint64_t reach = 0;
    const profile::Mapping* mapping = nullptr;
  };

  void add(uint64_t owner, const profile::Mapping& mapping);
  const profile::Mapping* find_in(profile::ProcessId process, profile::ImageId image, uint64_t time_ns,
                                  uint64_t point) const;

  const profile::Profile& profile_;
  uint32_t count_ = 0;
  std::vector<std::pair<uint32_t, profile::ProcessId>>
      sharers_;                // after the index of each one's first mapping
  std::vector<Range> ranges_;  // by space, then start
};

}  // namespace locus::capi
