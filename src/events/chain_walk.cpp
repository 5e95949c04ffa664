#include "events/chain_walk.h"

#include <cstring>

chain_u64 chain_read(ChainWalk* walk, chain_u64 address, chain_u32 size) {
  chain_u64 value = 0;
  if (static_cast<locus::events::ChainMemory*>(walk->reader)->read_bytes(address, &value, size)) return value;
  walk->has_failed = 1;
  return 0;
}

namespace locus::events {

void begin_walk(ChainWalk& walk, const ChainRecipe& recipe, ChainMemory& memory) {
  std::memset(&walk, 0, offsetof(ChainWalk, chain.frames));
  walk.recipe = recipe;
  walk.reader = &memory;
}

void finish_walk(ChainWalk& walk, ChainStep step) {
  walk.chain.head.status = kChainBroken;
  for (int steps = 0; steps < kMostChainSteps && step(&walk) == kChainGoesOn; ++steps) continue;
}

}  // namespace locus::events
