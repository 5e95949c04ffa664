#include "symbolize/dwarf/dwarf_index.h"

#include <absl/container/flat_hash_set.h>

#include <list>

#include "base/disk_cache.h"
#include "base/sorted_ranges.h"
#include "base/text.h"
#include "elf/debuginfod.h"
#include "symbolize/dwarf/dwarf_scopes.h"
#include "symbolize/dwarf/dwarf_split.h"

namespace locus::symbolize {
namespace {

constexpr size_t kMaxInlinedCalls = 256;

struct UnitRange {
  AddressRange range;
  uint64_t unit = 0;
};

std::vector<UnitRange> read_aranges(Bytes section) {
  std::vector<UnitRange> ranges;
  for (ByteReader sets(section); !sets.at_end();) {
    Encoding encoding;
    ByteReader set(sets.bytes(read_initial_length(sets, encoding.offset_size)));
    encoding.version = set.u16();
    const uint64_t unit = set.word(encoding.offset_size);
    encoding.address_size = set.u8();
    if (encoding.version != 2 || set.u8() != 0 || (encoding.address_size != 4 && encoding.address_size != 8))
      continue;
    const unsigned header_size = encoding.offset_size == 4 ? 12 : 24;
    const unsigned pair_size = 2U * encoding.address_size;
    set.skip((pair_size - header_size % pair_size) % pair_size);
    while (!set.at_end()) {
      const uint64_t start = set.word(encoding.address_size);
      const AddressRange range{start, start + set.word(encoding.address_size)};
      if (is_live_code(range, encoding)) ranges.push_back({range, unit});
    }
  }
  return ranges;
}

struct SupplementLink {
  std::string path;
  std::string id;
};

// dwz writes the GNU form, or with --dwarf-5 the standard one.
SupplementLink read_supplement_link(const elf::ElfFile& file) {
  ByteReader gnu(file.section_content(".gnu_debugaltlink").value_or(Bytes()));
  if (!gnu.at_end()) return {std::string(gnu.c_string()), to_hex(gnu.rest())};
  ByteReader standard(file.section_content(".debug_sup").value_or(Bytes()));
  standard.skip(3);  // its version, and whether this is the supplement
  return {std::string(standard.c_string()), to_hex(standard.bytes(standard.uleb128()))};
}

std::shared_ptr<const elf::ElfFile> find_supplement(const elf::ElfFile& file, const elf::DebugSearch& search,
                                                    const Warn& warn) {
  const SupplementLink link = read_supplement_link(file);
  if (link.path.empty()) return nullptr;
  std::vector<std::string> paths = {join_path(elf::directory_of(file.name()), link.path)};
  // A relative link is from where the debug file really lies, which .build-id only points to.
  if (const size_t common = link.path.find(".dwz/"); common != std::string::npos) {
    paths.push_back(join_path("/usr/lib/debug", link.path.substr(common)));
    for (const std::string& directory : search.debug_dirs)
      paths.push_back(join_path(directory, link.path.substr(common)));
  }
  for (const std::string& directory : search.debug_dirs)
    paths.push_back(join_path(directory, base_name(link.path)));

  for (const std::string& path : paths) {
    for (auto& candidate : elf::open_candidates(search, path)) {
      if (candidate->build_id() == link.id || read_supplement_link(*candidate).id == link.id) {
        if (candidate->build_id() != file.build_id() || file.build_id().empty()) return candidate;
      }
    }
  }
  auto found = elf::find_by_build_id(search, link.id, warn);
  if (!found) found = elf::fetch_debug_file(link.id, warn);
  if (!found) {
    warn(fmt::format(
        "{} lacks the names of some inlined calls: its shared debug file {} is missing or of another "
        "build; name its folder with --debug-dir",
        search.image_path, link.path));
  }
  return found;
}

}  // namespace

class DwarfIndex::State {
 public:
  State(std::shared_ptr<const elf::ElfFile> file, elf::DebugSearch search, elf::Placement placement,
        const Warn& warn, bool with_discriminators)
      : with_discriminators_(with_discriminators),
        search_(std::move(search)),
        file_(std::move(file), warn, false, std::move(placement)),
        split_(search_, warn) {
    if (auto supplement = find_supplement(file_.elf(), search_, warn)) {
      file_.supplement = &supplement_.emplace(std::move(supplement), warn);
    }
    listed_ = read_aranges(file_.whole(DwarfSection::aranges));
    sort_by_start(listed_);
  }

  SourceAnswer at(uint64_t address) {
    const UnitRange* holder = find_holder(listed_, address);
    if (holder == nullptr) holder = find_holder(unlisted(), address);
    if (holder == nullptr) return {};
    const UnitIndex& unit = index_of(holder->unit);
    const ScopeIndex::Chain chain = unit.scopes.at(address);
    SourcePosition position = unit.lines.at(address);

    SourceAnswer answer;
    uint32_t discriminator = unit.lines.discriminator_at(address);
    const auto add_frame = [&](Declaration declared) {
      answer.frames.push_back({.function = std::move(declared.name),
                               .file = position.line != 0 ? unit.lines.path(position.file) : "",
                               .line = position.line,
                               .first_line = declared.first_line});
      if (with_discriminators_) answer.discriminators.push_back(discriminator);
    };
    size_t depth = chain.scopes.size();
    for (const ScopeIndex::Scope& scope : chain.scopes) {
      // Deeper calls count as part of the one that holds them.
      if (--depth <= kMaxInlinedCalls) add_frame(declaration_of(unit.scopes.name(scope)));
      position = scope.call;
      discriminator = scope.discriminator;
      answer.entry = Vma(chain.entry);
    }
    if (chain.scopes.empty() && position.line != 0) add_frame({});
    return answer;
  }

 private:
  struct Declaration {
    std::string name;
    uint32_t first_line = 0;
  };
  struct UnitIndex {
    UnitIndex() = default;
    // A split unit has the entries, and its skeleton the lines.
    UnitIndex(const DwarfUnit& with_lines, DwarfUnit& with_entries, bool with_discriminators)
        : lines(with_lines, with_discriminators), scopes(with_entries) {}
    UnitIndex(ByteReader saved, DwarfFile& file) : lines(saved), scopes(saved, file) {}

    LineTable lines;
    ScopeIndex scopes;
  };

  std::string cache_key() const { return with_discriminators_ ? "" : file_.cache_key(); }

  std::optional<std::string> load_cached(std::string_view what) const {
    const std::string key = cache_key();
    return key.empty() ? std::nullopt : DiskCache::of_user().load(fmt::format("{} {}", key, what));
  }

  void store_cached(std::string_view what, const std::function<void(std::string&)>& save) const {
    const std::string key = cache_key();
    if (key.empty()) return;
    std::string saved;
    save(saved);
    DiskCache::of_user().store(fmt::format("{} {}", key, what), saved);
  }

  // The ranges of the units that .debug_aranges leaves out, as it does all of Clang's.
  const std::vector<UnitRange>& unlisted() {
    constexpr uint64_t kRootSize = 2048;
    if (unlisted_) return *unlisted_;
    std::vector<UnitRange>& found = unlisted_.emplace();
    if (const auto saved = load_cached("unlisted")) {
      ByteReader in(as_bytes(*saved));
      read_array(in, found);
      return found;
    }
    absl::flat_hash_set<uint64_t> listed;
    for (const UnitRange& range : listed_) listed.insert(range.unit);
    std::vector<AddressRange> ranges;
    size_t seen = 0;
    for (std::optional<uint64_t> offset = 0; offset; offset = file_.next_unit(*offset)) {
      // The kernel maps the pages around each that is read.
      if (++seen % 256 == 0) file_.elf().release(file_.elf().bytes());
      if (listed.contains(*offset)) continue;
      if (!file_.afford(0)) break;
      auto unit = DwarfUnit::open(file_, *offset, kRootSize);
      if (!unit) unit = DwarfUnit::open(file_, *offset);
      if (!unit) {
        file_.report_damage("debug entries");
        continue;
      }
      unit->ranges(unit->root(), ranges);
      for (const AddressRange& range : ranges) found.push_back({range, *offset});
    }
    sort_by_start(found);
    store_cached("unlisted", [&](std::string& out) { append_array(out, found); });
    return found;
  }

  const UnitIndex& index_of(uint64_t offset) {
    std::unique_ptr<UnitIndex>& index = indexes_[offset];
    if (index) return *index;
    const std::string what = fmt::format("unit {}", offset);
    if (const auto saved = load_cached(what))
      return *(index = std::make_unique<UnitIndex>(ByteReader(as_bytes(*saved)), file_));
    const auto unit = DwarfUnit::open(file_, offset);
    if (!unit) {
      file_.report_damage("debug entries");
      index = std::make_unique<UnitIndex>();
      return *index;
    }
    const auto split = unit->root().get(Attribute::dwo_name) ? split_.find(*unit) : nullptr;
    index = std::make_unique<UnitIndex>(*unit, split ? *split : *unit, with_discriminators_);
    // The file of a split unit may come or change.
    if (!unit->root().get(Attribute::dwo_name) && !cache_key().empty() &&
        index->scopes.size_of_names() < DiskCache::of_user().largest_entry()) {
      store_cached(what, [&](std::string& out) {
        index->lines.save(out);
        index->scopes.save(out, file_);
      });
    }
    return *index;
  }

  // Link-time optimisation and dwz leave names in other units than the code.
  Declaration declaration_of(const ScopeName& name) {
    constexpr int kMaxUnits = 8;
    if (name.continues_at.file == nullptr) return {std::string(name.text), name.first_line};
    const auto [known, is_new] =
        distant_names_.try_emplace(std::pair(name.continues_at.file, name.continues_at.offset));
    Declaration& distant = known->second;
    ScopeName next{.continues_at = name.continues_at};
    for (int visited = 0; is_new && next.continues_at.file != nullptr && visited < kMaxUnits; ++visited) {
      DwarfUnit* unit = unit_holding(next.continues_at);
      if (unit == nullptr) break;
      next = follow_name(*unit, next);
      distant = {std::string(next.text), next.first_line};
      next.text = distant.name;
    }
    return {name.is_linkage || distant.name.empty() ? std::string(name.text) : distant.name,
            name.first_line != 0 ? name.first_line : distant.first_line};
  }

  DwarfUnit* unit_holding(const EntryReference& entry) {
    constexpr size_t kMaxRecentBytes = size_t{32} << 20U;
    constexpr size_t kMaxRecentUnits = 256;
    size_t bytes = 0;
    for (auto unit = recent_.begin(); unit != recent_.end(); ++unit) {
      if ((*unit)->holds(entry)) {
        recent_.splice(recent_.begin(), recent_, unit);
        return recent_.front().get();
      }
      bytes += (*unit)->bytes().size();
    }
    for (; bytes > kMaxRecentBytes || recent_.size() > kMaxRecentUnits; recent_.pop_back()) {
      bytes -= recent_.back()->bytes().size();
    }
    const auto offset = entry.file->unit_holding(entry.offset);
    auto unit = offset ? DwarfUnit::open(*entry.file, *offset) : nullptr;
    return unit && unit->holds(entry) ? recent_.emplace_front(std::move(unit)).get() : nullptr;
  }

  bool with_discriminators_;
  elf::DebugSearch search_;
  std::optional<DwarfFile> supplement_;  // outlives the file that points to it
  DwarfFile file_;
  SplitUnits split_;
  std::vector<UnitRange> listed_;
  std::optional<std::vector<UnitRange>> unlisted_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<UnitIndex>> indexes_;
  absl::flat_hash_map<std::pair<DwarfFile*, uint64_t>, Declaration> distant_names_;
  std::list<std::unique_ptr<DwarfUnit>> recent_;  // the last used first
};

DwarfIndex::DwarfIndex(std::shared_ptr<const elf::ElfFile> file, elf::DebugSearch search,
                       elf::Placement placement, const Warn& warn, bool with_discriminators)
    : state_(std::make_unique<State>(std::move(file), std::move(search), std::move(placement), warn,
                                     with_discriminators)) {}

DwarfIndex::~DwarfIndex() = default;

SourceAnswer DwarfIndex::at(Vma vma) { return state_->at(vma.value); }

}  // namespace locus::symbolize
