#include "record/tracking/allocators.h"

#include <elf.h>

#include "base/text.h"
#include "elf/symbols.h"

namespace locus::record {
namespace {

// CPython has mimalloc too, but its pools have a note of their own.
bool has_allocator(const elf::ElfFile& file) {
  if (elf::find_exported(file, "malloc")) return true;
  if (elf::find_exported(file, "_PyRuntime")) return false;
  const elf::SymbolList symbols =
      elf::SymbolList::full(file).size() > 0 ? elf::SymbolList::full(file) : elf::SymbolList::dynamic(file);
  for (size_t index = 0; index < symbols.size(); ++index) {
    const elf::Symbol symbol = symbols[index];
    if (symbol.type != STT_FUNC || symbol.section == SHN_UNDEF) continue;
    for (const std::string_view name : {"malloc", "je_malloc", "_rjem_malloc", "tc_malloc", "mi_malloc"}) {
      if (symbols.has_name(symbol, name)) return true;
    }
  }
  return false;
}

}  // namespace

std::optional<std::string> explain_hidden_allocator(TrackedProcess& process) {
  const CodeMapping* mapping = process.space.find(process.program_address);
  if (mapping == nullptr || !mapping->payload.image->elf) return std::nullopt;
  UserImage& image = *mapping->payload.image;
  const std::string name = printable(base_name(image.description.path));
  if (image.elf->section(".go.buildinfo") != nullptr || image.elf->section(".gopclntab") != nullptr)
    return fmt::format(
        "{} is a Go program, whose heap --alloc does not see, so it may leak all the same\nUse Go's own heap "
        "profile, or attach with --alloc -p to see what makes it grow",
        name);
  if (!image.has_allocator) image.has_allocator = has_allocator(*image.elf);
  if (image.has_allocator == false) return std::nullopt;
  return fmt::format(
      "{} has its allocator built in, so --alloc sees at most the memory that this maps, and it may leak all "
      "the same\nLink it with a shared allocator",
      name);
}

std::string explain_pools(std::string_view language) {
  if (language == "python")
    return "Python keeps objects of up to 512 bytes in pools, which count for the line that needed a new "
           "pool\nSet PYTHONMALLOC=malloc to see each object";
  if (language == "php")
    return "PHP keeps objects in pools of 2 MiB, which count for the line that needed a new pool\nSet "
           "USE_ZEND_ALLOC=0 to see each object";
  if (language == "ruby")
    return "Ruby keeps objects in pages of its own, which count for the line that needed a new page. Long "
           "strings and arrays are seen one by one";
  return "V8 keeps JavaScript's objects in a heap of its own, which --alloc does not see. Buffers and native "
         "memory are seen";
}

}  // namespace locus::record
