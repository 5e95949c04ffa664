// The last stack of a thread in generated code, whose frames are slow to leave and to name.
//
// The next sample mostly has the same outer frames. From a frame with the same PC, SP and FP, above which no
// byte has changed, a walk would only find them again.
#pragma once

#include <vector>

#include "events/events.h"
#include "profile/model.h"
#include "unwind/walker.h"

namespace locus::record {

class LastStack {
 public:
  // `owner` stands for the process and the part of the recording.
  void compare_with(const events::Sample& sample, uint64_t owner);
  // Ask for the frames in turn, with their indexes from the leaf. If it is true, the walk may end at this
  // one.
  bool is_shared(const unwind::Frame& frame, size_t index);
  bool has_shared_frame() const { return shared_count_ != 0; }
  void start_over();

  // Adds the locations of the shared frames, if there are any.
  void append_shared(std::vector<profile::LocationId>& locations) const;
  // For a whole stack. `starts` has the index of the first location of each frame that was not shared.
  void keep(const events::Sample& sample, std::span<const unwind::Frame> frames,
            std::span<const uint32_t> starts, std::span<const profile::LocationId> locations);
  void forget() { frames_.clear(); }

 private:
  struct KnownFrame {
    RuntimeAddress address;
    uint64_t sp = 0;
    uint64_t fp = 0;
    size_t location_count = 0;  // with those of its callers
  };

  uint64_t owner_ = 0;
  int32_t tid_ = 0;
  uint64_t walked_at_ = 0;  // all the way
  uint64_t sampled_at_ = 0;
  // All from the outermost frame on.
  std::vector<KnownFrame> frames_;
  std::vector<profile::LocationId> locations_;
  std::vector<uint8_t> bytes_;  // up to the SP of the outermost frame

  // Of the sample in hand.
  uint64_t unchanged_from_ = UINT64_MAX;
  size_t candidates_ = 0;
  size_t shared_count_ = 0;
};

}  // namespace locus::record
