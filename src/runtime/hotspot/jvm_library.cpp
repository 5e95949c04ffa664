#include "runtime/hotspot/jvm_library.h"

#include <elf.h>

#include <algorithm>

#include "elf/elf_file.h"

namespace locus::runtime::hotspot {

Result<JvmLibrary> locate_jvm_library(const FileMapping& file) {
  if (!file.elf) return fail("its libjvm.so cannot be read");
  const std::span<const Segment> segments = file.elf->segments();
  // The mapping starts at a page boundary, which can be before its segment.
  const auto code = std::find_if(segments.begin(), segments.end(), [&](const Segment& segment) {
    return (segment.flags & PF_X) != 0 && file.offset < segment.offset + segment.file_size;
  });
  if (code == segments.end()) return fail("its libjvm.so has no code where it is mapped");
  const uint64_t bias = file.start.value + (code->offset - file.offset) - code->vma.value;
  const Vma first = segments.front().vma;
  return JvmLibrary{.arch = file.elf->arch(),
                    .extent = {first.value + bias, segments.back().vma + segments.back().memory_size - first},
                    .find_symbol = [elf = file.elf, bias](std::string_view name) {
                      const std::optional<Vma> vma = elf->symbol_address(name);
                      return vma ? std::optional(vma->value + bias) : std::nullopt;
                    }};
}

}  // namespace locus::runtime::hotspot
