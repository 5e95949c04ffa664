#include "query/stack_rewriter.h"

#include <absl/hash/hash.h>

namespace locus::query {

StackRewriter::StackRewriter(profile::Profile& profile, const Symbols& symbols, Rules rules)
    : profile_(profile), symbols_(symbols), rules_(std::move(rules)), rewritten_(profile.stacks.size()) {}

profile::StackId StackRewriter::rewrite(profile::StackId stack) {
  if (stack == profile::kNone) return stack;
  std::vector<profile::StackId> chain;
  profile::StackId at = stack;
  for (; at != profile::kNone && !rewritten_[at].is_known; at = profile_.stacks[at].caller)
    chain.push_back(at);
  Rewritten result =
      at == profile::kNone ? Rewritten{profile::kNone, rules_.is_root.empty(), true} : rewritten_[at];
  for (; !chain.empty(); chain.pop_back())
    result = rewritten_[chain.back()] = call(result, profile_.stacks[chain.back()].location);
  if (!result.is_rooted) return profile::kNone;
  return result.frame == profile::kNone ? hidden_stack() : stack_of(frames_[result.frame].last_shown);
}

StackRewriter::Rewritten StackRewriter::call(Rewritten caller, profile::LocationId location) {
  const std::span<const SymbolId> here = symbols_.at(location);
  for (auto index = static_cast<uint32_t>(here.size()); index-- > 0;) {
    caller.is_rooted = caller.is_rooted || rules_.is_root[here[index]];
    if (!caller.is_rooted) continue;
    if (!rules_.is_hidden[here[index]]) caller.frame = push(caller.frame, location, index);
    if (rules_.drops_inlined_frames) break;
  }
  return caller;
}

StackRewriter::FrameId StackRewriter::push(FrameId caller, profile::LocationId location, uint32_t index) {
  const SymbolId symbol = symbols_.at(location)[index];
  // Two frames without a name need not be one function.
  if (rules_.folds_recursion && !symbols_[symbol].name.empty()) {
    FrameId earlier = caller;
    while (earlier != profile::kNone &&
           symbols_.at(frames_[earlier].location)[frames_[earlier].index] != symbol)
      earlier = frames_[earlier].caller;
    if (earlier != profile::kNone) caller = frames_[earlier].caller;
  }
  const auto [entry, is_new] = frame_ids_.try_emplace({caller, location, index}, frames_.size());
  if (!is_new) return entry->second;
  const uint32_t depth = caller == profile::kNone ? 1 : frames_[caller].depth + 1;
  frames_.push_back(
      {caller, location, index, depth, depth > rules_.depth ? frames_[caller].last_shown : entry->second});
  return entry->second;
}

profile::StackId StackRewriter::stack_of(FrameId leaf) {
  // The innermost frame of each new node, and its location.
  std::vector<std::pair<FrameId, profile::LocationId>> chain;
  FrameId at = leaf;
  for (std::vector<uint32_t> indexes; at != profile::kNone && frames_[at].stack == profile::kNone;
       indexes.clear()) {
    const FrameId innermost = at;
    const profile::LocationId location = frames_[at].location;
    for (; at != profile::kNone && frames_[at].location == location &&
           (indexes.empty() || frames_[at].index > indexes.back());
         at = frames_[at].caller)
      indexes.push_back(frames_[at].index);
    chain.emplace_back(innermost, location_with(location, indexes));
  }
  profile::StackId stack = at == profile::kNone ? profile::kNone : frames_[at].stack;
  for (; !chain.empty(); chain.pop_back()) {
    profile_.stacks.push_back({stack, chain.back().second});
    stack = frames_[chain.back().first].stack = static_cast<profile::StackId>(profile_.stacks.size() - 1);
  }
  return stack;
}

profile::LocationId StackRewriter::location_with(profile::LocationId id,
                                                 const std::vector<uint32_t>& indexes) {
  if (indexes.size() == symbols_.at(id).size()) return id;
  const auto [entry, is_new] = copies_.try_emplace({id, indexes}, profile_.locations.size());
  if (!is_new) return entry->second;
  profile::Location copy = profile_.locations[id];
  const auto first = static_cast<uint32_t>(profile_.source_frames.size());
  for (const uint32_t index : indexes)
    profile_.source_frames.push_back(profile_.source_frames[copy.first_frame + index]);
  copy.first_frame = first;
  copy.frame_count = static_cast<uint32_t>(indexes.size());
  copy.variant = static_cast<uint32_t>(absl::HashOf(copy.variant, indexes)) | 1U << 31U;
  profile_.locations.push_back(copy);
  return entry->second;
}

profile::StackId StackRewriter::hidden_stack() {
  if (hidden_stack_ != profile::kNone) return hidden_stack_;
  const auto next_of = [](const auto& table) { return static_cast<uint32_t>(table.size()); };
  hidden_stack_ = next_of(profile_.stacks);
  profile_.stacks.push_back({profile::kNone, next_of(profile_.locations)});
  profile_.locations.push_back({.kind = profile::FrameKind::unknown,
                                .first_frame = next_of(profile_.source_frames),
                                .frame_count = 1});
  profile_.source_frames.push_back({next_of(profile_.functions)});
  profile_.functions.push_back({next_of(profile_.strings)});
  // The symbols' names may now have moved, so only their lengths are used here.
  profile_.strings.emplace_back("[hidden]");
  return hidden_stack_;
}

}  // namespace locus::query
