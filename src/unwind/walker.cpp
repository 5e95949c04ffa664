// The walk. Nearly every frame is left by a compact rule, which follows only SP, FP and the PC. When a
// row then needs another register, the frames since the last full set are walked again with whole rows.
#include "unwind/walker.h"

#include <algorithm>

#include "unwind/code_scan.h"
#include "unwind/evaluator.h"
#include "unwind/generated_rules.h"
#include "unwind/landmarks.h"
#include "unwind/saved_sp.h"
#include "unwind/stack_switch.h"

namespace locus::unwind {
namespace {

constexpr Step kStepped{Step::Kind::stepped};

constexpr Step ended(StackEnd why) { return {Step::Kind::ended, why}; }

Step step_for(Outcome outcome) {
  switch (outcome) {
    case Outcome::stepped:
      return kStepped;
    case Outcome::outermost:
      return ended(StackEnd::complete);
    case Outcome::off_the_copy:
      return ended(StackEnd::truncated);
    default:
      return ended(StackEnd::bad_frame);
  }
}

class Walk {
 public:
  Walk(const arch::Arch& arch, const arch::Registers& registers, Bytes stack, Target& target,
       std::vector<Frame>& frames)
      : arch_(arch),
        stack_{registers.values[arch.sp], stack},
        cursor_{arch, stack_, registers},
        target_(target),
        frames_(frames),
        first_fp_(registers.has(arch.fp) ? registers.values[arch.fp] : 0),
        has_all_registers_((registers.known & arch.callee_saved) == arch.callee_saved),
        checkpoint_{registers} {}

  StackEnd run() {
    const StackEnd end = take_frames();
    if (end != StackEnd::complete) target_.on_cut(cause_ != CutCause::unknown ? cause_ : usual_cause(end));
    return end;
  }

 private:
  // A frame for which every register that can be known was.
  struct Checkpoint {
    arch::Registers registers;
    size_t frame = 0;
    bool pc_is_return_address = false;
    bool sp_is_exact = true;
  };

  StackEnd take_frames() {
    const Code* code = target_.find_code(pc());
    enter(code, rule_in(code));
    for (bool is_resumed = false;;) {
      prefetch_stack();
      const Step step = is_resumed ? leave_resumed_frame() : leave_frame();
      if (step.kind != Step::Kind::stepped) {
        if (step.cause != CutCause::unknown) cause_ = step.cause;
        return step.end;
      }
      code = find_next_code();
      CompactRule rule = rule_in(code);
      is_resumed = false;
      if (must_check_ && rule.kind != CompactRule::Kind::fiber_root && !is_believable(code)) {
        is_resumed = code != nullptr && target_.resumes_frame(*code, pc());
        if (!is_resumed) return StackEnd::no_unwind_info;
      } else if (code == nullptr || rule.kind == CompactRule::Kind::no_return_address) {
        if (ends_fiber(code)) return StackEnd::complete;
        code = leave_by_second_opinion();
        if (code == nullptr) return StackEnd::bad_frame;
        rule = rule_in(code);
      }
      if (frames_.size() == kMaxFrames) return cut(StackEnd::truncated, CutCause::frame_limit).end;
      enter(code, rule);
      if (target_.knows_rest(frames_.back(), frames_.size() - 1)) return StackEnd::complete;
    }
  }

  Step cut(StackEnd end, CutCause cause) {
    cause_ = cause;
    return ended(end);
  }

  CutCause usual_cause(StackEnd end) const {
    if (end == StackEnd::truncated) return CutCause::copy_limit;
    if (code_ == nullptr) return CutCause::unknown;
    if (code_->generated) return CutCause::generated_code;
    if (table_ == nullptr) return CutCause::unreadable_image;
    if (end == StackEnd::bad_frame) return CutCause::wrong_table;
    return table_->has_tables() ? CutCause::gap_in_tables : CutCause::no_tables;
  }

  // A library starts a fiber with no return address, or a false one, since its function never returns.
  // That is zero, a function, or a mark such as 0xdeadbeef. Anything else may be damage.
  [[gnu::noinline]] bool ends_fiber(const Code* returned_to) {
    if (returned_to == nullptr && pc().value != 0 && (pc().value >> 16 & 0xffff) != 0xdead) return false;
    const Frame& frame = frames_.back();
    return table_ != nullptr &&
           table_->never_returns({Vma(frame.address.value - code_->bias), frame.is_return_address});
  }

  [[gnu::always_inline]] CompactRule rule_in(const Code* code) const {
    UnwindTable* table = code == code_ ? table_ : table_of(code);
    return table != nullptr ? table->rule_at(site_in(*code)) : CompactRule{};
  }

  UnwindTable* table_of(const Code* code) const {
    return code != nullptr && code->table != nullptr && code->table->arch() == &arch_ ? code->table : nullptr;
  }

  RuntimeAddress pc() const { return RuntimeAddress(cursor_.registers.pc); }
  Site site_in(const Code& code) const { return {Vma(pc().value - code.bias), cursor_.pc_is_return_address}; }

  // The copy is seldom in this CPU's cache, and each read of it would wait for the one before.
  void prefetch_stack() {
    constexpr uint64_t kAhead = 1024;
    constexpr size_t kCacheLine = 64;
    const uint64_t at =
        std::min<uint64_t>(cursor_.registers.values[arch_.sp] - stack_.start, stack_.bytes.size());
    const auto until = static_cast<size_t>(std::min<uint64_t>(at + kAhead, stack_.bytes.size()));
    for (prefetched_ = std::max(prefetched_, static_cast<size_t>(at)); prefetched_ < until;
         prefetched_ += kCacheLine) {
      __builtin_prefetch(stack_.bytes.data() + prefetched_);
    }
  }

  [[gnu::always_inline]] void enter(const Code* code, CompactRule rule) {
    if (code != code_) {
      code_ = code;
      table_ = table_of(code);
    }
    rule_ = rule;
    must_check_ = false;
    Frame& frame = frames_.emplace_back();
    frame.address = pc();
    frame.is_return_address = cursor_.pc_is_return_address;
    frame.handle = code != nullptr ? code->handle : nullptr;
    frame.sp = cursor_.registers.values[arch_.sp];
    frame.fp = cursor_.registers.has(arch_.fp) ? cursor_.registers.values[arch_.fp] : 0;
  }

  const Code* find_code(RuntimeAddress address) {
    const bool is_same = code_ != nullptr && address >= code_->start && address < code_->end;
    return is_same ? code_ : target_.find_code(address);
  }

  // A signature starts above the highest bit of an address, which depends on how the kernel was built.
  // The stack lies near the top of the address space, so the narrowest width that holds it is tried first.
  const Code* find_next_code() {
    if (!arch_.signs_return_addresses) return find_code(pc());
    const uint64_t in_use = stack_.start | frames_.front().address.value;
    uint64_t tried = 0;
    for (const unsigned width : {39, 42, 47, 48, 52}) {
      const uint64_t address = pc().value & ((uint64_t{1} << width) - 1);
      if (in_use >> width != 0 || address == tried) continue;
      if (const Code* code = find_code(RuntimeAddress(address))) {
        cursor_.registers.pc = address;
        return code;
      }
      tried = address;
    }
    return nullptr;
  }

  bool is_believable(const Code* code) const {
    return code != nullptr && (code->table == nullptr || !cursor_.pc_is_return_address ||
                               code->table->can_be_return_address(site_in(*code).pc));
  }

  bool is_file_return_address(RuntimeAddress address) {
    const Code* code = target_.find_known_code(address);
    return code != nullptr && code->table != nullptr &&
           code->table->can_be_return_address(Vma(address.value - code->bias));
  }

  // Hand-written code can push without telling its table, as glibc's memcpy for i386 does.
  [[gnu::noinline]] const Code* leave_by_second_opinion() {
    const size_t current = frames_.size() - 1;
    if (table_ == nullptr || checkpoint_.frame > current) return nullptr;
    if (checkpoint_.frame == current) {
      restore(checkpoint_);
    } else if (!recover_registers()) {
      return nullptr;
    }
    const std::optional<Row> row = table_->second_opinion(site_in(*code_));
    if (!row || apply(*row) != Outcome::stepped) return nullptr;
    const Code* code = find_next_code();
    set_checkpoint(frames_.size());
    return is_believable(code) ? code : nullptr;
  }

  Step leave_frame() {
    if (table_ == nullptr) return leave_without_table();
    const CompactRule rule = rule_;
    if (rule.kind == CompactRule::Kind::fiber_root) frames_.back().is_return_address = false;
    if (rule.kind == CompactRule::Kind::outermost || rule.kind == CompactRule::Kind::fiber_root)
      return ended(StackEnd::complete);
    if (rule.kind == CompactRule::Kind::none) return ended(StackEnd::no_unwind_info);
    const bool is_done = rule.kind != CompactRule::Kind::general && sp_is_exact_ &&
                         (arch_.word_size == 8 ? try_compact<uint64_t>(rule) : try_compact<uint32_t>(rule));
    if (!is_done) return leave_by_table();
    must_check_ = rule.is_from_instructions;
    return kStepped;
  }

  // Handles only a step that goes well. The evaluator does the others, and finds the reason for a failure.
  template <typename Word>
  bool try_compact(CompactRule rule) {
    arch::Registers& registers = cursor_.registers;
    const unsigned base = rule.kind == CompactRule::Kind::from_sp ? arch_.sp : arch_.fp;
    if (!registers.has(base)) return false;
    const uint64_t sp = registers.values[arch_.sp];
    const uint64_t cfa = registers.values[base] + rule.cfa_offset;
    if (!is_plausible_frame(sp, cfa, cursor_.pc_is_return_address) || sp < stack_.start ||
        cfa - stack_.start > stack_.bytes.size()) {
      return false;
    }
    const auto is_in_frame = [&](int64_t slot) {
      return static_cast<uint64_t>(-slot) * sizeof(Word) <= cfa - sp;
    };
    const auto load = [&](ptrdiff_t slot) {
      Word word;
      std::memcpy(&word, stack_.bytes.data() + (cfa - stack_.start) + slot * ptrdiff_t{sizeof(Word)},
                  sizeof(Word));
      return word;
    };
    if (!is_in_frame(rule.return_address_slot) || !is_in_frame(rule.fp_slot) ||
        (rule.return_address_slot == 0 && !registers.has(arch_.return_address))) {
      return false;
    }
    const uint64_t next_pc = rule.return_address_slot != 0 ? load(rule.return_address_slot)
                                                           : registers.values[arch_.return_address];
    registers.pc = arch_.has_thumb ? next_pc & ~uint64_t{1} : next_pc;
    registers.known &= 1U << arch_.fp;
    if (rule.fp_slot != 0) registers.set(arch_.fp, load(rule.fp_slot));
    registers.set(arch_.sp, cfa);
    cursor_.pc_is_return_address = true;
    return true;
  }

  [[gnu::noinline]] Step leave_by_table() {
    const Row* row = table_->row_at(site_in(*code_));
    if (row == nullptr) return ended(StackEnd::no_unwind_info);
    if (row->kind == Row::Kind::rewritten) return cut(StackEnd::no_unwind_info, CutCause::rewritten_frame);
    if (row->kind == Row::Kind::stack_switch) {
      const bool is_whole = cross_stack_switch(cursor_, first_fp_, *code_, target_, frames_);
      return is_whole ? ended(StackEnd::complete) : cut(StackEnd::truncated, CutCause::other_stack);
    }
    const Outcome outcome = apply(*row);
    if (outcome == Outcome::nonsense && frames_.size() == 1) {
      const auto other = row_by_second_saved_sp(
          *row, cursor_, [&](RuntimeAddress address) { return is_file_return_address(address); });
      if (other) return conclude(*other, apply(*other));
    }
    if (outcome != Outcome::missing_register) return conclude(*row, outcome);
    // Recovering looks up other rows, which may empty the table's cache.
    const Row copy = *row;
    return conclude(copy, recover_registers() ? apply(copy) : outcome);
  }

  Outcome apply(const Row& row) {
    const bool needs_sp = !sp_is_exact_ && row.cfa.base == arch_.sp && row.kind == Row::Kind::call;
    const Outcome outcome = needs_sp ? apply_from_frame_record(row) : apply_row(row, cursor_);
    // With a link register, the frame record can be anywhere in the frame: it does not show where that ends.
    if (outcome == Outcome::stepped) {
      sp_is_exact_ = row.origin != Row::Origin::frame_pointer || !arch_.has_link_register;
    }
    return outcome;
  }

  // Finds the CFA without SP, from the place that the row gives for the record that FP points at.
  Outcome apply_from_frame_record(Row row) {
    const RegisterRule fp = row.registers[arch_.fp];
    const RegisterRule above{RegisterRule::Kind::at_offset, fp.value < 0 ? fp.value + arch_.word_size : 0};
    if (fp.kind != above.kind || fp.value == INT32_MIN || row.registers[row.return_column] != above) {
      return Outcome::nonsense;
    }
    row.cfa = {arch_.fp, -fp.value};
    return apply_row(row, cursor_);
  }

  Step conclude(const Row& row, Outcome outcome) {
    // The kernel points a handler's return address at the trampoline, which no call precedes.
    if (row.kind == Row::Kind::signal) frames_.back().is_return_address = false;
    if (outcome == Outcome::missing_register && !has_all_registers_) cause_ = CutCause::missing_registers;
    // A signal's handler can have a stack of its own.
    if (outcome != Outcome::stepped && !stack_.word_at(cursor_.registers.values[arch_.sp] - 1, 1) &&
        frames_.size() > 1 && !frames_.back().is_return_address) {
      return cut(StackEnd::truncated, CutCause::other_stack);
    }
    if (row.origin == Row::Origin::table) return step_for(outcome);
    must_check_ = true;
    if (outcome == Outcome::stepped || outcome == Outcome::outermost) return step_for(outcome);
    // FP may hold anything, unless it has just led to this frame.
    const bool is_sure = row.origin != Row::Origin::frame_pointer || last_fp_frame_ + 1 == frames_.size() - 1;
    return ended(outcome == Outcome::off_the_copy && is_sure ? StackEnd::truncated
                                                             : StackEnd::no_unwind_info);
  }

  // Walks from the checkpoint to the current frame again, keeping all registers. False if none are gained.
  bool recover_registers() {
    const size_t current = frames_.size() - 1;
    if (checkpoint_.frame == current) return false;
    restore(checkpoint_);
    for (size_t index = checkpoint_.frame; index < current; ++index) {
      cursor_.registers.pc = frames_[index].address.value;
      const Code* code = find_code(pc());
      const Row* row =
          code != nullptr && code->table != nullptr ? code->table->row_at(site_in(*code)) : nullptr;
      if (row == nullptr || apply(*row) != Outcome::stepped) return false;
    }
    cursor_.registers.pc = frames_.back().address.value;
    set_checkpoint(current);
    return true;
  }

  void restore(const Checkpoint& checkpoint) {
    cursor_.registers = checkpoint.registers;
    cursor_.pc_is_return_address = checkpoint.pc_is_return_address;
    sp_is_exact_ = checkpoint.sp_is_exact;
  }

  void set_checkpoint(size_t frame) {
    checkpoint_ = {cursor_.registers, frame, cursor_.pc_is_return_address, sp_is_exact_};
  }

  [[gnu::noinline]] Step leave_without_table() {
    Step step;
    if (code_ != nullptr && code_->generated) step = target_.step_generated(cursor_, frames_.back());
    if (step.kind == Step::Kind::declined) {
      GeneratedRules* rules =
          code_ != nullptr && code_->generated ? target_.generated_rules(frames_.size() - 1) : nullptr;
      step = rules != nullptr && signal_frame_at_sp() == nullptr ? leave_generated(*rules) : guess();
    } else {
      sp_is_exact_ = true;
    }
    set_checkpoint(frames_.size());
    return step;
  }

  [[gnu::noinline]] Step leave_resumed_frame() {
    frames_.back().is_return_address = false;
    const Step step = guess();
    set_checkpoint(frames_.size());
    return step;
  }

  Step leave_generated(GeneratedRules& rules) {
    if (const Row* found = rules.row_at(arch_, site_in(*code_), target_)) {
      const Row row = *found;
      const Outcome outcome = try_generated_row(rules, row);
      if (outcome == Outcome::stepped || outcome == Outcome::off_the_copy) return step_for(outcome);
    }
    if (rules.keeps_frame_pointer()) return guess();
    const std::optional<Row> row = rules.row_to_known_entry(cursor_, *code_, target_);
    return row && try_generated_row(rules, *row) == Outcome::stepped ? kStepped
                                                                     : ended(StackEnd::no_unwind_info);
  }

  // Steps only if that leads to a return address.
  Outcome try_generated_row(GeneratedRules& rules, const Row& row) {
    const Checkpoint before{cursor_.registers, 0, cursor_.pc_is_return_address, sp_is_exact_};
    const bool needs_register = !cursor_.registers.has(row.cfa.base);
    Outcome outcome = needs_register && !recover_registers() ? Outcome::missing_register : apply(row);
    if (outcome == Outcome::stepped) {
      const Code* code = find_next_code();
      // A runtime may point a return address at a stub, to catch the return.
      const bool is_checked = code == nullptr || !code->generated || uses_frame_record(arch_, row);
      if (is_believable(code) && (is_checked || rules.follows_call(arch_, pc()))) {
        if (code != nullptr && code->table != nullptr && row.cfa.base == arch_.sp)
          rules.learn_entry(pc(), row);
        return outcome;
      }
      outcome = Outcome::nonsense;
    }
    restore(before);
    return outcome;
  }

  Step guess() {
    if (const arch::SignalTrampoline* trampoline = signal_frame_at_sp()) {
      const Row row = signal_row(arch_, *trampoline);
      return conclude(row, apply(row));
    }
    if (!arch_.has_frame_records) return ended(StackEnd::no_unwind_info);
    if (is_frameless_leaf()) {
      const Row row{
          .origin = Row::Origin::frame_pointer, .return_column = arch_.return_address, .cfa = {arch_.sp}};
      return conclude(row, apply(row));
    }
    const arch::Registers& registers = cursor_.registers;
    const uint64_t fp = registers.has(arch_.fp) ? registers.values[arch_.fp] : 0;
    if (fp % arch_.word_size != 0 || fp < registers.values[arch_.sp]) return ended(StackEnd::no_unwind_info);
    if (!fp_row_) fp_row_ = frame_pointer_row(arch_);
    const Step step = conclude(*fp_row_, apply(*fp_row_));
    last_fp_frame_ = frames_.size() - 1;
    return step;
  }

  const arch::SignalTrampoline* signal_frame_at_sp() const {
    for (const arch::SignalTrampoline& trampoline : arch_.signal_trampolines) {
      const uint64_t address = cursor_.registers.values[arch_.sp] + trampoline.magic_offset;
      if (trampoline.magic != 0 && stack_.word_at(address, 4) == trampoline.magic) return &trampoline;
    }
    return nullptr;
  }

  // For a file that could not be read, such as another machine's vDSO. A link register that leads out of
  // the file is no leftover of a call from it; if the frame record differs, that is the caller's own.
  bool is_frameless_leaf() const {
    const arch::Registers& registers = cursor_.registers;
    if (!arch_.has_link_register || code_ == nullptr || code_->generated || !registers.has(arch_.fp) ||
        !registers.has(arch_.return_address)) {
      return false;
    }
    const uint64_t link = registers.values[arch_.return_address];
    return (link < code_->start.value || link >= code_->end.value) &&
           stack_.word_at(registers.values[arch_.fp] + arch_.word_size, arch_.word_size) != link;
  }

  const arch::Arch& arch_;
  const StackCopy stack_;
  Cursor cursor_;
  Target& target_;
  std::vector<Frame>& frames_;

  const Code* code_ = nullptr;  // of the current frame
  UnwindTable* table_ = nullptr;
  bool sp_is_exact_ = true;  // else it is a lower bound
  bool must_check_ = false;  // the last step was not by a table
  size_t prefetched_ = 0;
  size_t last_fp_frame_ = kMaxFrames;
  uint64_t first_fp_;
  bool has_all_registers_;  // the sample had
  CutCause cause_ = CutCause::unknown;
  CompactRule rule_;  // of the current frame, if it has a table
  Checkpoint checkpoint_;
  std::optional<Row> fp_row_;
};

}  // namespace

Step step_by_table(UnwindTable& table, Vma vma, Cursor& cursor) {
  const Row* row = table.arch() == &cursor.arch ? table.row_at({vma}) : nullptr;
  return row != nullptr ? step_for(apply_row(*row, cursor)) : Step{};
}

StackEnd walk(const arch::Arch& arch, const arch::Registers& registers, Bytes stack, Target& target,
              std::vector<Frame>& frames) {
  frames.clear();
  return Walk(arch, registers, stack, target, frames).run();
}

}  // namespace locus::unwind
