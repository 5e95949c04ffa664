#include "unwind/stack_switch.h"

#include "unwind/go_table.h"

namespace locus::unwind {
namespace {

// How many frame records lie below the cursor's frame: those of the functions that it has called.
size_t count_records_below(const Cursor& cursor, uint64_t fp) {
  // On ARM64, Go puts a function's record just below its SP.
  const uint64_t top = cursor.registers.values[cursor.arch.sp];
  size_t count = 0;
  while (fp < top) {
    const std::optional<uint64_t> next = cursor.stack.word_at(fp, cursor.arch.word_size);
    if (!next) break;
    ++count;
    if (*next <= fp) break;
    fp = *next;
  }
  return count;
}

}  // namespace

bool cross_stack_switch(const Cursor& cursor, uint64_t first_fp, const Code& code, Target& target,
                        std::vector<Frame>& frames) {
  GoTable* go = code.table->go_table();
  std::span<const uint64_t> chain = target.frame_pointer_chain();
  const size_t first = 1 + count_records_below(cursor, first_fp);
  if (go == nullptr || first >= chain.size()) return false;
  const auto vma_of = [&](const Frame& frame) { return Vma(frame.lookup_address().value - code.bias); };

  bool is_at_switch = true;
  for (const uint64_t value : chain.subspan(first)) {
    const RuntimeAddress address(value);
    if (address <= code.start || address > code.end || frames.size() + 2 > kMaxFrames) return false;
    const Site site{Vma(value - code.bias), true};
    // C code may have used the register for anything, so the chain counts only if it joins the frames.
    if (is_at_switch) {
      const std::optional<Vma> callee =
          frames.size() > 1 ? std::optional(vma_of(frames[frames.size() - 2])) : std::nullopt;
      const GoTable::Join join = go->join(vma_of(frames.back()), callee, site.pc);
      if (!join.is_valid) return false;
      if (join.skipped)
        frames.push_back({RuntimeAddress(join.skipped->pc.value + code.bias), join.skipped->is_return_address,
                          code.handle});
    }
    const std::optional<CodeRange> function = go->entry_from(site.lookup_address());
    if (!function || !function->contains(site.lookup_address())) return false;
    frames.push_back({address, true, code.handle});
    const CompactRule::Kind kind = code.table->rule_at(site).kind;
    if (kind == CompactRule::Kind::outermost) return true;
    is_at_switch = kind == CompactRule::Kind::general;
  }
  return false;
}

}  // namespace locus::unwind
