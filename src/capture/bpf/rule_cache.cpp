#include "capture/bpf/rule_cache.h"

#include "base/disk_cache.h"
#include "base/text.h"

namespace locus::capture {

std::string save_chunks(std::span<const KernelRule> rules, std::span<const CompiledChunk> chunks) {
  std::string saved;
  append_array(saved, rules);
  for (const CompiledChunk& chunk : chunks) {
    append_value(saved, chunk.index);
    append_array(saved, chunk.rows);
  }
  return saved;
}

void restore_chunks(std::string_view saved, absl::FunctionRef<uint32_t(const KernelRule&)> index_of,
                    absl::FunctionRef<void(const CompiledChunk&)> take) {
  constexpr uint32_t kNotAsked = UINT32_MAX;
  ByteReader in(as_bytes(saved));
  std::vector<KernelRule> rules;
  read_array(in, rules);
  rules.resize(kRuleSlots);
  std::vector<uint32_t> indexes(kRuleSlots, kNotAsked);
  for (std::vector<uint32_t> rows; in.ok() && !in.at_end();) {
    const uint32_t chunk = in.u32();
    read_array(in, rows);
    for (uint32_t& row : rows) {
      const uint32_t old = row % kRuleSlots;
      if (indexes[old] == kNotAsked) indexes[old] = index_of(rules[old]);
      row = row - old + indexes[old];
    }
    if (in.ok()) take({chunk, rows});
  }
}

}  // namespace locus::capture
