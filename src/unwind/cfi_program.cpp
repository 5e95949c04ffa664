// Runs the DW_CFA_ instructions of a CIE and an FDE (DWARF 5, 6.4.2).
#include <dwarf.h>

#include <algorithm>
#include <vector>

#include "unwind/cfi_entry.h"

namespace locus::unwind {
namespace {

class CfiMachine {
 public:
  CfiMachine(const CfiSection& section, const Cie& cie) : section_(section), cie_(cie) {
    row_.return_column = cie.return_column;
    row_.cfa.base = kNoCfa;
    row_.expressions = section.bytes;
  }

  void run(const Fde& fde, Vma from, RowVisitor visit) {
    for (program_ = cie_.program; !program_.at_end();) execute();
    if (!program_.ok()) return;
    initial_ = row_.registers;

    program_ = fde.program;
    for (location_ = fde.range.start; location_ < fde.range.end;) {
      const Vma start = location_;
      while (location_ == start && !program_.at_end()) execute();
      if (!program_.ok() || location_ < start) return;
      if (location_ == start) location_ = fde.range.end;
      if (location_ <= from) continue;
      row_.range = {start, std::min(location_, fde.range.end)};
      row_.kind = kind_of_row();
      // Register 0 carries the exception to its handler. No other function has a reason to save it.
      row_.lands_exceptions |= row_.kind == Row::Kind::call && !section_.arch.has_thumb &&
                               row_.registers[0].kind == Kind::at_offset;
      if ((row_.cfa.base == kNoCfa && row_.kind != Row::Kind::outermost) || !visit(row_)) return;
    }
  }

 private:
  using Kind = RegisterRule::Kind;
  static constexpr uint8_t kNoCfa = arch::Registers::kCount;
  static constexpr size_t kMaxRemembered = 64;
  static constexpr uint8_t kNegateRaStateWithPc = 0x2c;

  Row::Kind kind_of_row() const {
    if (row_.registers[row_.return_column].kind == Kind::undefined) return Row::Kind::outermost;
    return cie_.is_signal_frame ? Row::Kind::signal : Row::Kind::call;
  }

  void execute() {
    const uint8_t opcode = program_.u8();
    const uint8_t operand = opcode & 0x3f;
    switch (opcode & 0xc0) {
      case DW_CFA_advance_loc:
        return advance(operand);
      case DW_CFA_offset:
        return set(operand, Kind::at_offset, factored(program_.uleb128()));
      case DW_CFA_restore:
        return restore(operand);
      default:
        if (!execute_cfa_rule(opcode) && !execute_control(opcode)) execute_register_rule(opcode);
    }
  }

  bool execute_control(uint8_t opcode) {
    switch (opcode) {
      case DW_CFA_set_loc:
        location_ = Vma(section_.read_pointer(program_, cie_.pointer_encoding));
        return true;
      case DW_CFA_advance_loc1:
        advance(program_.u8());
        return true;
      case DW_CFA_advance_loc2:
        advance(program_.u16());
        return true;
      case DW_CFA_advance_loc4:
        advance(program_.u32());
        return true;
      case DW_CFA_remember_state:
        if (remembered_.size() == kMaxRemembered) program_.set_failed();
        remembered_.push_back(row_);
        return true;
      case DW_CFA_restore_state:
        if (remembered_.empty()) {
          program_.set_failed();
        } else {
          remembered_.back().lands_exceptions = row_.lands_exceptions;
          row_ = remembered_.back();
          remembered_.pop_back();
        }
        return true;
      case DW_CFA_GNU_args_size:
        program_.uleb128();
        return true;
      // The last two say whether the return address is signed. The walker strips it either way.
      case DW_CFA_nop:
      case DW_CFA_AARCH64_negate_ra_state:
      case kNegateRaStateWithPc:
        return true;
      default:
        return false;
    }
  }

  bool execute_cfa_rule(uint8_t opcode) {
    switch (opcode) {
      case DW_CFA_def_cfa:
        set_cfa_register();
        [[fallthrough]];
      case DW_CFA_def_cfa_offset:
        set_cfa_offset(program_.uleb128());
        return true;
      case DW_CFA_def_cfa_sf:
        set_cfa_register();
        [[fallthrough]];
      case DW_CFA_def_cfa_offset_sf:
        set_cfa_offset(factored(program_.sleb128()));
        return true;
      case DW_CFA_def_cfa_register:
        set_cfa_register();
        return true;
      case DW_CFA_def_cfa_expression:
        if (row_.cfa.base != CfaRule::kExpression) offset_before_expression_ = row_.cfa.offset;
        row_.cfa = {CfaRule::kExpression, narrow(skip_expression())};
        return true;
      default:
        return false;
    }
  }

  void execute_register_rule(uint8_t opcode) {
    const uint64_t number = program_.uleb128();
    switch (opcode) {
      case DW_CFA_offset_extended:
        return set(number, Kind::at_offset, factored(program_.uleb128()));
      case DW_CFA_offset_extended_sf:
        return set(number, Kind::at_offset, factored(program_.sleb128()));
      case DW_CFA_GNU_negative_offset_extended:
        return set(number, Kind::at_offset, 0 - factored(program_.uleb128()));
      case DW_CFA_val_offset:
        return set(number, Kind::is_offset, factored(program_.uleb128()));
      case DW_CFA_val_offset_sf:
        return set(number, Kind::is_offset, factored(program_.sleb128()));
      case DW_CFA_restore_extended:
        return restore(number);
      case DW_CFA_undefined:
        return set(number, Kind::undefined, 0);
      case DW_CFA_same_value:
        return set(number, Kind::same, 0);
      case DW_CFA_register:
        return set(number, Kind::in_register, program_.uleb128());
      case DW_CFA_expression:
        return set(number, Kind::at_expression, skip_expression());
      case DW_CFA_val_expression:
        return set(number, Kind::is_expression, skip_expression());
      default:
        program_.set_failed();
    }
  }

  void advance(uint64_t units) { location_ = location_ + units * cie_.code_alignment; }
  uint64_t factored(uint64_t units) const { return units * static_cast<uint64_t>(cie_.data_alignment); }

  // Hand-written 32-bit code gives negative offsets modulo 2^32.
  int32_t narrow(uint64_t value) {
    const auto narrowed = static_cast<int32_t>(value);
    if (narrowed != static_cast<int64_t>(value) && section_.arch.word_size != 4) program_.set_failed();
    return narrowed;
  }

  uint64_t skip_expression() {
    const size_t position = program_.position();
    program_.skip(program_.uleb128());
    return position;
  }

  // Vector registers and the like, which have higher numbers, play no part in a walk.
  void set(uint64_t number, Kind kind, uint64_t value) {
    if (number < row_.registers.size()) row_.registers[static_cast<size_t>(number)] = {kind, narrow(value)};
  }

  void restore(uint64_t number) {
    if (number >= initial_.size()) return;
    row_.registers[static_cast<size_t>(number)] = initial_[static_cast<size_t>(number)];
  }

  // DWARF forbids going from an expression to a register alone, but assembly does, and libgcc then
  // uses the offset from before.
  void set_cfa_register() {
    if (row_.cfa.base == CfaRule::kExpression) row_.cfa.offset = offset_before_expression_;
    row_.cfa.base = static_cast<uint8_t>(std::min<uint64_t>(program_.uleb128(), kNoCfa));
  }

  void set_cfa_offset(uint64_t offset) {
    (row_.cfa.base == CfaRule::kExpression ? offset_before_expression_ : row_.cfa.offset) = narrow(offset);
  }

  const CfiSection& section_;
  const Cie& cie_;
  ByteReader program_;
  Vma location_;
  Row row_;
  int32_t offset_before_expression_ = 0;
  std::array<RegisterRule, arch::Registers::kCount> initial_{};
  std::vector<Row> remembered_;
};

}  // namespace

void run_cfi_program(const CfiSection& section, const Cie& cie, const Fde& fde, Vma from, RowVisitor visit) {
  CfiMachine(section, cie).run(fde, from, visit);
}

}  // namespace locus::unwind
