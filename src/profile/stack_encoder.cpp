#include "profile/stack_encoder.h"

namespace locus::profile {

StackId StackEncoder::intern(std::span<const LocationId> leaf_first) {
  if (next_in_branch_.size() >= kMaxNodes) forget();
  size_t left = leaf_first.size();
  size_t shared = 0;
  for (; left > 0 && shared < path_.size() && path_[shared].location == leaf_first[left - 1]; --left)
    ++shared;
  path_.resize(shared);
  for (; left > 0; --left) {
    const StackId child = child_of(tip().node, leaf_first[left - 1]);
    if (child == kNone) break;
    path_.push_back({leaf_first[left - 1], child});
  }
  if (left > 0) add_branch(leaf_first.first(left));
  return tip().node;
}

StackId StackEncoder::child_of(StackId node, LocationId location) const {
  if (node != kNone && next_in_branch_[next_in_branch_.size() - (node_count_ - node)] == location)
    return node + 1;
  const auto branch = branches_.find(Edge(node, location));
  return branch == branches_.end() ? kNone : branch->second;
}

std::optional<uint32_t> StackEncoder::successor_index(LocationId caller, LocationId location) {
  const size_t slot = plus_one(caller);
  if (slot >= successors_.size()) successors_.resize(slot + 1);
  Successors& known = successors_[slot];
  if (known.first == location) return 0;
  if (known.count == 0) {
    known.first = location;
  } else if (const auto [later, is_new] = later_successors_.try_emplace(Edge(caller, location), known.count);
             !is_new) {
    return later->second;
  }
  ++known.count;
  return std::nullopt;
}

void StackEncoder::add_branch(std::span<const LocationId> leaf_first) {
  auto& [caller, length, choice, step, id, restart] = table_.add_row();
  caller.number(path_.empty() ? 0 : node_count_ - tip().node);
  length.number(leaf_first.size());
  restart.number(forgot_ ? 1 : 0);
  forgot_ = false;
  // These lookups mostly miss the CPU's caches, and need not wait for each other.
  for (size_t i = 0; i + 1 < leaf_first.size(); ++i)
    later_successors_.prefetch(Edge(leaf_first[i + 1], leaf_first[i]));
  branches_.emplace(Edge(tip().node, leaf_first.back()), node_count_);
  for (size_t i = leaf_first.size(); i-- > 0;) {
    const LocationId location = leaf_first[i];
    if (location >= location_used_.size()) location_used_.resize(size_t{location} * 2 + 1);
    if (const auto successor = successor_index(tip().location, location)) {
      choice.number(kFirstSuccessor + *successor);
    } else if (location_used_[location]) {
      choice.number(kLocationById);
      id.number(location);
    } else {
      choice.number(kLocationByStep);
      step.delta(location);
      location_used_[location] = true;
    }
    next_in_branch_.push_back(i > 0 ? leaf_first[i - 1] : kNone);
    path_.push_back({location, node_count_++});
  }
}

void StackEncoder::forget() {
  path_.clear();
  branches_.clear();
  next_in_branch_.clear();
  successors_.clear();
  later_successors_.clear();
  forgot_ = true;
}

void StackEncoder::move_to(ChunkWriter& out) { table_.move_to(out); }

}  // namespace locus::profile
