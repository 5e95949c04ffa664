#include "query/wait_labels.h"

#include <array>

#include "query/wait_stacks.h"
#include "query/waits.h"

namespace locus::query {

std::string_view WaitLabels::reason(const profile::Sample& sample) const {
  const profile::Wait* wait = wait_of(profile_, sample);
  return wait != nullptr ? name_of(wait->reason) : "running";
}

std::string_view WaitLabels::lock(const profile::Sample& sample) const {
  const profile::Wait* wait = wait_of(profile_, sample);
  if (wait == nullptr || wait->reason != profile::WaitReason::lock) return "";
  if (wait->object_name != 0) return profile_.strings[wait->object_name];
  if (wait->object != 0) {
    const int32_t pid = profile_.processes[profile_.threads[sample.thread].process].pid;
    std::string& label = locks_[{pid, wait->object}];
    if (label.empty()) label = fmt::format("{:#x} in PID {}", wait->object, pid);
    return label;
  }
  const SymbolId caller =
      wait->call == profile::kNone ? Symbols::kNowhere : symbols_.at(profile_.stacks[wait->call].location)[0];
  std::string& label = locks_[{0, caller}];
  if (label.empty()) label = "at " + symbols_.standalone_label(caller);
  return label;
}

std::string_view WaitLabels::waker(const profile::Sample& sample) const {
  const profile::Wait* wait = wait_of(profile_, sample);
  if (wait == nullptr) return "[running]";
  if (wait->waker == profile::WakerKind::unknown && wait->reason == profile::WaitReason::cpu)
    return "[preempted]";
  constexpr std::array<std::string_view, 6> kLabels = {
      "[unknown]", "", "[timer]", "[interrupt]", "[kernel thread]", "[another program]"};
  if (wait->waker != profile::WakerKind::thread) return kLabels[static_cast<size_t>(wait->waker)];
  if (!chain(wait->waker_call).empty()) return chain(wait->waker_call);
  // It has no code of its own left, as when it exits.
  const std::string& name = profile_.threads[profile_.details[sample.details].second_thread].comm;
  return exits_.try_emplace(name, fmt::format("[thread {}]", name)).first->second;
}

std::string_view WaitLabels::chain(profile::StackId call) const {
  constexpr size_t kMostNames = 12;
  constexpr size_t kMostNodes = 128;
  const auto [entry, is_new] = chains_.try_emplace(call);
  std::string& text = entry->second;
  if (!is_new || call == profile::kNone) return text;
  const profile::Location& leaf = profile_.locations[profile_.stacks[call].location];
  size_t names = 0;
  size_t nodes = 0;
  for (profile::StackId at = call; at != profile::kNone && ++nodes < kMostNodes;
       at = profile_.stacks[at].caller) {
    const profile::LocationId id = profile_.stacks[at].location;
    const profile::Location& location = profile_.locations[id];
    if (location.kind != leaf.kind) continue;
    for (size_t index = 0; index < location.frame_count && names < kMostNames; ++index) {
      const SymbolId symbol = symbols_.at(id)[index];
      if (symbols_[symbol].synthetic || symbols_[symbol].name == "_start" ||
          is_library_frame(profile_, location, &profile_.frames_of(location)[index]))
        continue;
      text += (names++ == 0 ? "" : " < ") + symbols_.label(symbol);
    }
  }
  if (text.empty() && leaf.kind != profile::FrameKind::kernel &&
      (leaf.kind == profile::FrameKind::managed || !is_library_frame(profile_, leaf, nullptr)))
    text = symbols_.standalone_label(symbols_.at(profile_.stacks[call].location)[0]);
  return text;
}

}  // namespace locus::query
