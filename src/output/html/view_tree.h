// The call tree behind a flame graph: stacks that differ only in their addresses meet in it.
#pragma once

#include "query/symbols.h"

namespace locus::output {

struct FlameTree {
  struct Node {
    uint32_t parent = 0;
    uint32_t depth = 0;
    uint32_t function = 0;
    bool inlined = false;
    // Where the parent calls it, if the tree tells calls apart by that.
    profile::StringId call_file = 0;
    uint32_t call_line = 0;
  };

  // In preorder, and only those that samples use. The first is a root that stands for all.
  std::vector<Node> nodes;
  // By stack plus one, which makes it 0 for none.
  std::vector<uint32_t> leaves;

  uint32_t leaf_of(const profile::Sample& sample) const {
    return leaves[static_cast<profile::StackId>(sample.stack + 1)];
  }
};

// Nodes have the symbols' IDs for functions, or what `function_of_symbol` makes of them.
FlameTree build_flame_tree(const profile::Profile& profile, const query::Symbols& symbols,
                           std::span<const uint32_t> function_of_symbol = {}, bool by_call_line = false);

}  // namespace locus::output
