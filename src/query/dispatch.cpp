#include "query/dispatch.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "profile/format.h"

namespace locus::query {

bool is_script_frame(const profile::Profile& profile, const profile::Location& location) {
  return location.kind == profile::FrameKind::managed &&
         profile.languages[location.language] != profile::kFirstLanguage;
}

void hide_dispatch_frames(profile::Profile& profile, std::span<profile::Sample> samples) {
  using profile::kNone;
  if (std::ranges::none_of(profile.locations, &profile::Location::is_dispatch)) return;
  struct Shortened {
    profile::StackId stack = kNone;
    bool has_script = false;
  };
  std::vector<Shortened> shortened(profile.stacks.size());
  absl::flat_hash_map<std::pair<profile::StackId, profile::LocationId>, profile::StackId> nodes;
  for (profile::StackId id = 0; id < shortened.size(); ++id) {
    const profile::StackNode node = profile.stacks[id];
    const profile::Location& location = profile.locations[node.location];
    const Shortened caller = node.caller == kNone ? Shortened() : shortened[node.caller];
    shortened[id] = {caller.stack, caller.has_script || is_script_frame(profile, location)};
    if (location.is_dispatch) continue;
    if (caller.stack == node.caller) {
      shortened[id].stack = id;
      continue;
    }
    const auto [entry, is_new] = nodes.try_emplace({caller.stack, node.location}, profile.stacks.size());
    if (is_new) profile.stacks.push_back({caller.stack, node.location});
    shortened[id].stack = entry->second;
  }
  for (profile::Sample& sample : samples) {
    if (sample.stack != kNone && shortened[sample.stack].has_script)
      sample.stack = shortened[sample.stack].stack;
  }
}

}  // namespace locus::query
