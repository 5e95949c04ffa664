// Puts the sources of names together, best first: Go's table, PLT stubs, symbols with DWARF for lines
// and inlined calls, and at last the unwind range.
#include "symbolize/namer.h"

#include <absl/container/flat_hash_set.h>
#include <elf.h>

#include "base/text.h"
#include "elf/debuginfod.h"
#include "symbolize/dwarf/dwarf_file.h"
#include "symbolize/dwarf/dwarf_index.h"
#include "symbolize/go_table.h"
#include "symbolize/source_names.h"
#include "symbolize/stubs.h"
#include "unwind/unwind_table.h"

namespace locus::symbolize {
namespace {

using SharedElf = std::shared_ptr<const elf::ElfFile>;

constexpr uint64_t kFrugalDebugSize = uint64_t{32} << 20U;

SharedElf find_separate_debug_file(const elf::LocatedImage& image, const Warn& warn) {
  if (DwarfFile::is_in(*image.file) && elf::SymbolList::full(*image.file).size() != 0) return nullptr;
  SharedElf local = elf::find_debug_file(image, warn);
  if (DwarfFile::is_in(local ? *local : *image.file)) return local;
  SharedElf fetched = elf::fetch_debug_file(image.file->build_id(), warn);
  return fetched ? fetched : local;
}

SharedElf read_mini_debug_info(const elf::ElfFile& file, const Warn& warn) {
  const Bytes packed = file.section_content(".gnu_debugdata").value_or(Bytes());
  if (packed.empty()) return nullptr;
  const auto inner =
      elf::ElfFile::from_memory(std::string(as_text(packed)), "the MiniDebugInfo of " + file.name());
  if (!inner) warn(inner.error().message);
  return inner.value_or(nullptr);
}

// All that is read of an image once it has a sample.
class NameSources {
 public:
  NameSources(const elf::LocatedImage& image, const elf::Placement& placement, bool is_frugal,
              const Warn& warn)
      : image_(image),
        debug_file_(find_separate_debug_file(image, warn)),
        mini_debug_info_(debug_file_ ? nullptr : read_mini_debug_info(*image.file, warn)),
        symbols_(symbol_files(), placement),
        stubs_(*image.file, symbols_),
        go_table_(GoTable::find(*image.file)),
        unwind_table_(image.file, [this] { return debug_file_; }) {
    if (!image.file->damage().empty()) {
      warn(fmt::format("{} may lack names: {}", image.search.image_path, image.file->damage()));
    }
    if (is_frugal &&
        dwarf_file()->stored_section(".debug_info").value_or(elf::StoredSection()).size > kFrugalDebugSize) {
      warn(fmt::format(
          "{} gets no lines or inlined calls, since its debug data is too large for an always-on recorder\n"
          "Add them when reading, with --sysroot /",
          image.search.image_path));
    } else if (DwarfFile::is_in(*dwarf_file())) {
      dwarf_.emplace(dwarf_file(), image.search, placement, warn);
    }
  }

  SourceAnswer as_compiled(Vma vma, const Warn& warn) {
    if (dwarf_ && !exact_dwarf_)
      exact_dwarf_.emplace(dwarf_file(), image_.search, elf::Placement(), warn, true);
    return exact_dwarf_ ? exact_dwarf_->at(vma) : SourceAnswer();
  }

  bool were_overwritten() const {
    return image_.file->was_overwritten() || (debug_file_ && debug_file_->was_overwritten());
  }

  // Sets `start` to where the outermost function starts.
  profile::Names at(Vma vma, std::optional<Vma>& start) {
    SourceAnswer answer = go_table_ ? go_table_->at(vma) : SourceAnswer();
    if (answer.frames.empty()) answer = from_stub(vma);
    if (answer.frames.empty()) answer = from_symbols_and_dwarf(vma);
    profile::Names names{.frames = std::move(answer.frames)};
    start = answer.entry;
    if (!names.frames.empty() && !names.frames.back().function.empty()) return names;

    const auto range = image_.file->is_relocatable() ? std::nullopt : unwind_table_.function_at(vma);
    if (!range) return {};
    names.frames.resize(std::max<size_t>(names.frames.size(), 1));
    names.frames.back().function =
        fmt::format("{}+{:#x}", base_name(image_.search.image_path), range->start.value);
    names.synthetic = true;
    start = range->start;
    return names;
  }

 private:
  const SharedElf& dwarf_file() const {
    return debug_file_ && DwarfFile::is_in(*debug_file_) ? debug_file_ : image_.file;
  }

  std::vector<const elf::ElfFile*> symbol_files() const {
    std::vector<const elf::ElfFile*> files;
    for (const SharedElf& file : {image_.file, debug_file_, mini_debug_info_}) {
      if (file) files.push_back(file.get());
    }
    return files;
  }

  std::optional<unwind::CodeRange> unwind_range(Vma vma) {
    return image_.file->is_relocatable() ? std::nullopt : unwind_table_.range_at(vma);
  }

  SourceAnswer from_stub(Vma vma) {
    const bool may_be_stub =
        image_.file->sections().empty() ? !symbols_.covering(vma) : stubs_.is_in_section(vma);
    const auto stub = may_be_stub ? stubs_.at(vma) : std::nullopt;
    if (!stub) return {};
    return {{{.function = source_names_.of(stub->name) + "@plt"}}, stub->start};
  }

  SourceAnswer from_symbols_and_dwarf(Vma vma) {
    auto symbol = symbols_.covering(vma);
    // The lines and inlined calls of folded code are those of one twin, which may never have run.
    if (auto folded = symbol ? source_names_.of_folded(vma) : std::nullopt)
      return {{{std::move(*folded)}}, symbol->start};
    SourceAnswer answer = dwarf_ && !stubs_.is_in_section(vma) ? dwarf_->at(vma) : SourceAnswer();
    if (answer.frames.empty()) answer.frames.emplace_back();
    std::string& outer = answer.frames.back().function;
    if (!symbol && outer.empty()) symbol = symbol_without_size(vma);
    if (symbol) {
      // Debug data tells that f.cold and f.isra.0 are f, and addr2line calls them so.
      const std::string_view stem = symbol->name.substr(0, symbol->name.find('.'));
      const bool is_clone = stem != symbol->name && !outer.empty() &&
                            (stem == outer || (stem.starts_with("_Z") && !outer.starts_with("_Z")));
      outer = is_clone ? stem : symbol->name;
      if (!is_clone) answer.entry = symbol->start;
    }
    // An inlined call whose name is lost is left out, and so is the line that belongs to it.
    for (size_t index = answer.frames.size() - 1; index-- > 0;) {
      if (answer.frames[index].function.empty()) answer.frames.erase(answer.frames.begin() + index);
    }
    for (profile::NamedFrame& frame : answer.frames) frame.function = source_names_.of(frame.function);
    return answer;
  }

  std::optional<FunctionSymbol> symbol_without_size(Vma vma) {
    const auto range = unwind_range(vma);
    if (const auto label = symbols_.label_before(vma)) {
      // A signal trampoline's unwind entry starts a byte before it, so "within" and not "at".
      const bool reaches = range ? label->start >= range->start
                                 : symbols_.has_local_functions() && !unwind_range(label->start);
      if (reaches) return label;
    }
    return range && image_.search.image_path == "[vdso]" ? exported_jump_to(range->start) : std::nullopt;
  }

  // The vDSO is stripped, and some of its exported functions only jump to their bodies.
  std::optional<FunctionSymbol> exported_jump_to(Vma body) const {
    const auto exported = elf::SymbolList::dynamic(*image_.file);
    for (size_t index = 0; index < exported.size(); ++index) {
      const elf::Symbol symbol = exported[index];
      if (symbol.type == STT_FUNC && jump_target(*image_.file, symbol.vma) == body)
        return symbols_.covering(symbol.vma);
    }
    return std::nullopt;
  }

  const elf::LocatedImage& image_;
  SharedElf debug_file_;
  SharedElf mini_debug_info_;
  SymbolIndex symbols_;
  SourceNames source_names_{symbols_};
  PltStubs stubs_;
  std::unique_ptr<GoTable> go_table_;
  unwind::UnwindTable unwind_table_;
  std::optional<DwarfIndex> dwarf_;
  std::optional<DwarfIndex> exact_dwarf_;
};

class FileNamer final : public Namer {
 public:
  // `segments` lead to the addresses that the file's symbols have.
  FileNamer(elf::LocatedImage image, std::vector<Segment> segments, elf::Placement placement,
            profile::FrameKind kind, bool is_frugal = false)
      : image_(std::move(image)),
        segments_(std::move(segments)),
        placement_(std::move(placement)),
        kind_(kind),
        is_frugal_(is_frugal) {}

  profile::Names name(FileOffset offset, bool is_return_address, const Warn& warn) override {
    warn_ = &warn;
    profile::Names names = look_up(is_return_address ? offset - 1 : offset);
    warn_ = nullptr;
    names.kind = kind_;
    return names;
  }

  SourceAnswer as_compiled(FileOffset offset, const Warn& warn) override {
    const auto vma = to_vma(segments_, offset);
    warn_ = &warn;
    SourceAnswer answer = vma ? sources().as_compiled(*vma, forward_warning_) : SourceAnswer();
    warn_ = nullptr;
    return answer;
  }

 private:
  NameSources& sources() {
    return sources_ ? *sources_ : sources_.emplace(image_, placement_, is_frugal_, forward_warning_);
  }

  profile::Names look_up(FileOffset offset) {
    const auto vma = to_vma(segments_, offset);
    if (!vma) return {};
    std::optional<Vma> start;
    profile::Names names = sources().at(*vma, start);
    if (sources().were_overwritten()) {
      warn_once(
          fmt::format("{} or its debug file was overwritten while in use, so some of its code has no names",
                      image_.search.image_path));
      return {};
    }
    if (start) names.function_start = to_offset(segments_, *start);
    return names;
  }

  void warn_once(const std::string& message) {
    constexpr size_t kMaxWarnings = 8;
    if (warned_.size() < kMaxWarnings && warned_.insert(message).second && *warn_) (*warn_)(message);
  }

  elf::LocatedImage image_;
  std::vector<Segment> segments_;
  elf::Placement placement_;
  profile::FrameKind kind_;
  bool is_frugal_;
  std::optional<NameSources> sources_;
  const Warn* warn_ = nullptr;  // of the call in progress
  Warn forward_warning_ = [this](const std::string& message) { warn_once(message); };
  absl::flat_hash_set<std::string> warned_;
};

}  // namespace

std::unique_ptr<Namer> make_elf_namer(elf::LocatedImage image, bool is_frugal) {
  std::vector<Segment> segments(image.file->segments().begin(), image.file->segments().end());
  return std::make_unique<FileNamer>(std::move(image), std::move(segments), elf::Placement(),
                                     profile::FrameKind::native, is_frugal);
}

std::unique_ptr<Namer> make_elf_namer(elf::LocatedImage image, std::vector<Segment> segments) {
  return std::make_unique<FileNamer>(std::move(image), std::move(segments), elf::Placement(),
                                     profile::FrameKind::native);
}

std::unique_ptr<Namer> make_kernel_file_namer(KernelFile file) {
  if (file.image.file->is_relocatable()) {
    for (Segment& segment : file.segments) segment.vma = elf::kPlacementBase + segment.offset.value;
  }
  return std::make_unique<FileNamer>(std::move(file.image), std::move(file.segments),
                                     std::move(file.placement), profile::FrameKind::kernel);
}

}  // namespace locus::symbolize
