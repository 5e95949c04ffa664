#include "query/wait_stacks.h"

#include <algorithm>

#include "query/dispatch.h"

namespace locus::query {
namespace {

using profile::FrameKind;
using profile::WaitReason;
using profile::WakerKind;

// What waits lies near the leaf, and the bound keeps the work in proportion to the number of stacks.
constexpr size_t kMostJudgedFrames = 128;

template <typename Frame>
size_t count_kernel_frames(std::span<const Frame> frames) {
  return static_cast<size_t>(
      std::ranges::find_if(frames, [](const Frame& frame) { return frame.kind != FrameKind::kernel; }) -
      frames.begin());
}

// A BPF program's own frames lie within the function that it is attached to.
template <typename Frame>
std::span<const Frame> from_role(std::span<const Frame> frames, KernelRole role) {
  constexpr size_t kMostProbeFrames = 12;
  const auto near = frames.first(std::min(count_kernel_frames(frames), kMostProbeFrames));
  const auto found = std::ranges::find(near, role, &Frame::role);
  return found == near.end() ? frames
                             : frames.subspan(static_cast<size_t>(found - near.begin() - found->inlined));
}

}  // namespace

bool is_library_frame(const profile::Profile& profile, const profile::Location& location,
                      const profile::SourceFrame* source) {
  if (location.kind != FrameKind::native && location.kind != FrameKind::managed &&
      location.kind != FrameKind::jit)
    return true;
  if (location.is_dispatch ||
      (location.image != profile::kNone && is_library_image(profile.images[location.image].path)))
    return true;
  if (source == nullptr) return false;
  if (is_script_frame(profile, location)) return is_library_script(profile.strings[source->file]);
  return is_library_function(profile.strings[profile.functions[source->function].name],
                             location.kind == FrameKind::managed);
}

WaitStacks::Facts WaitStacks::facts_of(const profile::Location& location,
                                       const profile::SourceFrame* source) const {
  const std::string& name =
      profile_.strings[source != nullptr ? profile_.functions[source->function].name : 0];
  if (location.kind == FrameKind::kernel)
    return {kernel_role_of(name), kernel_reason_of(name), std::nullopt, true};
  Facts facts{.rule = user_rule_of(name), .is_library = is_library_frame(profile_, location, source)};
  const bool is_script = is_script_frame(profile_, location);
  if (facts.rule && (facts.rule->has(WaitRule::kInnermost) != is_script ||
                     (facts.rule->has(WaitRule::kSystemCall) && location.kind != FrameKind::native)))
    facts.rule.reset();
  facts.is_in_python = location.kind == FrameKind::native && location.image != profile::kNone &&
                       is_python_image(profile_.images[location.image].path);
  return facts;
}

std::vector<WaitStacks::Frame> WaitStacks::frames_of(profile::StackId stack) {
  std::vector<Frame> frames;
  for (; stack != profile::kNone && frames.size() < kMostJudgedFrames;
       stack = profile_.stacks[stack].caller) {
    const profile::LocationId id = profile_.stacks[stack].location;
    const profile::Location& location = profile_.locations[id];
    for (uint32_t index = 0; index < std::max(location.frame_count, 1U); ++index) {
      const profile::SourceFrame* source =
          location.frame_count > 0 ? &profile_.frames_of(location)[index] : nullptr;
      const auto [facts, is_new] = facts_.try_emplace({id, index});
      if (is_new) facts->second = facts_of(location, source);
      frames.push_back({facts->second, stack, index, location.kind, is_script_frame(profile_, location),
                        source != nullptr ? profile_.functions[source->function].name : 0,
                        source != nullptr ? source->file : 0});
    }
  }
  return frames;
}

WaitStacks::KernelVerdict WaitStacks::judge_kernel(Frames frames) {
  // The way back to user code calls the scheduler itself only to preempt.
  const auto first =
      std::ranges::find_if(frames, [](const Frame& frame) { return frame.role != KernelRole::scheduler; });
  if (first != frames.end() && (first->role == KernelRole::preemption || first->role == KernelRole::own_work))
    return {WaitReason::cpu};
  KernelVerdict verdict;
  for (const Frame& frame : frames) {
    if (frame.kernel_reason == WaitReason::page_fault) return {WaitReason::page_fault};
    if (!verdict.reason && !verdict.is_futex)
      verdict = {frame.kernel_reason, frame.role == KernelRole::futex};
  }
  return verdict;
}

// Primitives are built of each other, as a ReentrantLock is of a condition variable, so the outermost
// decides.
std::optional<WaitRule> WaitStacks::judge_user(Frames frames, bool has_kernel_stack,
                                               size_t& primitives) const {
  constexpr size_t kNearLeaf = 8;
  std::optional<WaitRule> verdict;
  bool has_met_script = false;
  bool has_left_library = false;
  for (size_t index = 0; index < frames.size(); ++index) {
    const Frame& frame = frames[index];
    std::optional<WaitRule> rule = has_met_script && frame.is_script ? std::nullopt : frame.rule;
    if (rule && rule->has(WaitRule::kSystemCall) && (has_left_library || verdict)) rule.reset();
    // With no kernel frames to confirm it, a `sleep` outside the libraries may be the program's own.
    if (rule && (frame.is_library || has_kernel_stack || !rule->has(WaitRule::kSystemCall)))
      primitives = index + 1;
    if (rule && rule->has(WaitRule::kSystemCall) && has_kernel_stack) rule.reset();
    if (!rule && frame.is_in_python && index > 0 && !has_left_library) {
      const Frame& callee = frames[index - 1];
      // In a stripped libc, the slow path of a semaphore has no name.
      const bool is_unnamed = !callee.rule && !verdict;
      rule =
          is_unnamed ? WaitRule{WaitReason::lock} : rule_of_call_from_python(profile_.strings[callee.name]);
    }
    if (frame.is_script && !has_met_script && verdict && builds_conditions(profile_.strings[frame.file]))
      rule = WaitRule{WaitReason::condition, verdict->flags};
    has_met_script |= frame.is_script;
    has_left_library |= !frame.is_library || frame.is_in_python;
    // The mutex that guards a thread's own parking place is no lock of the program.
    const bool is_guard = rule && rule->has(WaitRule::kParks) && verdict &&
                          verdict->flags == WaitRule::kFinal && !frame.is_script && index < kNearLeaf;
    if (rule && (is_guard || rule->has(WaitRule::kIsGil) || !verdict || !verdict->has(WaitRule::kFinal)))
      verdict = rule;
  }
  return verdict;
}

WaitStacks::Waiter WaitStacks::judge_waiter(profile::StackId stack) {
  if (stack == profile::kNone) return {};
  if (const auto known = waiters_.find(stack); known != waiters_.end()) return known->second;
  const std::vector<Frame> all = frames_of(stack);
  const Frames frames = from_role(Frames(all), KernelRole::scheduler);
  const size_t kernel_count = count_kernel_frames(frames);
  const KernelVerdict kernel = judge_kernel(frames.first(kernel_count));
  const bool has_kernel_stack = kernel_count > 1 && frames[0].name != 0;
  size_t primitives = 0;
  const std::optional<WaitRule> user = judge_user(frames.subspan(kernel_count), has_kernel_stack, primitives);

  Waiter waiter{frames[0].node, find_call(frames, kernel_count + primitives),
                kernel.reason.value_or(WaitReason::other)};
  const bool is_generic = kernel.is_futex || !has_kernel_stack || kernel.reason == WaitReason::poll ||
                          kernel.reason == WaitReason::condition || kernel.reason == WaitReason::sleep;
  if (user && is_generic) {
    waiter.reason = user->reason;
  } else if (kernel.is_futex && kernel_count < frames.size() && frames[kernel_count].is_library &&
             profile_.strings[frames[kernel_count].name] != "syscall") {
    waiter.reason = WaitReason::condition;
  }
  const bool is_on_futex =
      kernel.is_futex || (!has_kernel_stack && user && !user->has(WaitRule::kSystemCall));
  waiter.owns_futex = is_on_futex && !(user && user->has(WaitRule::kParks));
  if (waiter.reason == WaitReason::lock && user && user->has(WaitRule::kIsGil)) {
    if (gil_name_ == 0) {
      gil_name_ = static_cast<profile::StringId>(profile_.strings.size());
      profile_.strings.emplace_back("GIL");
    }
    waiter.lock_name = gil_name_;
    waiter.owns_futex = false;
  }
  return waiters_[stack] = waiter;
}

// An interrupt runs on top of whichever thread it finds. `own_frames` becomes the number of its own.
WakerKind WaitStacks::judge_context(Frames kernel_frames, size_t& own_frames) {
  WakerKind kind = WakerKind::thread;
  for (size_t index = 0; index < kernel_frames.size(); ++index) {
    const KernelRole role = kernel_frames[index].role;
    if (role == KernelRole::own_work) break;
    if (role == KernelRole::timer && kind == WakerKind::thread) kind = WakerKind::timer;
    if (role == KernelRole::kernel_thread && kind == WakerKind::thread) return WakerKind::kernel;
    if (role == KernelRole::sending && kind == WakerKind::interrupt) return WakerKind::thread;
    if (role != KernelRole::interrupt && role != KernelRole::soft_interrupt && role != KernelRole::timer)
      continue;
    if (kind == WakerKind::thread) kind = WakerKind::interrupt;
    own_frames = index + 1;
    if (role == KernelRole::interrupt) break;
  }
  return kind;
}

WaitStacks::Waker WaitStacks::judge_waker(profile::StackId stack, bool has_thread) {
  if (stack == profile::kNone) return {};
  if (const auto known = wakers_.find({stack, has_thread}); known != wakers_.end()) return known->second;
  const std::vector<Frame> all = frames_of(stack);
  const Frames frames = from_role(Frames(all), KernelRole::wake_up);
  const Frames kernel_frames = frames.first(count_kernel_frames(frames));
  size_t own_frames = 0;
  Waker waker{.kind = judge_context(kernel_frames, own_frames)};
  if (!kernel_frames.empty() &&
      std::ranges::all_of(kernel_frames, [](const Frame& frame) { return frame.name == 0; })) {
    // With no names, a thread cannot be told from a bystander.
    waker.kind = WakerKind::unknown;
  } else if (waker.kind == WakerKind::timer || waker.kind == WakerKind::interrupt) {
    for (size_t index = own_frames; index-- > 0;) {
      if (frames[index].inlined == 0)
        waker.stack = intern(waker.stack, profile_.stacks[frames[index].node].location);
    }
  } else if (has_thread) {
    waker = {frames[0].node, find_call(frames, 0), WakerKind::thread};
  } else {
    waker = {frames[0].node, profile::kNone,
             waker.kind == WakerKind::kernel ? WakerKind::kernel : WakerKind::outside};
  }
  return wakers_[{stack, has_thread}] = waker;
}

profile::StackId WaitStacks::find_call(profile::StackId stack) {
  if (stack == profile::kNone) return stack;
  const auto [entry, is_new] = calls_.try_emplace(stack);
  if (is_new) entry->second = find_call(frames_of(stack), 0);
  return entry->second;
}

// The best is a line of the program in its own language, and the last resort a function of the kernel.
profile::StackId WaitStacks::find_call(Frames frames, size_t primitives) {
  const auto rank = [&](const Frame& frame) {
    const bool is_outside_primitives = static_cast<size_t>(&frame - frames.data()) >= primitives;
    if (frame.kind == FrameKind::managed) return is_outside_primitives && !frame.is_library ? 6 : 5;
    if (frame.kind == FrameKind::kernel) return frame.role == KernelRole::scheduler ? 0 : 1;
    return frame.is_library ? 2 : is_outside_primitives ? 4 : 3;
  };
  return stack_from(*std::ranges::max_element(frames, {}, rank));
}

profile::StackId WaitStacks::stack_from(const Frame& frame) {
  if (frame.inlined == 0) return frame.node;
  const profile::StackNode node = profile_.stacks[frame.node];
  const auto [entry, is_new] =
      outer_parts_.try_emplace({node.location, frame.inlined}, profile_.locations.size());
  if (is_new) {
    profile::Location outer = profile_.locations[node.location];
    outer.first_frame += frame.inlined;
    outer.frame_count -= frame.inlined;
    outer.variant = frame.inlined;
    profile_.locations.push_back(outer);
  }
  return intern(node.caller, entry->second);
}

profile::StackId WaitStacks::intern(profile::StackId caller, profile::LocationId location) {
  const auto [entry, is_new] = nodes_.try_emplace({caller, location}, profile_.stacks.size());
  if (is_new) profile_.stacks.push_back({caller, location});
  return entry->second;
}

}  // namespace locus::query
