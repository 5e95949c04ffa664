#include <algorithm>

#include "query/rows.h"
#include "query/tally.h"

namespace locus::query {
namespace {

// A node's parent comes before it. Each task is a root.
class RowTree {
 public:
  struct Node {
    uint32_t parent;
    uint32_t task;
    uint32_t frame;
    Amount self;
    Amount total;
  };

  uint32_t root(uint32_t task) {
    return intern({profile::kNone, task}, {profile::kNone, task, profile::kNone});
  }
  uint32_t child(uint32_t parent, uint32_t frame) {
    return intern({parent, frame}, {parent, nodes[parent].task, frame});
  }

  std::vector<Row> rows(bool with_tasks) const {
    // In this order the children of a node are together, and the roots come last.
    std::vector<uint32_t> order(nodes.size());
    for (uint32_t id = 0; id < order.size(); ++id) order[id] = id;
    const auto rank = [this](uint32_t id) {
      return std::tuple(nodes[id].parent, nodes[id].total.weight, nodes[id].total.samples, ~id);
    };
    std::sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) { return rank(a) < rank(b); });
    std::vector<std::pair<uint32_t, uint32_t>> waiting;  // node and depth
    const auto add_children = [&](uint32_t parent, uint32_t depth) {
      auto at = std::partition_point(order.begin(), order.end(),
                                     [&](uint32_t id) { return nodes[id].parent < parent; });
      for (; at != order.end() && nodes[*at].parent == parent; ++at) waiting.emplace_back(*at, depth);
    };
    std::vector<Row> result;
    for (add_children(profile::kNone, 0); !waiting.empty();) {
      const auto [id, depth] = waiting.back();
      waiting.pop_back();
      const Node& node = nodes[id];
      const bool shown = with_tasks || node.parent != profile::kNone;
      if (shown) result.push_back({node.task, node.frame, depth, node.self, node.total});
      add_children(id, shown ? depth + 1 : depth);
    }
    return result;
  }

  std::vector<Node> nodes;

 private:
  uint32_t intern(std::pair<uint32_t, uint32_t> edge, const Node& node) {
    const auto [entry, is_new] = ids_.try_emplace(edge, nodes.size());
    if (is_new) nodes.push_back(node);
    return entry->second;
  }

  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> ids_;
};

RowTree build_call_tree(Grouping& grouping, const Metric& metric) {
  const profile::Profile& profile = grouping.profile();
  RowTree tree;
  TrieWalker walker(profile);
  std::vector<uint32_t> node_of(profile.stacks.size());
  for (const Bucket& bucket :
       tally(profile, metric, [&](const profile::Sample& sample) { return grouping.task_of(sample); })) {
    const uint32_t root = tree.root(static_cast<uint32_t>(bucket.key));
    for (const TrieWalker::Visit& visit : walker.walk(bucket)) {
      const profile::StackNode& stack = profile.stacks[visit.stack];
      uint32_t node = stack.caller == profile::kNone ? root : node_of[stack.caller];
      const std::span<const uint32_t> frames = grouping.frames_at(stack.location);
      for (size_t i = frames.size(); i-- > 0;) {
        // Direct recursion, or a run of frames in one image, is one node.
        if (tree.nodes[node].frame != frames[i]) node = tree.child(node, frames[i]);
      }
      node_of[visit.stack] = node;
      tree.nodes[node].self += visit.self;
    }
    for (const auto& [stack, amount] : bucket.stacks) {
      if (stack == profile::kNone) tree.nodes[tree.child(root, Grouping::kNowhere)].self += amount;
    }
  }
  for (auto node = tree.nodes.rbegin(); node != tree.nodes.rend(); ++node) {
    node->total += node->self;
    if (node->parent != profile::kNone) tree.nodes[node->parent].total += node->total;
  }
  return tree;
}

}  // namespace

std::vector<Row> tree_rows(Grouping& grouping, const Metric& metric) {
  return build_call_tree(grouping, metric).rows(grouping.has_task_key());
}

std::vector<Row> caller_rows(Grouping& grouping, const Metric& metric, const std::vector<SymbolId>& symbols) {
  std::vector<RowTree::Node> calls = build_call_tree(grouping, metric).nodes;
  // For each node, the outermost call of the function at or above it. That one takes the self of the others.
  std::vector<uint32_t> outermost(calls.size(), profile::kNone);
  for (uint32_t id = 0; id < calls.size(); ++id) {
    if (calls[id].parent == profile::kNone) continue;
    outermost[id] = outermost[calls[id].parent];
    if (!std::binary_search(symbols.begin(), symbols.end(), grouping.frames()[calls[id].frame].symbol))
      continue;
    if (outermost[id] == profile::kNone) {
      outermost[id] = id;
    } else {
      calls[outermost[id]].self += calls[id].self;
    }
  }
  RowTree callers;
  for (uint32_t id = 0; id < calls.size(); ++id) {
    if (outermost[id] != id) continue;
    uint32_t node = callers.root(calls[id].task);
    for (uint32_t at = id;; at = calls[at].parent) {
      callers.nodes[node].self += calls[id].self;
      callers.nodes[node].total += calls[id].total;
      if (calls[at].parent == profile::kNone) break;
      node = callers.child(node, calls[at].frame);
    }
  }
  return callers.rows(grouping.has_task_key());
}

}  // namespace locus::query
