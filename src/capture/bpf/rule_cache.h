// A segment's compiled rows as an entry of the disk cache, so that the next recording starts with them.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <string>

#include "capture/bpf/tables.h"

namespace locus::capture {

// Its rows name rules by their indexes in the tables of the recording that saves or restores them.
struct CompiledChunk {
  uint32_t index = 0;  // in the segment
  std::span<const uint32_t> rows;
};

std::string save_chunks(std::span<const KernelRule> rules, std::span<const CompiledChunk> chunks);

// Asks `index_of` once for each rule that the rows use.
void restore_chunks(std::string_view saved, absl::FunctionRef<uint32_t(const KernelRule&)> index_of,
                    absl::FunctionRef<void(const CompiledChunk&)> take);

}  // namespace locus::capture
