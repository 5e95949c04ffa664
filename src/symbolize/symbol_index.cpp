#include "symbolize/symbol_index.h"

#include <elf.h>

#include <tuple>

#include "base/sorted_ranges.h"

namespace locus::symbolize {
namespace {

constexpr size_t kMaxAliases = 64;

// ARM's $a, $t, $x and $d mark kinds of content, and .L labels are a compiler's own.
bool is_marker(std::string_view name) {
  return name.empty() || name.starts_with('$') || name.starts_with(".L");
}

// Lower is better: malloc before __libc_malloc, and free before the obsolete cfree@GLIBC_2.2.5.
auto alias_rank(const elf::Symbol& symbol, std::string_view name) {
  const bool is_obsolete =
      name.find('@') != std::string_view::npos && name.find("@@") == std::string_view::npos;
  name = name.substr(0, name.find('@'));
  // The vDSO's own names tell its functions from libc's.
  const bool is_vdso = name.starts_with("__vdso_") || name.starts_with("__kernel_");
  return std::tuple(!is_vdso, is_obsolete, name.starts_with("__GI_"), symbol.type == STT_NOTYPE,
                    name.find_first_not_of('_'), symbol.binding == STB_LOCAL, name.size(), name);
}

}  // namespace

SymbolIndex::SymbolIndex(const std::vector<const elf::ElfFile*>& files, const elf::Placement& placement) {
  for (const elf::ElfFile* file : files) add(*file, elf::SymbolList::full(*file), placement);
  // MiniDebugInfo leaves out what .dynsym has.
  add(*files[0], elf::SymbolList::dynamic(*files[0]), placement);
  sort_by_start(sized_);
  sort_by_start(labels_);
}

void SymbolIndex::add(const elf::ElfFile& file, const elf::SymbolList& list,
                      const elf::Placement& placement) {
  const auto list_number = static_cast<uint32_t>(lists_.size());
  lists_.push_back(list);
  const auto sections = file.sections();
  const auto placed =
      file.is_relocatable() ? elf::section_addresses(file, placement) : std::vector<uint64_t>();
  const bool has_thumb_bit = file.arch() != nullptr && file.arch()->id == arch::ArchId::armv7;
  for (uint32_t index = 0; index < list.size(); ++index) {
    const elf::Symbol symbol = list[index];
    const bool is_function = symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC;
    const elf::Section* section = symbol.section < sections.size() ? &sections[symbol.section] : nullptr;
    const bool is_in_code = section != nullptr && (section->flags & SHF_EXECINSTR) != 0;
    if (symbol.section == SHN_UNDEF) continue;
    if (!is_function && (symbol.type != STT_NOTYPE || !is_in_code || is_marker(list.name(symbol)))) continue;
    if (file.is_relocatable() && (section == nullptr || placed[symbol.section] == 0)) continue;

    const uint64_t base = file.is_relocatable() ? placed[symbol.section] : 0;
    const uint64_t start = base + (symbol.vma.value & ~uint64_t{has_thumb_bit && is_function});
    if (symbol.size != 0) {
      sized_.push_back({{start, start + symbol.size}, list_number, index});
    } else if (is_in_code) {
      labels_.push_back({{start, base + section->vma.value + section->size}, list_number, index});
    }
    has_local_functions_ |= is_function && symbol.binding == STB_LOCAL;
  }
  file.release(list.entries());
}

std::optional<FunctionSymbol> SymbolIndex::best_alias(const std::vector<Entry>& entries, const Entry* last,
                                                      Vma vma) const {
  if (last == nullptr) return std::nullopt;
  std::optional<decltype(alias_rank({}, {}))> best;
  const auto end = static_cast<size_t>(last - entries.data()) + 1;
  for (size_t position = end - std::min(end, kMaxAliases); position < end; ++position) {
    const Entry& entry = entries[position];
    if (entry.range.start != last->range.start || vma.value >= entry.range.end) continue;
    const elf::Symbol symbol = lists_[entry.list][entry.index];
    const auto rank = alias_rank(symbol, lists_[entry.list].name(symbol));
    if (!std::get<std::string_view>(rank).empty() && (!best || rank < *best)) best = rank;
  }
  if (!best) return std::nullopt;
  return FunctionSymbol{std::get<std::string_view>(*best), Vma(last->range.start)};
}

std::optional<FunctionSymbol> SymbolIndex::covering(Vma vma) const {
  return best_alias(sized_, find_holder(sized_, vma.value), vma);
}

std::vector<Alias> SymbolIndex::aliases_covering(Vma vma) const {
  std::vector<Alias> aliases;
  const Entry* last = find_holder(sized_, vma.value);
  const size_t end = last == nullptr ? 0 : static_cast<size_t>(last - sized_.data()) + 1;
  for (size_t position = end - std::min(end, kMaxAliases); position < end; ++position) {
    const Entry& entry = sized_[position];
    if (entry.range.start != sized_[end - 1].range.start || entry.range.end != sized_[end - 1].range.end)
      continue;
    const elf::Symbol symbol = lists_[entry.list][entry.index];
    aliases.push_back({lists_[entry.list].name(symbol), symbol.type, symbol.binding});
  }
  return aliases;
}

void SymbolIndex::for_each_symbol(absl::FunctionRef<void(const elf::Symbol&, std::string_view)> visit) const {
  for (const elf::SymbolList& list : lists_) {
    for (size_t index = 0; index < list.size(); ++index) visit(list[index], list.name(list[index]));
  }
}

std::optional<FunctionSymbol> SymbolIndex::label_before(Vma vma) const {
  const Entry* label = find_holder(labels_, vma.value);
  if (label == nullptr) return std::nullopt;
  const auto next = std::partition_point(sized_.begin(), sized_.end(), [&](const Entry& entry) {
    return entry.range.start < label->range.start;
  });
  if (next != sized_.end() && next->range.start <= vma.value) return std::nullopt;
  if (covering(Vma(label->range.start))) return std::nullopt;  // a label inside a function ends with it
  return best_alias(labels_, label, vma);
}

}  // namespace locus::symbolize
