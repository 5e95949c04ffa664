#include "elf/go_module.h"

#include <algorithm>

namespace locus::elf {
namespace {

std::optional<GoModule> read_go_header(const ElfFile& file, Bytes table) {
  GoModule module;
  ByteReader reader(table);
  const uint32_t magic = reader.u32();
  module.version = magic == 0xfffffff1 ? 20 : magic == 0xfffffff0 ? 18 : magic == 0xfffffffa ? 16 : 0;
  reader.skip(2);
  module.instruction_size = reader.u8();
  module.word_size = reader.u8();
  if (module.version == 0 || module.word_size != (file.is_64_bit() ? 8U : 4U) ||
      module.instruction_size - 1 >= 4)
    return std::nullopt;
  module.function_count = reader.word(module.word_size);
  reader.skip(module.word_size);  // the number of files
  module.text = module.version >= 18 ? reader.word(module.word_size) : 0;
  for (Bytes* part : {&module.names, &module.unit_files, &module.files, &module.values, &module.functions}) {
    const uint64_t offset = reader.word(module.word_size);
    if (offset < reader.position() || offset >= table.size()) return std::nullopt;
    *part = table.subspan(static_cast<size_t>(offset));
  }
  if (module.function_count == 0 || module.function_count >= module.functions.size() / 8) return std::nullopt;
  return module;
}

// It starts with the addresses of the table and of its names.
Bytes find_module_data(const ElfFile& file, const GoModule& module, Vma table) {
  const uint64_t names =
      table.value + static_cast<uint64_t>(module.names.data() - file.bytes_at(table).data());
  for (const char* name : {".go.module", ".noptrdata", ".data"}) {
    const Section* section = file.section(name);
    Bytes data = section != nullptr ? file.stored_bytes(*section) : Bytes();
    for (; data.size() >= size_t{2} * module.word_size; data = data.subspan(module.word_size)) {
      ByteReader reader(data);
      if (reader.word(module.word_size) == table.value && reader.word(module.word_size) == names) return data;
    }
  }
  return {};
}

// For a file whose data is left to relocations.
uint64_t guess_go_text(const ElfFile& file) {
  if (const std::optional<Vma> symbol = file.symbol_address("runtime.text")) return symbol->value;
  const Section* text = file.section(".text");
  const bool has_c_code = file.section(".eh_frame") != nullptr;
  return text != nullptr && !has_c_code ? text->vma.value : 0;
}

}  // namespace

std::optional<GoModule> find_go_module(const ElfFile& file) {
  constexpr uint64_t kTextField = 22;
  int tries_left = 16;  // each searches all the program's data
  const auto try_at = [&](Vma vma) -> std::optional<GoModule> {
    std::optional<GoModule> module = tries_left > 0 ? read_go_header(file, file.bytes_at(vma)) : std::nullopt;
    if (!module || module->version < 18) return module;
    --tries_left;
    module->module_data = find_module_data(file, *module, vma);
    // From Go 1.26 the header no longer has the address.
    ByteReader fields(module->module_data);
    fields.seek(kTextField * module->word_size);
    if (const uint64_t text = fields.word(module->word_size); text != 0) module->text = text;
    if (module->text == 0) module->text = guess_go_text(file);
    return module->text != 0 ? module : std::nullopt;
  };
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab"}) {
    const Section* section = file.section(name);
    if (auto module = section != nullptr ? try_at(section->vma) : std::nullopt) return module;
  }
  // An external linker merges it into other data.
  const Section* merged = file.section(".data.rel.ro");
  if (merged == nullptr || file.section(".go.buildinfo") == nullptr) return std::nullopt;
  constexpr std::string_view kRestOfMagic("\xff\xff\xff\0\0", 5);
  const std::string_view data = as_text(file.stored_bytes(*merged));
  for (size_t at = data.find(kRestOfMagic, 1); at != std::string_view::npos;
       at = data.find(kRestOfMagic, at + 1)) {
    if (auto module = try_at(merged->vma + (at - 1))) return module;
  }
  return std::nullopt;
}

}  // namespace locus::elf
