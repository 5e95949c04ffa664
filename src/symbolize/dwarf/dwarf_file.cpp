#include "symbolize/dwarf/dwarf_file.h"

#include <algorithm>

#include "base/disk_cache.h"

namespace locus::symbolize {
namespace {

constexpr std::array<std::string_view, static_cast<size_t>(DwarfSection::count)> kSectionNames = {
    "info", "line", "abbrev", "str", "line_str", "str_offsets", "addr", "ranges", "rnglists", "aranges"};
constexpr uint64_t kLongestLengthField = 12;
constexpr uint64_t kMaxUnitSize = uint64_t{1} << 30U;
// A smaller section is decompressed whole, which is quicker.
constexpr uint64_t kMinStreamedSize = uint64_t{16} << 20U;
constexpr uint64_t kMinCachedSize = uint64_t{256} << 10U;
constexpr uint64_t kWorkPerByte = 32;

}  // namespace

uint64_t read_initial_length(ByteReader& reader, uint8_t& offset_size) {
  const uint32_t length = reader.u32();
  offset_size = length == UINT32_MAX ? 8 : 4;
  return length == UINT32_MAX ? reader.u64() : length;
}

DwarfFile::DwarfFile(std::shared_ptr<const elf::ElfFile> file, Warn warn, bool is_split,
                     elf::Placement placement)
    : file_(std::move(file)), warn_(std::move(warn)), is_split_(is_split), placement_(std::move(placement)) {}

DwarfFile::~DwarfFile() {
  constexpr uint64_t kWorthKeeping = uint64_t{4} << 20U;
  for (size_t index = 0; index < sections_.size(); ++index) {
    const std::optional<Opened>& opened = sections_[index];
    if (!opened || !opened->stream || opened->stream->reach() < opened->cached_reach + kWorthKeeping)
      continue;
    if (const std::string key = cache_key(); !key.empty())
      DiskCache::of_user().store(fmt::format("{} checkpoints {}", key, index), opened->stream->save());
  }
}

// A build ID alone is any process's to forge. Damage is to be reported in each run.
std::string DwarfFile::cache_key() const {
  if (is_damaged_ || file_->version().empty() || file_->build_id().empty() || file_->is_relocatable() ||
      file_->was_overwritten() || (supplement != nullptr && supplement->is_damaged_) ||
      file_->stored_section(".debug_info").value_or(elf::StoredSection()).size < kMinCachedSize)
    return "";
  return fmt::format("dwarf {} {} {}", file_->build_id(), file_->version(),
                     supplement != nullptr ? supplement->file_->version() : "");
}

bool DwarfFile::is_in(const elf::ElfFile& file) {
  const auto stored = file.stored_section(".debug_info");
  return !stored || stored->size != 0;
}

void DwarfFile::report_damage(std::string_view what) const {
  is_damaged_ = true;
  warn_(fmt::format("{} has damaged {}, so some lines or inlined calls are missing", file_->name(), what));
}

DwarfFile::Opened& DwarfFile::open(DwarfSection section) {
  std::optional<Opened>& slot = sections_[static_cast<size_t>(section)];
  if (slot) return *slot;
  Opened& opened = slot.emplace(Opened{});
  const std::string name =
      fmt::format(".debug_{}{}", kSectionNames[static_cast<size_t>(section)], is_split_ ? ".dwo" : "");
  const bool needs_relocation = file_->is_relocatable() && !is_split_;

  const auto stored = file_->stored_section(name);
  if (stored && stored->compression == elf::Compression::zlib && stored->size >= kMinStreamedSize &&
      section <= DwarfSection::line && !needs_relocation) {
    opened.stream = std::make_unique<elf::SeekableZlib>(*file_, *stored);
    opened.size = stored->size;
    if (const std::string key = cache_key(); !key.empty()) {
      const auto saved =
          DiskCache::of_user().load(fmt::format("{} checkpoints {}", key, static_cast<size_t>(section)));
      if (saved) opened.stream->restore(as_bytes(*saved));
      opened.cached_reach = opened.stream->reach();
    }
    // Its own word for its size is not yet proved.
    allowance_ += kWorkPerByte * std::min<uint64_t>(opened.size, uint64_t{stored->data.size()} * 16);
    return opened;
  }
  const auto content = file_->section_content(name);
  if (!content) warn_(content.error().message);
  is_damaged_ |= !content;
  opened.bytes = content.value_or(Bytes());
  if (needs_relocation) {
    opened.relocated = elf::relocated(*file_, name, opened.bytes, placement_);
    opened.bytes = as_bytes(opened.relocated);
  }
  opened.size = opened.bytes.size();
  allowance_ += kWorkPerByte * opened.size;
  return opened;
}

bool DwarfFile::afford(uint64_t bytes) {
  spent_ += bytes;
  if (spent_ > allowance_ && spent_ - bytes <= allowance_) report_damage("or endlessly repeated debug data");
  return spent_ <= allowance_;
}

SectionPart DwarfFile::read(DwarfSection section, uint64_t offset, uint64_t size) {
  constexpr size_t kMaxRecent = size_t{16} << 10U;
  Opened& opened = open(section);
  if (offset >= opened.size) return {};
  size = std::min(size, opened.size - offset);
  if (!opened.stream) return {opened.bytes.subspan(static_cast<size_t>(offset), static_cast<size_t>(size))};

  std::string known;
  if (offset - opened.recent_offset < opened.recent.size()) {
    known = opened.recent.substr(static_cast<size_t>(offset - opened.recent_offset));
  }
  if (known.size() < size) {
    auto rest = opened.stream->read(offset + known.size(), size - known.size());
    if (!rest) return {};
    known = known + *rest;
    opened.recent = known.substr(known.size() - std::min(known.size(), kMaxRecent));
    opened.recent_offset = offset + known.size() - opened.recent.size();
  }
  auto owner = std::make_shared<const std::string>(std::move(known));
  return {as_bytes(*owner).first(static_cast<size_t>(size)), owner};
}

uint64_t DwarfFile::unit_size(DwarfSection section, uint64_t offset) {
  const SectionPart start = read(section, offset, kLongestLengthField);
  ByteReader reader(start.bytes);
  uint8_t offset_size = 0;
  const uint64_t length = read_initial_length(reader, offset_size);
  if (!reader.ok() || length > kMaxUnitSize || length + reader.position() > size(section) - offset) return 0;
  return length + reader.position();
}

SectionPart DwarfFile::unit_at(DwarfSection section, uint64_t offset, uint64_t limit) {
  // On the way there, the starts of units come free. Later they would cost a second pass.
  if (section == DwarfSection::info && open(section).stream && open(section).cached_reach == 0)
    unit_holding(offset);
  return read(section, offset, std::min(limit, unit_size(section, offset)));
}

std::optional<uint64_t> DwarfFile::next_unit(uint64_t offset) {
  const auto known = std::upper_bound(unit_starts_.begin(), unit_starts_.end(), offset);
  if (known != unit_starts_.end()) return *known;
  const uint64_t length = unit_size(DwarfSection::info, offset);
  // Zeros are no unit, and there can be very many of them.
  if (length <= sizeof(uint32_t) || offset + length >= size(DwarfSection::info)) return std::nullopt;
  if (offset == unit_starts_.back()) unit_starts_.push_back(offset + length);
  return offset + length;
}

std::optional<uint64_t> DwarfFile::unit_holding(uint64_t offset) {
  if (offset >= size(DwarfSection::info)) return std::nullopt;
  while (unit_starts_.back() <= offset && next_unit(unit_starts_.back())) {
  }
  return *std::prev(std::upper_bound(unit_starts_.begin(), unit_starts_.end(), offset));
}

}  // namespace locus::symbolize
