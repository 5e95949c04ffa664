// Look-up by address among items that each have a `range`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace locus {

// Of items with one start, the first in the file ends up last, where find_holder() meets it first.
// That is the copy of an inline function that the linker kept.
template <typename Item>
void sort_by_start(std::vector<Item>& items) {
  std::reverse(items.begin(), items.end());
  std::stable_sort(items.begin(), items.end(),
                   [](const Item& left, const Item& right) { return left.range.start < right.range.start; });
  items.shrink_to_fit();
}

// The item that holds `address` and starts nearest before it, or null. Ranges seldom nest, so it looks
// back only a little.
template <typename Item>
const Item* find_holder(const std::vector<Item>& items, uint64_t address) {
  constexpr int kLookBack = 64;
  auto after = std::upper_bound(items.begin(), items.end(), address,
                                [](uint64_t wanted, const Item& item) { return wanted < item.range.start; });
  for (int tried = 0; tried < kLookBack && after != items.begin(); ++tried) {
    if (address < (--after)->range.end) return &*after;
  }
  return nullptr;
}

}  // namespace locus
