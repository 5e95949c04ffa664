// Chains, for the C++ side.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "events/chain.h"

namespace locus::events {

using ChainStep = int (*)(ChainWalk* walk);

struct ChainWalker {
  ChainRecipe recipe{};
  ChainStep step = nullptr;
};

struct ChainView {
  ChainHead head{};
  std::span<const ChainFrame> frames;
};

// What chain_read() reads from.
class ChainMemory {
 public:
  virtual ~ChainMemory() = default;
  virtual bool read_bytes(uint64_t address, void* out, size_t size) = 0;
};

// Between these two, the caller says which thread it is.
void begin_walk(ChainWalk& walk, const ChainRecipe& recipe, ChainMemory& memory);
void finish_walk(ChainWalk& walk, ChainStep step);

}  // namespace locus::events
