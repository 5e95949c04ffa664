#include "elf/elf_file.h"

#include <elf.h>
#include <fcntl.h>
#include <lzma.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "base/clock.h"
#include "base/text.h"
#include "elf/memory_map.h"
#include "elf/symbols.h"

namespace locus::elf {
namespace {

constexpr uint32_t kCompressZstd = 2;  // ELFCOMPRESS_ZSTD, which glibc 2.36 lacks
constexpr uint64_t kMaxUnpackedFile = uint64_t{1} << 30U;
constexpr uint64_t kMaxUnpackedSection = uint64_t{2} << 30U;
// Real data shrinks far less than this; it keeps a small file from filling memory.
constexpr uint64_t kMaxRatio = 1100;
// A sparse file has room for any number of headers.
constexpr uint64_t kMaxSections = uint64_t{1} << 18U;
constexpr uint32_t kMaxProgramHeaders = 2048;

struct ProgramHeader {
  uint32_t type = 0;
  uint64_t alignment = 0;
  Segment segment;
};

struct Headers {
  bool is_64_bit = false;
  uint16_t type = 0;
  uint16_t machine = 0;
  Vma entry;
  std::vector<ProgramHeader> program;
  std::vector<Section> sections;
  std::string damage;
};

// As much of the range as lies in `bytes`.
Bytes clipped(Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset >= bytes.size()) return {};
  return bytes.subspan(static_cast<size_t>(offset),
                       static_cast<size_t>(std::min(size, bytes.size() - offset)));
}

// Real sections do not overlap. Many that named the same bytes would multiply the work of reading them.
bool sections_fit(const std::vector<Section>& sections, Bytes file) {
  uint64_t total = 0;
  for (const Section& section : sections) {
    if (section.type != SHT_NOBITS) total += clipped(file, section.offset.value, section.size).size();
  }
  return total / 2 <= file.size();
}

template <typename Shdr>
bool read_sections(Bytes file, uint64_t offset, uint64_t count, uint32_t names_index, Headers& headers) {
  ByteReader reader(file);
  reader.seek(offset);
  const auto first = ByteReader(reader).read<Shdr>();
  // Numbers too large for the ELF header are kept in the first section's.
  if (count == 0) count = first.sh_size;
  if (names_index == SHN_XINDEX) names_index = first.sh_link;
  if (count > reader.remaining() / sizeof(Shdr) || count > kMaxSections || names_index >= count) return false;

  ByteReader names_reader = reader;
  names_reader.skip(uint64_t{names_index} * sizeof(Shdr));
  const auto names_header = names_reader.read<Shdr>();
  const Bytes names = clipped(file, names_header.sh_offset, names_header.sh_size);
  constexpr uint64_t kMaxName = 256;
  for (uint64_t index = 0; index < count; ++index) {
    const auto header = reader.read<Shdr>();
    const std::string_view name = as_text(clipped(names, header.sh_name, kMaxName));
    headers.sections.push_back({std::string(name.substr(0, name.find('\0'))), header.sh_type, header.sh_flags,
                                Vma(header.sh_addr), FileOffset(header.sh_offset), header.sh_size,
                                header.sh_link, header.sh_info, header.sh_entsize, header.sh_addralign});
  }
  if (!sections_fit(headers.sections, file)) headers.sections.clear();
  return !headers.sections.empty();
}

template <typename Ehdr, typename Phdr, typename Shdr>
Result<Headers> read_headers(Bytes file, const std::string& name) {
  ByteReader reader(file);
  const auto header = reader.read<Ehdr>();
  if (!reader.ok()) return fail("{} is cut short in its ELF header", name);
  Headers headers{sizeof(Ehdr) == sizeof(Elf64_Ehdr), header.e_type, header.e_machine, Vma(header.e_entry)};

  if (header.e_shoff != 0 &&
      (header.e_shentsize != sizeof(Shdr) ||
       !read_sections<Shdr>(file, header.e_shoff, header.e_shnum, header.e_shstrndx, headers))) {
    headers.damage = "its section headers are damaged, cut off or too many";
  }

  uint32_t count = header.e_phnum;
  if (count == PN_XNUM && !headers.sections.empty()) count = headers.sections[0].info;
  if (count == 0) return headers;
  reader.seek(header.e_phoff);
  if (header.e_phentsize != sizeof(Phdr) || count > reader.remaining() / sizeof(Phdr)) {
    return fail("{} has damaged program headers", name);
  }
  if (count > kMaxProgramHeaders)
    return fail("{} has more than {} program headers", name, kMaxProgramHeaders);
  for (uint32_t index = 0; index < count; ++index) {
    const auto entry = reader.read<Phdr>();
    headers.program.push_back(
        {entry.p_type,
         entry.p_align,
         {FileOffset(entry.p_offset), Vma(entry.p_vaddr), entry.p_filesz, entry.p_memsz, entry.p_flags}});
  }
  return headers;
}

Result<Headers> read_headers(Bytes file, const std::string& name) {
  if (file.size() < EI_NIDENT || !as_text(file).starts_with(ELFMAG))
    return fail("{} is not an ELF file", name);
  if (file[EI_DATA] != ELFDATA2LSB) return fail("{} is not a little-endian ELF file", name);
  if (file[EI_CLASS] == ELFCLASS64) return read_headers<Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr>(file, name);
  if (file[EI_CLASS] == ELFCLASS32) return read_headers<Elf32_Ehdr, Elf32_Phdr, Elf32_Shdr>(file, name);
  return fail("{} is neither a 32-bit nor a 64-bit ELF file", name);
}

Bytes build_id_note(Bytes notes, uint64_t alignment) {
  constexpr size_t kMaxNotes = size_t{16} << 10U;
  constexpr size_t kMaxBuildId = 128;
  const uint64_t mask = alignment == 8 ? 7 : 3;
  ByteReader reader(clipped(notes, 0, kMaxNotes));
  while (!reader.at_end()) {
    const auto note = reader.read<Elf32_Nhdr>();
    const std::string_view owner = as_text(reader.bytes(note.n_namesz));
    reader.seek((reader.position() + mask) & ~mask);
    const Bytes content = reader.bytes(note.n_descsz);
    if (note.n_type == NT_GNU_BUILD_ID && owner == std::string_view("GNU\0", 4) &&
        content.size() <= kMaxBuildId) {
      return content;
    }
    reader.seek((reader.position() + mask) & ~mask);
  }
  return {};
}

Bytes find_build_id(Bytes file, const Headers& headers) {
  // Sections first: the program headers of a debug file describe the image that it came from.
  for (const Section& section : headers.sections) {
    if (section.type != SHT_NOTE) continue;
    const Bytes id = build_id_note(clipped(file, section.offset.value, section.size), section.alignment);
    if (!id.empty()) return id;
  }
  for (const auto& [type, alignment, segment] : headers.program) {
    if (type != PT_NOTE) continue;
    const Bytes id = build_id_note(clipped(file, segment.offset.value, segment.file_size), alignment);
    if (!id.empty()) return id;
  }
  return {};
}

std::string hash_content(const ElfFile& file) {
  constexpr size_t kParts = 128;
  constexpr size_t kPartSize = size_t{256} << 10U;
  const Bytes bytes = file.bytes();
  const bool is_whole = bytes.size() <= kParts * kPartSize;
  uint64_t hash = 0;
  for (uint64_t index = 0; index < kParts; ++index) {
    const uint64_t start = is_whole ? index * kPartSize : (bytes.size() - kPartSize) * index / (kParts - 1);
    const Bytes part = clipped(bytes, start, kPartSize);
    hash = lzma_crc64(part.data(), part.size(), hash);
    file.release(part);
  }
  return fmt::format("{:016x}{:08x}", hash, bytes.size());
}

uint64_t change_time(const UniqueFd& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 ? to_ns(status.st_ctim) : 0;
}

}  // namespace

struct ElfFile::State {
  std::string name;
  std::string version;
  std::unique_ptr<MemoryMap> mapping;
  std::string memory;
  Bytes bytes;

  Headers headers;
  std::vector<Segment> segments;
  std::string build_id;
  // Parts of the file that differ between builds, each with a copy from when it was opened.
  std::vector<std::pair<Bytes, std::string>> witnesses;
  // With no build ID, two builds may differ anywhere. So the file stays open, to learn when to hash it again.
  UniqueFd file;
  std::atomic<uint64_t> changed_ns = 0;
  // It stays set even if the first content comes back, since what was read meanwhile is in caches.
  std::atomic<bool> was_overwritten = false;

  std::once_flag hashed;
  std::string content_id;
  std::mutex decompressed_mutex;
  std::map<std::string, Result<std::string>, std::less<>> decompressed;
};

std::string build_id_in_notes(Bytes notes, uint64_t alignment) {
  return to_hex(build_id_note(notes, alignment));
}

Result<std::shared_ptr<const ElfFile>> ElfFile::open(const UniqueFd& file, const std::string& name) {
  auto state = std::make_unique<State>();
  state->name = name;
  LOCUS_ASSIGN(state->mapping, MemoryMap::map(file, name));
  state->bytes = state->mapping->bytes();
  state->file.reset(fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
  state->changed_ns = change_time(file);
  state->version = file_version(file);
  return parse(std::move(state));
}

Result<std::shared_ptr<const ElfFile>> ElfFile::open(const std::string& path) {
  LOCUS_ASSIGN(const UniqueFd file, open_regular_file(path));
  return open(file, path);
}

Result<std::shared_ptr<const ElfFile>> ElfFile::from_memory(std::string content, const std::string& name) {
  if (const Compression compression = compression_of(as_bytes(content)); compression != Compression::none) {
    // The padding of a small file can shrink by more than the ratio.
    const uint64_t limit = std::clamp(content.size() * kMaxRatio, uint64_t{16} << 20U, kMaxUnpackedFile);
    auto unpacked = decompress(compression, as_bytes(content), limit);
    if (!unpacked) return fail("cannot read {}: {}", name, unpacked.error().message);
    content = std::move(*unpacked);
  }
  auto state = std::make_unique<State>();
  state->name = name;
  state->memory = std::move(content);
  state->bytes = as_bytes(state->memory);
  return parse(std::move(state));
}

Result<std::shared_ptr<const ElfFile>> ElfFile::parse(std::unique_ptr<State> state) {
  const Bytes bytes = state->bytes;
  LOCUS_ASSIGN(state->headers, read_headers(bytes, state->name));
  for (const ProgramHeader& header : state->headers.program) {
    if (header.type == PT_LOAD) state->segments.push_back(header.segment);
  }
  const Bytes build_id = find_build_id(bytes, state->headers);
  state->build_id = to_hex(build_id);
  if (!build_id.empty()) state->file.reset();
  if (state->mapping) {
    // The ends hold the program headers and, as a rule, the section headers.
    const size_t size = std::min<size_t>(bytes.size(), 512);
    for (const Bytes part : {bytes.first(size), bytes.last(size), build_id}) {
      state->witnesses.emplace_back(part, as_text(part));
    }
  }
  return std::shared_ptr<const ElfFile>(new ElfFile(std::move(state)));
}

ElfFile::ElfFile(std::unique_ptr<State> state) : state_(std::move(state)) {}
ElfFile::~ElfFile() = default;

const std::string& ElfFile::name() const { return state_->name; }
const std::string& ElfFile::build_id() const { return state_->build_id; }
const std::string& ElfFile::version() const { return state_->version; }
Vma ElfFile::entry() const { return state_->headers.entry; }
bool ElfFile::is_64_bit() const { return state_->headers.is_64_bit; }
bool ElfFile::is_relocatable() const { return state_->headers.type == ET_REL; }
const std::string& ElfFile::damage() const { return state_->headers.damage; }
std::span<const Segment> ElfFile::segments() const { return state_->segments; }
std::span<const Section> ElfFile::sections() const { return state_->headers.sections; }
Bytes ElfFile::bytes() const { return state_->bytes; }

const arch::Arch* ElfFile::arch() const { return arch::from_elf_machine(state_->headers.machine); }

const std::string& ElfFile::content_id() const {
  std::call_once(state_->hashed, [this] { state_->content_id = hash_content(*this); });
  return state_->content_id;
}

bool ElfFile::was_overwritten() const {
  State& state = *state_;
  const auto differs = [](const auto& witness) { return as_text(witness.first) != witness.second; };
  if (std::ranges::any_of(state.witnesses, differs)) state.was_overwritten = true;
  if (const uint64_t changed = state.file ? change_time(state.file) : 0;
      state.file && !state.was_overwritten && changed != state.changed_ns) {
    if (content_id() != hash_content(*this)) state.was_overwritten = true;
    state.changed_ns = changed;
  }
  return state.was_overwritten;
}

std::optional<Segment> ElfFile::program_header(uint32_t type) const {
  for (const ProgramHeader& header : state_->headers.program) {
    if (header.type == type) return header.segment;
  }
  return std::nullopt;
}

const Section* ElfFile::section(std::string_view name) const {
  // The last: in a .dwo file, type units have sections of the same name before the main one.
  const auto all = sections();
  const auto found =
      std::find_if(all.rbegin(), all.rend(), [name](const Section& each) { return each.name == name; });
  return found != all.rend() ? &*found : nullptr;
}

Bytes ElfFile::bytes_at(Vma vma) const {
  for (const Segment& segment : segments()) {
    if (vma < segment.vma || vma - segment.vma >= segment.file_size) continue;
    return clipped(clipped(bytes(), segment.offset.value, segment.file_size), vma - segment.vma, UINT64_MAX);
  }
  return {};
}

Bytes ElfFile::stored_bytes(const Section& section) const {
  if (section.type == SHT_NOBITS) return {};
  const Bytes stored = clipped(bytes(), section.offset.value, section.size);
  return stored.size() == section.size ? stored : Bytes();
}

void ElfFile::release(Bytes part) const {
  if (state_->mapping) state_->mapping->release(part);
}

Result<StoredSection> ElfFile::stored_section(std::string_view name) const {
  const Section* found = section(name);
  if (found == nullptr && name.starts_with(".debug_")) found = section(fmt::format(".z{}", name.substr(1)));
  if (found == nullptr || found->type == SHT_NOBITS || found->size == 0) return StoredSection{};
  ByteReader reader(stored_bytes(*found));
  if (reader.at_end()) return fail("section {} of {} lies outside the file", name, state_->name);

  StoredSection stored{.size = found->size};
  if ((found->flags & SHF_COMPRESSED) != 0) {
    const unsigned word = is_64_bit() ? 8 : 4;
    const auto type = static_cast<uint32_t>(reader.word(word));
    if (type != ELFCOMPRESS_ZLIB && type != kCompressZstd) {
      return fail("section {} of {} has the unknown compression type {}", name, state_->name, type);
    }
    stored.compression = type == kCompressZstd ? Compression::zstd : Compression::zlib;
    stored.size = reader.word(word);
    reader.skip(word);
  } else if (found->name.starts_with(".zdebug_") && as_text(reader.rest()).starts_with("ZLIB")) {
    reader.skip(4);
    stored.compression = Compression::zlib;
    stored.size = __builtin_bswap64(reader.u64());
  }
  stored.data = reader.rest();
  return stored;
}

Result<Bytes> ElfFile::section_content(std::string_view name) const {
  LOCUS_ASSIGN(const StoredSection stored, stored_section(name));
  if (stored.compression == Compression::none) return stored.data;
  const std::lock_guard lock(state_->decompressed_mutex);
  auto known = state_->decompressed.find(name);
  if (known == state_->decompressed.end()) {
    const uint64_t limit = std::min((stored.data.size() + 1) * kMaxRatio, kMaxUnpackedSection);
    auto content = stored.size <= limit ? decompress(stored.compression, stored.data, stored.size, true)
                                        : fail("it would expand to {}, and the limit for it is {}",
                                               format_size(stored.size), format_size(limit));
    known = state_->decompressed.emplace(name, std::move(content)).first;
    release(stored.data);
  }
  const Result<std::string>& content = known->second;
  if (!content) return fail("cannot read section {} of {}: {}", name, state_->name, content.error().message);
  return as_bytes(*content);
}

std::optional<Vma> ElfFile::symbol_address(std::string_view name) const {
  const std::optional<Symbol> symbol = find_defined(*this, name);
  return symbol ? std::optional(symbol->vma) : std::nullopt;
}

}  // namespace locus::elf
