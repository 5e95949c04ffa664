#include "runtime/jit/inherited_code.h"

namespace locus::runtime {

bool InheritedCode::read_more(uint64_t budget) const {
  bool has_changed = false;
  for (const InheritedCode* each = this; each != nullptr; each = each->older.get()) {
    if (each->map && each->map->read_more(budget)) has_changed = true;
    if (each->dump && each->dump->newest_time() <= each->fork_time && each->dump->read_more(budget))
      has_changed = true;
  }
  return has_changed;
}

uint64_t InheritedCode::progress() const {
  constexpr uint64_t kAllRead = uint64_t{1} << 32U;  // what a parent writes after the fork changes nothing
  uint64_t sum = 0;
  for (const InheritedCode* each = this; each != nullptr; each = each->older.get()) {
    if (each->map) sum += each->map->position();
    if (each->dump) sum += each->dump->newest_time() <= each->fork_time ? each->dump->code_count() : kAllRead;
  }
  return sum;
}

InheritedCode::Dumped InheritedCode::find_dumped(RuntimeAddress address) const {
  for (const InheritedCode* each = this; each != nullptr; each = each->older.get()) {
    const JitDump::Found found = each->dump ? each->dump->find(address, each->fork_time) : JitDump::Found();
    if (found.code != JitDump::kNoCode && !found.is_later) return {each->dump.get(), found.code};
    if (each->map && each->map->find(address)) break;
  }
  return {};
}

std::optional<MapSymbol> InheritedCode::find_mapped(RuntimeAddress address) const {
  for (const InheritedCode* each = this; each != nullptr; each = each->older.get()) {
    if (const auto symbol = each->map ? each->map->find(address) : std::nullopt) return symbol;
  }
  return std::nullopt;
}

}  // namespace locus::runtime
