// Chooses among an image's sources of rows, address by address, and caches the result.
#include "unwind/unwind_table.h"

#include <absl/container/flat_hash_map.h>
#include <elf.h>

#include <algorithm>
#include <map>

#include "unwind/code_scan.h"
#include "unwind/go_table.h"
#include "unwind/landmarks.h"
#include "unwind/row_source.h"

namespace locus::unwind {
namespace {

// In order of preference. Go's own table knows more than its .debug_frame, and .ARM.exidx knows least.
enum Source : uint8_t { kEhFrame, kGoTable, kDebugFrame, kExidx, kDebugFile, kSourceCount };

// A cache that reaches its limit starts afresh: about 6 MB of rules, and 2 MB of rows.
constexpr size_t kMaxRules = 200'000;
constexpr size_t kMaxRows = 7'000;

uint64_t key_of(Site site) { return site.pc.value * 2 + (site.is_return_address ? 1 : 0); }

// Cheaper than the default, which is on the path of every frame.
struct SiteHash {
  size_t operator()(uint64_t key) const { return static_cast<size_t>(key * 0x9e3779b97f4a7c15 >> 32); }
};

}  // namespace

class UnwindTable::State {
 public:
  State(std::shared_ptr<const elf::ElfFile> file, DebugFileLoader load_debug_file)
      : arch_(file ? file->arch() : nullptr),
        file_(std::move(file)),
        load_debug_file_(std::move(load_debug_file)) {}
  State(const arch::Arch& arch, std::string eh_frame, Vma address)
      : arch_(&arch), generated_(std::move(eh_frame)), generated_address_(address) {}

  const arch::Arch* arch() const { return arch_; }

  std::string version() {
    if (!file_ || file_->version().empty() || file_->was_overwritten()) return "";
    if (source(kDebugFile) == nullptr) return file_->version();
    return debug_file_->version().empty() ? "" : file_->version() + " " + debug_file_->version();
  }

  CompactRule rule_at(Site site) {
    const auto found = rules_.find(key_of(site));
    return found != rules_.end() ? found->second : add_rule(site);
  }

  const Row* row_at(Site site) {
    auto found = rows_.find(key_of(site));
    if (found == rows_.end()) {
      if (rows_.size() == kMaxRows) rows_.clear();
      const std::optional<Row> row = compile(site);
      found = rows_.emplace(key_of(site), row ? std::make_unique<Row>(*row) : nullptr).first;
    }
    return found->second.get();
  }

  std::optional<CodeRange> range_at(Vma vma) {
    for (unsigned index = 0; index < kSourceCount; ++index) {
      const std::optional<CodeRange> entry = entry_from(index, vma);
      if (entry && entry->contains(vma)) return entry;
    }
    return std::nullopt;
  }

  std::optional<CodeRange> function_at(Vma vma) {
    if (const std::optional<CodeRange> entry = range_at(vma)) return entry;
    const std::optional<SweptFunction> function = swept_function_at(vma);
    return function ? std::optional(function->range) : std::nullopt;
  }

  // The start files and the linker bring a few entries to a program that was built without.
  bool has_tables() {
    constexpr int kFewEntries = 8;
    if (has_tables_) return *has_tables_;
    int count = 0;
    for (unsigned index = 0; index < kSourceCount && count <= kFewEntries; ++index) {
      for (auto entry = entry_from(index, Vma()); entry && count <= kFewEntries;
           entry = entry_from(index, entry->end))
        ++count;
    }
    if (count > kFewEntries) return has_tables_.emplace(true);
    const std::optional<Vma> main = file_ ? file_->symbol_address("main") : std::nullopt;
    return has_tables_.emplace(main && range_at(*main));
  }

  GoTable* go_table() { return static_cast<GoTable*>(source(kGoTable)); }

  std::optional<Row> second_opinion(Site site) const {
    if (!file_ || arch_ == nullptr) return std::nullopt;
    const std::optional<Row> row =
        infer_row(*file_, *arch_, site, [] { return std::optional<SweptFunction>(); });
    return row && row->origin == Row::Origin::instructions ? row : std::nullopt;
  }

  bool never_returns(Site site) {
    const std::optional<CodeRange> function = can_decode() ? range_at(site.lookup_address()) : std::nullopt;
    if (!function) return false;
    const auto [known, is_new] = never_returns_.try_emplace(function->start.value);
    if (is_new) {
      // gccgo's goroutines start here. It has an epilogue, since the compiler cannot see that it never gets
      // there.
      known->second = unwind::never_returns(code_of(*file_), *arch_, *function) ||
                      file_->symbol_address("runtime.kickoff") == function->start;
    }
    return known->second;
  }

  bool can_be_return_address(Vma vma) const {
    if (!file_ || arch_ == nullptr) return true;
    return arch_->ends_with_call(code_before(*file_, vma, 8)) ||
           signal_trampoline_at(*file_, *arch_, {vma, true}) != nullptr;
  }

  void for_each_row(CodeRange range, const std::function<void(const Row&)>& visit) {
    for (Vma at = range.start; at < range.end;) {
      const Vma before = at;
      visit_tables(at, range.end, [&](const Row& row, Vma end) {
        // A row is large, and nearly all can be passed on as they are.
        if (row.range.start == at && row.range.end == end) {
          visit(row);
        } else {
          Row part = row;
          part.range = {at, end};
          visit(part);
        }
        at = end;
      });
      if (at == before) at = next_boundary(at, range.end);
    }
  }

  void for_each_row_in_gaps(CodeRange range, const std::function<void(const Row&)>& visit) {
    constexpr uint64_t kUsualAlignment = 16;
    if (!can_decode()) return;
    for (Vma at = range.start; at < range.end;) {
      const Vma boundary = next_boundary(at, range.end);
      // Most gaps are only padding.
      const bool is_gap = boundary - at > kUsualAlignment && !range_at(at);
      while (is_gap && at < boundary) {
        const std::optional<SweptFunction> function = swept_function_at(at);
        if (function && acts_as_entry(*function))
          visit_rows_since_entry(code_of(*file_), *arch_, function->range, visit);
        at = function ? function->range.end : at + kUsualAlignment;
      }
      at = boundary;
    }
  }

 private:
  bool acts_as_entry(const SweptFunction& function) const {
    if (function.is_surely_entry) return true;
    const auto path =
        find_path_to_return(code_of(*file_), *arch_, {function.range.start}, {.passes_calls = false});
    return path && has_empty_frame(*arch_, path->row);
  }

  // ARMv7's code is mixed with data, and can only be read from a known instruction on.
  bool can_decode() const { return file_ && arch_ != nullptr && !arch_->has_thumb; }

  [[gnu::noinline]] CompactRule add_rule(Site site) {
    if (rules_.size() == kMaxRules) rules_.clear();
    const std::optional<Row> row = compile(site);
    CompactRule rule = row ? compact(*arch_, *row) : CompactRule{};
    if (site.is_return_address && (!row || row->kind == Row::Kind::call) && !follows_call(site.pc)) {
      rule = {.kind = is_fiber_root(site.pc) ? CompactRule::Kind::fiber_root
                                             : CompactRule::Kind::no_return_address};
    } else if (row && rule.kind == CompactRule::Kind::general && rows_.size() < kMaxRows) {
      rows_.try_emplace(key_of(site), std::make_unique<Row>(*row));
    }
    return rules_[key_of(site)] = rule;
  }

  // True where it cannot be told. Go's signal handler makes calls seem to come from any instruction.
  bool follows_call(Vma pc) {
    if (!can_decode()) return true;
    const Bytes before = code_before(*file_, pc, 8);
    if (arch_->ends_with_call(before) ||
        std::all_of(before.begin(), before.end(), [](uint8_t byte) { return byte == 0; }))
      return true;
    const std::optional<CodeRange> go_function = entry_from(kGoTable, pc);
    return go_function && go_function->contains(pc);
  }

  bool is_fiber_root(Vma pc) {
    const std::optional<Row> row = table_row(kEhFrame, pc);
    if (row && row->kind == Row::Kind::outermost) return row->range.start == pc;
    const std::optional<CodeRange> entry = range_at(pc);
    return is_fiber_exit(*file_, *arch_, pc, entry ? std::optional(entry->end) : std::nullopt);
  }

  std::optional<SweptFunction> swept_function_at(Vma vma) {
    if (!can_decode()) return std::nullopt;
    auto gap = gaps_.upper_bound(vma);
    if (gap == gaps_.end() || gap->second.start > vma) {
      const std::optional<CodeRange> range = gap_around(vma);
      if (!range) return std::nullopt;
      gap = gaps_
                .insert_or_assign(range->end,
                                  Gap{range->start, sweep_functions(code_of(*file_), *arch_, *range)})
                .first;
    }
    const std::vector<SweptFunction>& functions = gap->second.functions;
    const size_t index =
        count_leading(functions.size(), [&](size_t i) { return functions[i].range.end <= vma; });
    return index < functions.size() && functions[index].range.contains(vma) ? std::optional(functions[index])
                                                                            : std::nullopt;
  }

  // The code around `vma` that has no unwind entries, within its section. A long one is taken in parts,
  // since samples wait while it is decoded.
  std::optional<CodeRange> gap_around(Vma vma) {
    constexpr uint64_t kPart = 1 << 20;
    const auto sections = file_->sections();
    const auto section = std::find_if(sections.begin(), sections.end(), [&](const elf::Section& each) {
      return (each.flags & SHF_EXECINSTR) != 0 && vma - each.vma < each.size;
    });
    if (section == sections.end() || range_at(vma)) return std::nullopt;
    const Vma end = next_boundary(vma, section->vma + section->size);
    // The gap starts at the lowest address whose next boundary is `end`.
    const Vma start =
        section->vma + count_leading(static_cast<size_t>(vma - section->vma), [&](size_t offset) {
          return next_boundary(section->vma + offset, end) < end;
        });
    const Vma part = start + (vma - start) / kPart * kPart;
    return CodeRange{part, std::min(end, part + kPart)};
  }

  std::optional<Row> compile(Site site) {
    const Vma vma = site.lookup_address();
    if (entry().contains(vma)) return Row{.kind = Row::Kind::outermost};
    std::optional<Row> row;
    unsigned index = 0;
    while (index < kSourceCount && !(row = table_row(index, vma))) ++index;
    if (!file_ || arch_ == nullptr) return row;

    // Where a table describes a trampoline at all, it may leave out the interrupted frame.
    if (!row || row->kind == Row::Kind::signal) {
      if (const auto* trampoline = signal_trampoline_at(*file_, *arch_, site))
        return signal_row(*arch_, *trampoline);
    }
    if (!row && is_thread_root(*file_, *arch_, site)) return Row{.kind = Row::Kind::outermost};
    if (!row) row = infer_row(*file_, *arch_, site, [&] { return swept_function_at(vma); });
    if (row && row->lands_exceptions && is_about_to_land(code_of(*file_), *arch_, site.pc))
      return Row{.kind = Row::Kind::rewritten};
    if (row && row->kind == Row::Kind::stack_switch && !site.is_return_address && can_decode())
      return go_table()->row_outside_switch(site.pc).value_or(*row);
    if (row && row->kind == Row::Kind::call && !site.is_return_address)
      refine_interrupted(*row, index, site.pc);
    return row;
  }

  void correct_table(Row& row, Vma pc) const {
    constexpr uint64_t kLongestPrologue = 16;
    // The tables of longjmp and setcontext describe the frame that they go to, which never called them.
    const RegisterRule::Kind sp = row.registers[arch_->sp].kind;
    if (sp == RegisterRule::Kind::in_register || sp == RegisterRule::Kind::at_offset) {
      const bool is_own_frame = row.cfa.base == arch_->sp || row.cfa.base == arch_->fp;
      if (!is_own_frame) row = {.kind = Row::Kind::rewritten};
    } else if (has_empty_frame(*arch_, row) && row.range.end - row.range.start >= kLongestPrologue) {
      row = correct_empty_frame(*file_, *arch_, pc).value_or(row);
    }
  }

  void refine_interrupted(Row& row, unsigned index, Vma pc) {
    if (index == kExidx) {
      const std::optional<Row> exact = row_between_calls(*file_, *arch_, pc, *source(kExidx));
      if (exact && (exact->cfa != row.cfa || exact->registers != row.registers)) row = *exact;
    }
    if (row.origin == Row::Origin::table && index != kGoTable && index != kExidx) correct_table(row, pc);
    if (row.kind != Row::Kind::call) return;
    // On x86, clone's table stops short of the system call. On ARM it goes on, and is wrong in the child.
    const auto is_outermost = [&](Vma vma) {
      const std::optional<Row> there = table_row(kEhFrame, vma);
      return there ? there->kind == Row::Kind::outermost : is_thread_root(*file_, *arch_, {vma});
    };
    if ((index == kSourceCount || arch_->has_link_register) &&
        branches_to_root(*file_, *arch_, pc, is_outermost)) {
      row.kind = Row::Kind::thread_fork;
    }
  }

  // Visits rows from `at` on, of the best source that has one there, until a better source starts.
  void visit_tables(Vma at, Vma limit, absl::FunctionRef<void(const Row&, Vma end)> visit) {
    if (entry().contains(at)) return visit({.kind = Row::Kind::outermost}, std::min(entry().end, limit));
    if (entry().start > at) limit = std::min(limit, entry().start);
    bool found = false;
    for (unsigned index = 0; index < kSourceCount && !found; ++index) {
      if (source(index) == nullptr) continue;
      source(index)->visit_rows(at, [&](const Row& row) {
        found = true;
        visit(row, std::min(row.range.end, limit));
        return row.range.end < limit;
      });
      const std::optional<CodeRange> next = found ? std::nullopt : entry_from(index, at);
      if (next && next->start > at) limit = std::min(limit, next->start);
    }
  }

  // The first address above `at` where an entry of any source starts or ends.
  Vma next_boundary(Vma at, Vma limit) {
    if (entry().start > at) limit = std::min(limit, entry().start);
    for (unsigned index = 0; index < kSourceCount; ++index) {
      const std::optional<CodeRange> next = entry_from(index, at);
      if (next && next->end > at) limit = std::min(limit, next->start > at ? next->start : next->end);
    }
    return limit;
  }

  std::optional<Row> table_row(unsigned index, Vma vma) {
    return source(index) != nullptr ? source(index)->row_at(vma) : std::nullopt;
  }

  std::optional<CodeRange> entry_from(unsigned index, Vma vma) {
    return source(index) != nullptr ? source(index)->entry_from(vma) : std::nullopt;
  }

  // The code at the image's entry point; empty if there is none.
  CodeRange entry() {
    if (entry_) return *entry_;
    if (!file_ || arch_ == nullptr || !is_started_by_kernel(*file_, *arch_)) return entry_.emplace();
    const std::optional<CodeRange> function = entry_from(kEhFrame, file_->entry());
    // i386's vDSO looks like a loader, but its entry point is the system call stub, which returns.
    const bool is_program = file_->program_header(PT_INTERP) || !file_->program_header(PT_DYNAMIC);
    if (is_program && function && function->start == file_->entry()) return entry_.emplace(*function);
    return entry_.emplace(entry_code(*file_, *arch_).value_or(CodeRange{}));
  }

  RowSource* source(unsigned index) {
    std::optional<std::unique_ptr<RowSource>>& slot = sources_[index];
    if (!slot) slot = open(index);
    return slot->get();
  }

  std::unique_ptr<RowSource> open(unsigned index) {
    if (arch_ == nullptr) return nullptr;
    if (!file_)
      return index == kEhFrame ? open_eh_frame(*arch_, as_bytes(generated_), generated_address_) : nullptr;
    switch (index) {
      case kEhFrame:
        return open_eh_frame(*arch_, *file_);
      case kGoTable:
        return GoTable::open(*arch_, *file_);
      case kDebugFrame:
        return open_debug_frame(*arch_, *file_);
      case kExidx:
        return open_exidx(*arch_, *file_);
      default:
        return open_debug_file();
    }
  }

  std::unique_ptr<RowSource> open_debug_file() {
    if (load_debug_file_) debug_file_ = load_debug_file_();
    std::unique_ptr<RowSource> table = debug_file_ ? open_debug_frame(*arch_, *debug_file_) : nullptr;
    if (!table) debug_file_.reset();
    return table;
  }

  absl::flat_hash_map<uint64_t, CompactRule, SiteHash> rules_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Row>> rows_;

  const arch::Arch* arch_;
  std::shared_ptr<const elf::ElfFile> file_;
  DebugFileLoader load_debug_file_;
  std::shared_ptr<const elf::ElfFile> debug_file_;
  std::string generated_;
  Vma generated_address_;
  // Each is filled when first needed.
  std::array<std::optional<std::unique_ptr<RowSource>>, kSourceCount> sources_;
  std::optional<CodeRange> entry_;
  std::optional<bool> has_tables_;
  absl::flat_hash_map<uint64_t, bool> never_returns_;  // by the function's start
  struct Gap {
    Vma start;
    std::vector<SweptFunction> functions;
  };
  std::map<Vma, Gap> gaps_;  // by their ends
};

UnwindTable::UnwindTable(std::shared_ptr<const elf::ElfFile> file, DebugFileLoader load_debug_file)
    : state_(std::make_unique<State>(std::move(file), std::move(load_debug_file))) {}
UnwindTable::UnwindTable(const arch::Arch& arch, std::string eh_frame, Vma address)
    : state_(std::make_unique<State>(arch, std::move(eh_frame), address)) {}
UnwindTable::~UnwindTable() = default;

const arch::Arch* UnwindTable::arch() const { return state_->arch(); }
std::string UnwindTable::version() { return state_->version(); }
std::optional<CodeRange> UnwindTable::range_at(Vma vma) { return state_->range_at(vma); }
CompactRule UnwindTable::rule_at(Site site) { return state_->rule_at(site); }
const Row* UnwindTable::row_at(Site site) { return state_->row_at(site); }
std::optional<Row> UnwindTable::second_opinion(Site site) const { return state_->second_opinion(site); }
bool UnwindTable::never_returns(Site site) { return state_->never_returns(site); }
std::optional<CodeRange> UnwindTable::function_at(Vma vma) { return state_->function_at(vma); }
bool UnwindTable::has_tables() { return state_->has_tables(); }
GoTable* UnwindTable::go_table() { return state_->go_table(); }
bool UnwindTable::can_be_return_address(Vma vma) const { return state_->can_be_return_address(vma); }

void UnwindTable::for_each_row(CodeRange range, const std::function<void(const Row&)>& visit) {
  state_->for_each_row(range, visit);
}

void UnwindTable::for_each_row_in_gaps(CodeRange range, const std::function<void(const Row&)>& visit) {
  state_->for_each_row_in_gaps(range, visit);
}

}  // namespace locus::unwind
