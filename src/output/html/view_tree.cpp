#include "output/html/view_tree.h"

#include <absl/container/flat_hash_map.h>

#include "output/exported_code.h"

namespace locus::output {
namespace {

// Indexed as FlameTree::leaves.
std::vector<uint8_t> stacks_in_use(const profile::Profile& profile) {
  std::vector<uint8_t> used(profile.stacks.size() + 1);
  for (const profile::Sample& sample : profile.samples)
    used[static_cast<profile::StackId>(sample.stack + 1)] = 1;
  for (size_t stack = profile.stacks.size(); stack-- > 0;) {
    if (used[stack + 1] != 0 && profile.stacks[stack].caller != profile::kNone)
      used[profile.stacks[stack].caller + 1] = 1;
  }
  return used;
}

// Needs only that a parent comes before its children.
void sort_in_preorder(FlameTree& tree) {
  const size_t count = tree.nodes.size();
  std::vector<uint32_t> size(count, 1);
  for (size_t node = count; node-- > 1;) size[tree.nodes[node].parent] += size[node];
  std::vector<uint32_t> place(count);
  std::vector<uint32_t> next_place(count, 1);
  std::vector<FlameTree::Node> sorted(count);
  for (size_t node = 1; node < count; ++node) {
    const uint32_t parent = tree.nodes[node].parent;
    place[node] = next_place[parent];
    next_place[parent] += size[node];
    next_place[node] = place[node] + 1;
    sorted[place[node]] = tree.nodes[node];
    sorted[place[node]].parent = place[parent];
  }
  tree.nodes = std::move(sorted);
  for (uint32_t& leaf : tree.leaves) leaf = place[leaf];
}

}  // namespace

FlameTree build_flame_tree(const profile::Profile& profile, const query::Symbols& symbols,
                           std::span<const uint32_t> function_of_symbol, bool by_call_line) {
  FlameTree tree = {{{}}, std::vector<uint32_t>(profile.stacks.size() + 1)};
  absl::flat_hash_map<std::array<uint32_t, 4>, uint32_t> children;
  const auto child = [&](uint32_t parent, query::SymbolId symbol, bool inlined, profile::SourceFrame call) {
    if (!by_call_line) call = {};
    const uint32_t function = function_of_symbol.empty() ? symbol : function_of_symbol[symbol];
    const auto [entry, is_new] = children.try_emplace(
        {parent, function * 2 + (inlined ? 1 : 0), call.file, call.line}, tree.nodes.size());
    if (is_new)
      tree.nodes.push_back({parent, tree.nodes[parent].depth + 1, function, inlined, call.file, call.line});
    return entry->second;
  };

  const std::vector<uint8_t> used = stacks_in_use(profile);
  if (used[0] != 0) tree.leaves[0] = child(0, query::Symbols::kNowhere, false, {});
  for (size_t stack = 0; stack < profile.stacks.size(); ++stack) {
    if (used[stack + 1] == 0) continue;
    const auto [caller, location] = profile.stacks[stack];
    uint32_t node = caller == profile::kNone ? 0 : tree.leaves[caller + 1];
    const std::span<const query::SymbolId> frames = symbols.at(location);
    profile::SourceFrame call = caller == profile::kNone
                                    ? profile::SourceFrame{}
                                    : source_of(profile, profile.stacks[caller].location, 0);
    for (size_t i = frames.size(); i-- > 0;)
      node =
          child(node, frames[i], i + 1 < frames.size(), std::exchange(call, source_of(profile, location, i)));
    tree.leaves[stack + 1] = node;
  }
  sort_in_preorder(tree);
  return tree;
}

}  // namespace locus::output
