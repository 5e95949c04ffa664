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
