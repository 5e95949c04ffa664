// Makes new stacks of some of the frames of old ones. An inlined call is a frame like any other, so a
// location may get a copy with fewer frames.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "query/symbols.h"

namespace locus::query {

// Holds references to the profile, whose tables it appends to, and to its symbols as they were before.
class StackRewriter {
 public:
  struct Rules {
    std::vector<bool> is_root;  // by symbol; empty if stacks start where they did
    std::vector<bool> is_hidden;
    bool drops_inlined_frames = false;
    // A call of a function that is already in the stack takes the place of that one, and of all between.
    bool folds_recursion = false;
    uint32_t depth = UINT32_MAX;  // the outermost frames that stay
  };

  StackRewriter(profile::Profile& profile, const Symbols& symbols, Rules rules);

  // None if the stack has no root. One that loses all its frames becomes "[hidden]".
  profile::StackId rewrite(profile::StackId stack);

 private:
  using FrameId = uint32_t;
  struct Frame {
    FrameId caller = profile::kNone;
    profile::LocationId location = 0;
    uint32_t index = 0;  // among the location's frames
    uint32_t depth = 1;
    FrameId last_shown = 0;                   // itself, or its caller at the greatest depth
    profile::StackId stack = profile::kNone;  // once it is needed
  };
  // What has become of an old stack.
  struct Rewritten {
    FrameId frame = profile::kNone;
    bool is_rooted = false;
    bool is_known = false;
  };

  Rewritten call(Rewritten caller, profile::LocationId location);
  FrameId push(FrameId caller, profile::LocationId location, uint32_t index);
  profile::StackId stack_of(FrameId leaf);
  profile::LocationId location_with(profile::LocationId id, const std::vector<uint32_t>& indexes);
  profile::StackId hidden_stack();

  profile::Profile& profile_;
  const Symbols& symbols_;
  Rules rules_;
  std::vector<Rewritten> rewritten_;
  std::vector<Frame> frames_;
  absl::flat_hash_map<std::tuple<FrameId, profile::LocationId, uint32_t>, FrameId> frame_ids_;
  absl::flat_hash_map<std::pair<profile::LocationId, std::vector<uint32_t>>, profile::LocationId> copies_;
  profile::StackId hidden_stack_ = profile::kNone;
};

}  // namespace locus::query
