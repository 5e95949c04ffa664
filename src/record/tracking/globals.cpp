#include "record/tracking/globals.h"

#include <elf.h>

#include "elf/symbols.h"
#include "symbolize/demangle.h"

namespace locus::record {
namespace {

constexpr size_t kMostKnownGlobals = 4096;

std::string variable_at(const elf::ElfFile& file, Vma vma) {
  for (const elf::SymbolList& list : {elf::SymbolList::full(file), elf::SymbolList::dynamic(file)}) {
    for (size_t index = 0; index < list.size(); ++index) {
      const elf::Symbol symbol = list[index];
      if (symbol.type != STT_OBJECT || symbol.section == SHN_UNDEF || vma < symbol.vma ||
          vma - symbol.vma >= symbol.size)
        continue;
      const std::string name = symbolize::demangle(list.name(symbol));
      return vma == symbol.vma ? name : fmt::format("{}+{:#x}", name, vma - symbol.vma);
    }
  }
  return "";
}

}  // namespace

const std::string& name_of_global(TrackedProcess& process, RuntimeAddress address) {
  if (process.globals.size() > kMostKnownGlobals) process.globals.clear();
  const auto [entry, is_new] = process.globals.try_emplace(address.value);
  if (!is_new) return entry->second;
  std::string& name = entry->second;
  // Only code is tracked, but a file's data keeps its distance from that.
  process.space.for_each([&](const CodeMapping& mapping) {
    const UserImage& image = *mapping.payload.image;
    if (!name.empty() || !image.elf || address < mapping.start) return;
    const std::span<const Segment> segments = image.elf->segments();
    const auto code = std::ranges::find_if(segments, [&](const Segment& each) {
      return (each.flags & PF_X) != 0 && mapping.offset < each.offset + each.file_size;
    });
    if (code == segments.end()) return;
    const Vma vma(code->vma.value + (mapping.offset_of(address).value - code->offset.value));
    const auto holds_it = [&](const Segment& each) {
      return (each.flags & PF_W) != 0 && vma >= each.vma && vma - each.vma < each.memory_size;
    };
    if (std::ranges::any_of(segments, holds_it) && !image.elf->was_overwritten())
      name = variable_at(*image.elf, vma);
  });
  return name;
}

}  // namespace locus::record
