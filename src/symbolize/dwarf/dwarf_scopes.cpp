#include "symbolize/dwarf/dwarf_scopes.h"

#include <dwarf.h>

#include "base/disk_cache.h"
#include "base/sorted_ranges.h"

namespace locus::symbolize {

ScopeName follow_name(DwarfUnit& unit, ScopeName name) {
  constexpr int kMaxReferences = 16;
  for (int followed = 0; unit.holds(name.continues_at); ++followed) {
    const auto entry = unit.entry_at(name.continues_at);
    name.continues_at = {};
    if (!entry || followed == kMaxReferences) break;
    const std::string_view linkage = unit.text(entry->get(Attribute::linkage_name));
    if (!name.is_linkage && !linkage.empty()) name = {linkage, {}, name.first_line, true};
    if (name.text.empty()) name.text = unit.text(entry->get(Attribute::name));
    // A definition has a line only if that is not its declaration's.
    if (name.first_line == 0) name.first_line = static_cast<uint32_t>(entry->number(Attribute::decl_line));
    if (!name.is_linkage || name.first_line == 0)
      name.continues_at = unit.reference(entry->get(Attribute::origin));
  }
  return name;
}

class ScopeIndex::Builder {
 public:
  Builder(DwarfUnit& unit, ScopeIndex& index) : unit_(unit), index_(index), reader_(unit.entries()) {}

  bool build() {
    constexpr size_t kMaxDepth = 4096;
    std::vector<Context> open = {Context{}};
    while (!reader_.at_end() && !open.empty()) {
      const size_t position = reader_.position();
      const uint64_t code = reader_.uleb128();
      if (code == 0) {
        open.pop_back();
        continue;
      }
      const Abbreviation* abbreviation = unit_.abbreviations().find(code);
      if (abbreviation == nullptr || open.size() > kMaxDepth) return false;
      const bool has_children = abbreviation->has_children;
      const Context context = visit(*abbreviation, position, open.back());
      if (has_children) open.push_back(context);
    }
    return reader_.ok();
  }

 private:
  // What an entry lies in.
  struct Context {
    uint32_t scope = kNoScope;
    uint32_t function = 0;
  };

  // Returns the context of the entry's children.
  Context visit(const Abbreviation& abbreviation, size_t position, Context context) {
    const bool is_function = abbreviation.tag == DW_TAG_subprogram;
    const bool is_call = abbreviation.tag == DW_TAG_inlined_subroutine && context.scope != kNoScope;
    if (!is_function && !is_call && abbreviation.fixed_size) {
      reader_.skip(*abbreviation.fixed_size);
      return context;
    }
    entry_.read(reader_, abbreviation, unit_.encoding());
    if (!is_function && !is_call) return context;
    unit_.ranges(entry_, ranges_);
    if (is_function && ranges_.empty()) return {};

    const auto scope = static_cast<uint32_t>(index_.scopes_.size());
    const FormValue* call_file = entry_.get(Attribute::call_file);
    index_.scopes_.push_back({is_call ? context.scope : kNoScope,
                              name_at(position),
                              {call_file ? static_cast<uint32_t>(call_file->number) : UINT32_MAX,
                               static_cast<uint32_t>(entry_.number(Attribute::call_line))},
                              static_cast<uint32_t>(entry_.number(Attribute::discriminator))});
    if (is_function) {
      context.function = static_cast<uint32_t>(index_.functions_.size());
      index_.functions_.push_back({ranges_[0].start, static_cast<uint32_t>(index_.inlined_.size())});
    }
    for (const AddressRange& range : ranges_) {
      (is_call ? index_.inlined_ : index_.outer_).push_back({range, scope, context.function});
    }
    index_.functions_[context.function].end_inlined = static_cast<uint32_t>(index_.inlined_.size());
    return {scope, context.function};
  }

  // The name of entry_, which is at `position`. The inlined calls of one function share theirs.
  uint32_t name_at(size_t position) {
    EntryReference start = unit_.reference(entry_.get(Attribute::origin));
    if (entry_.get(Attribute::name) || entry_.get(Attribute::linkage_name) ||
        entry_.get(Attribute::decl_line)) {
      const FormValue self{DW_FORM_ref_udata, position};
      start = unit_.reference(&self);
    }
    const auto [known, is_new] =
        known_names_.try_emplace(std::pair(start.file, start.offset), index_.names_.size());
    if (!is_new) return known->second;
    ScopeName name = follow_name(unit_, {{}, start});
    const std::string_view unit_text = as_text(unit_.bytes());
    if (std::greater_equal<>()(name.text.data(), unit_text.data()) &&
        std::less<>()(name.text.data(), unit_text.data() + unit_text.size())) {
      const bool has_room = unit_.file().afford(name.text.size());
      name.text = index_.copied_names_.emplace_back(has_room ? name.text : "");
    }
    index_.names_.push_back(name);
    return known->second;
  }

  DwarfUnit& unit_;
  ScopeIndex& index_;
  ByteReader reader_;
  DwarfEntry entry_;
  std::vector<AddressRange> ranges_;
  absl::flat_hash_map<std::pair<DwarfFile*, uint64_t>, uint32_t> known_names_;
};

ScopeIndex::ScopeIndex(DwarfUnit& unit) {
  if (!Builder(unit, *this).build()) unit.file().report_damage("debug entries");
  unit.file().elf().release(unit.bytes());
  sort_by_start(outer_);
  scopes_.shrink_to_fit();
  inlined_.shrink_to_fit();
  names_.shrink_to_fit();
}

ScopeIndex::ScopeIndex(ByteReader& saved, DwarfFile& file) {
  read_array(saved, scopes_);
  read_array(saved, functions_);
  read_array(saved, outer_);
  read_array(saved, inlined_);
  std::vector<SavedName> names;
  read_array(saved, names);
  read_array(saved, copied_names_.emplace_back());
  ByteReader texts(as_bytes(copied_names_.back()));
  names_.reserve(names.size());
  for (const SavedName& name : names) {
    DwarfFile* next = name.file == 1 ? &file : name.file == 2 ? file.supplement : nullptr;
    names_.push_back({as_text(texts.bytes(name.length)),
                      {next, name.continues_at},
                      name.first_line,
                      name.is_linkage != 0});
  }
}

uint64_t ScopeIndex::size_of_names() const {
  uint64_t size = 0;
  for (const ScopeName& name : names_) size += name.text.size();
  return size;
}

void ScopeIndex::save(std::string& out, const DwarfFile& file) const {
  append_array(out, scopes_);
  append_array(out, functions_);
  append_array(out, outer_);
  append_array(out, inlined_);
  std::vector<SavedName> names;
  std::string texts;
  for (const ScopeName& name : names_) {
    const DwarfFile* next = name.continues_at.file;
    names.push_back({name.continues_at.offset, static_cast<uint32_t>(name.text.size()), name.first_line,
                     next == nullptr ? 0U
                     : next == &file ? 1U
                                     : 2U,
                     name.is_linkage});
    texts += name.text;
  }
  append_array(out, names);
  append_array(out, texts);
}

ScopeIndex::Chain ScopeIndex::at(uint64_t address) const {
  const ScopeRange* outer = find_holder(outer_, address);
  if (outer == nullptr) return {};
  const Function& function = functions_[outer->function];
  uint32_t scope = outer->scope;
  for (uint32_t index = function.end_inlined; index > function.first_inlined; --index) {
    const ScopeRange& call = inlined_[index - 1];
    if (call.range.holds(address) && call.function == outer->function) {
      scope = call.scope;
      break;
    }
  }
  Chain chain{.entry = function.entry};
  for (; scope != kNoScope; scope = scopes_[scope].parent) chain.scopes.push_back(scopes_[scope]);
  return chain;
}

}  // namespace locus::symbolize
