// One ELF file, 32-bit or 64-bit: its identity, segments and sections. Once opened it does not
// change, holds a descriptor only if it has no build ID, and may be read from any thread.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "arch/arch.h"
#include "base/file.h"
#include "base/segment.h"
#include "elf/compression.h"

namespace locus::elf {

struct Section {
  std::string name;
  uint32_t type = 0;
  uint64_t flags = 0;
  Vma vma;
  FileOffset offset;
  uint64_t size = 0;
  uint32_t link = 0;
  uint32_t info = 0;
  uint64_t entry_size = 0;
  uint64_t alignment = 0;
};

// A section's bytes as they lie in the file.
struct StoredSection {
  Bytes data;
  Compression compression = Compression::none;
  uint64_t size = 0;  // once decompressed
};

// The GNU build ID among ELF notes, in hexadecimal; empty if there is none.
std::string build_id_in_notes(Bytes notes, uint64_t alignment = 4);

class ElfFile {
 public:
  // Reads only headers, so it is quick for any size. `name` is for messages.
  static Result<std::shared_ptr<const ElfFile>> open(const UniqueFd& file, const std::string& name);
  static Result<std::shared_ptr<const ElfFile>> open(const std::string& path);
  // Also takes a file that is compressed as a whole, as kernel modules are.
  static Result<std::shared_ptr<const ElfFile>> from_memory(std::string content, const std::string& name);
  ~ElfFile();

  const std::string& name() const;
  // Null for an architecture that locus does not know.
  const arch::Arch* arch() const;
  // In hexadecimal; empty if there is none.
  const std::string& build_id() const;
  // For a file with no build ID: a hash of its content, in hexadecimal. Computed on first use. Of a
  // file over 32 MiB it takes the size, both ends and evenly spread parts.
  const std::string& content_id() const;
  // See file_version(). Empty for one that came from memory.
  const std::string& version() const;
  Vma entry() const;
  bool is_64_bit() const;
  // An object file, such as a kernel module: its sections have no addresses yet.
  bool is_relocatable() const;
  // What is wrong with a file that could be opened all the same, or empty.
  const std::string& damage() const;
  // Whether the file was truncated or overwritten in place since it was opened; or, with no build ID, since
  // content_id(). Cheap.
  bool was_overwritten() const;

  // The PT_LOAD segments; see base/segment.h.
  std::span<const Segment> segments() const;
  // The first program header of another type, such as PT_GNU_EH_FRAME.
  std::optional<Segment> program_header(uint32_t type) const;
  std::span<const Section> sections() const;
  const Section* section(std::string_view name) const;

  Bytes bytes() const;
  // From `vma` to the end of its segment's bytes in the file; empty if there are none.
  Bytes bytes_at(Vma vma) const;
  // A section's content, decompressed if need be (zlib, zstd, and .zdebug_ for .debug_). Empty if
  // it is absent. The bytes live as long as the file.
  Result<Bytes> section_content(std::string_view name) const;
  Result<StoredSection> stored_section(std::string_view name) const;
  // Empty if the section has no bytes in the file, or they lie outside it.
  Bytes stored_bytes(const Section& section) const;
  // Hints that `part` of bytes() will not be read again soon, so that it does not count as our memory.
  void release(Bytes part) const;
  // The address of a defined symbol in .dynsym or .symtab.
  std::optional<Vma> symbol_address(std::string_view name) const;

 private:
  struct State;
  static Result<std::shared_ptr<const ElfFile>> parse(std::unique_ptr<State> state);
  explicit ElfFile(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace locus::elf
