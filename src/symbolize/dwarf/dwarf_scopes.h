// One unit's functions and the calls inlined into them, indexed in one pass over its entries. The
// unit itself is not needed afterwards.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "symbolize/dwarf/dwarf_lines.h"

namespace locus::symbolize {

// A function's name is on its own entry, its abstract origin or its declaration. The linkage name
// is the one wanted, since it has the namespace and class.
struct ScopeName {
  std::string_view text;
  EntryReference continues_at;  // in another unit, which may have a better one
  uint32_t first_line = 0;
  bool is_linkage = false;
};

// Follows references for as long as they stay in `unit`. The text may point into the unit.
ScopeName follow_name(DwarfUnit& unit, ScopeName name);

class ScopeIndex {
 public:
  struct Scope {
    uint32_t parent = kNoScope;  // none for a function that is not inlined
    uint32_t name = 0;
    SourcePosition call;         // where it is inlined into its parent
    uint32_t discriminator = 0;  // of that call
  };
  struct Chain {
    std::vector<Scope> scopes;  // innermost first; empty if no function holds the address
    uint64_t entry = 0;         // of the outermost
  };

  ScopeIndex() = default;
  explicit ScopeIndex(DwarfUnit& unit);

  // For the disk cache. `file` is the unit's.
  ScopeIndex(ByteReader& saved, DwarfFile& file);
  void save(std::string& out, const DwarfFile& file) const;
  // That copies each name, though in the file thousands may share one text.
  uint64_t size_of_names() const;

  Chain at(uint64_t address) const;
  const ScopeName& name(const Scope& scope) const { return names_[scope.name]; }

 private:
  class Builder;
  static constexpr uint32_t kNoScope = UINT32_MAX;
  struct ScopeRange {
    AddressRange range;
    uint32_t scope = 0;
    uint32_t function = 0;
  };
  struct Function {
    uint64_t entry = 0;
    // Its part of inlined_, in which a call comes after the one that it is inlined into.
    uint32_t first_inlined = 0;
    uint32_t end_inlined = 0;
  };

  struct SavedName {
    uint64_t continues_at = 0;
    uint32_t length = 0;
    uint32_t first_line = 0;
    uint32_t file = 0;  // that it continues in: 1 for the unit's, 2 for the supplement
    uint32_t is_linkage = 0;
  };

  std::vector<Scope> scopes_;
  std::vector<Function> functions_;
  std::vector<ScopeRange> outer_;  // sorted
  std::vector<ScopeRange> inlined_;
  std::vector<ScopeName> names_;
  std::deque<std::string> copied_names_;  // names_ point into them
};

}  // namespace locus::symbolize
