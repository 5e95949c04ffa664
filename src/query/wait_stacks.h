// Judges the stacks of waits and of their wakers, and finds the program's own call in any stack; each once.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "query/wait_rules.h"

namespace locus::query {

// True for the code of a system or language library.
bool is_library_frame(const profile::Profile& profile, const profile::Location& location,
                      const profile::SourceFrame* source);

// It adds the stacks, locations and strings that its answers need to the profile.
class WaitStacks {
 public:
  explicit WaitStacks(profile::Profile& profile) : profile_(profile) {}

  // In both, `stack` lacks the frames of the recorder's own probes, and `call` starts at the program's call.
  struct Waiter {
    profile::StackId stack = profile::kNone;
    profile::StackId call = profile::kNone;
    profile::WaitReason reason = profile::WaitReason::other;
    bool owns_futex = false;
    profile::StringId lock_name = 0;
  };
  struct Waker {
    profile::StackId stack = profile::kNone;
    profile::StackId call = profile::kNone;
    profile::WakerKind kind = profile::WakerKind::unknown;
  };

  Waiter judge_waiter(profile::StackId stack);
  Waker judge_waker(profile::StackId stack, bool has_thread);
  // For a stack that is no wait's.
  profile::StackId find_call(profile::StackId stack);

 private:
  struct Facts {
    KernelRole role = KernelRole::none;
    std::optional<profile::WaitReason> kernel_reason;
    std::optional<WaitRule> rule;
    bool is_library = false;
    bool is_in_python = false;
  };
  struct Frame : Facts {
    profile::StackId node = profile::kNone;
    uint32_t inlined = 0;  // how many of its location's frames lie within it
    profile::FrameKind kind = profile::FrameKind::unknown;
    bool is_script = false;
    profile::StringId name = 0;
    profile::StringId file = 0;
  };
  using Frames = std::span<const Frame>;
  struct KernelVerdict {
    std::optional<profile::WaitReason> reason;
    bool is_futex = false;
  };

  // The innermost ones, leaf first.
  std::vector<Frame> frames_of(profile::StackId stack);
  Facts facts_of(const profile::Location& location, const profile::SourceFrame* source) const;
  static KernelVerdict judge_kernel(Frames frames);
  // `primitives` becomes the number of frames up to the outermost that has a rule.
  std::optional<WaitRule> judge_user(Frames frames, bool has_kernel_stack, size_t& primitives) const;
  static profile::WakerKind judge_context(Frames kernel_frames, size_t& own_frames);
  profile::StackId find_call(Frames frames, size_t primitives);
  profile::StackId stack_from(const Frame& frame);
  profile::StackId intern(profile::StackId caller, profile::LocationId location);

  profile::Profile& profile_;
  absl::flat_hash_map<profile::StackId, Waiter> waiters_;
  absl::flat_hash_map<std::pair<profile::StackId, bool>, Waker> wakers_;
  absl::flat_hash_map<profile::StackId, profile::StackId> calls_;
  // By location and inlined frame.
  absl::flat_hash_map<std::pair<profile::LocationId, uint32_t>, Facts> facts_;
  absl::flat_hash_map<std::pair<profile::LocationId, uint32_t>, profile::LocationId> outer_parts_;
  absl::flat_hash_map<std::pair<profile::StackId, profile::LocationId>, profile::StackId> nodes_;
  profile::StringId gil_name_ = 0;
};

}  // namespace locus::query
