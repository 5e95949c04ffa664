// Evaluates rows, and the DWARF expressions (DWARF 5, 2.5) that are allowed in them.
#include "unwind/evaluator.h"

#include <dwarf.h>

#include <algorithm>
#include <bit>

namespace locus::unwind {
namespace {

// Reads the frame that is being left. A read that fails gives 0, and the first reason is kept.
class FrameReader {
 public:
  explicit FrameReader(const Cursor& cursor) : cursor_(cursor) {}

  const arch::Arch& arch() const { return cursor_.arch; }
  bool ok() const { return outcome_ == Outcome::stepped; }
  Outcome outcome() const { return outcome_; }

  uint64_t fail(Outcome why) {
    if (ok()) outcome_ = why;
    return 0;
  }

  uint64_t wrap(uint64_t value) const { return arch().word_size == 4 ? value & UINT32_MAX : value; }

  uint64_t in_register(uint64_t number) {
    if (number == arch().pc) return cursor_.registers.pc;
    if (number >= arch::Registers::kCount) return fail(Outcome::nonsense);
    const auto index = static_cast<unsigned>(number);
    return cursor_.registers.has(index) ? cursor_.registers.values[index] : fail(Outcome::missing_register);
  }

  uint64_t in_memory(uint64_t address, unsigned size) {
    const uint64_t at = address - cursor_.stack.start;
    const Bytes copy = cursor_.stack.bytes;
    if (size > sizeof(uint64_t)) return fail(Outcome::nonsense);
    if (at > copy.size() || copy.size() - at < size) {
      const bool is_near = address - cursor_.registers.values[arch().sp] <= kMaxFrameSize;
      return fail(is_near ? Outcome::off_the_copy : Outcome::nonsense);
    }
    // A copy of a size that the compiler does not know takes longer than all the rest of a step.
    ByteReader reader(copy.subspan(static_cast<size_t>(at)));
    if (size == 4 || size == 8) return reader.word(size);
    uint64_t value = 0;
    std::memcpy(&value, copy.data() + at, size);
    return value;
  }

 private:
  const Cursor& cursor_;
  Outcome outcome_ = Outcome::stepped;
};

class ExpressionMachine {
 public:
  ExpressionMachine(FrameReader& frame, const Row& row, int32_t offset)
      : frame_(frame), code_(row.expression_at(offset)) {}

  uint64_t run(std::optional<uint64_t> cfa) {
    constexpr int kMaxOperations = 1000;
    if (cfa) push(*cfa);
    for (int count = 0; count < kMaxOperations && !code_.at_end() && frame_.ok(); ++count)
      execute(code_.u8());
    return code_.ok() && code_.at_end() ? pop() : frame_.fail(Outcome::nonsense);
  }

 private:
  void push(uint64_t value) {
    if (depth_ == stack_.size()) return code_.set_failed();
    stack_[depth_++] = frame_.wrap(value);
  }
  uint64_t pop() { return depth_ > 0 ? stack_[--depth_] : frame_.fail(Outcome::nonsense); }
  uint64_t pick(size_t index) {
    return index < depth_ ? stack_[depth_ - 1 - index] : frame_.fail(Outcome::nonsense);
  }

  int64_t as_signed(uint64_t value) const {
    return frame_.arch().word_size == 4 ? static_cast<int32_t>(value) : static_cast<int64_t>(value);
  }

  void execute(uint8_t opcode) {
    if (const std::optional<uint64_t> value = produce(opcode)) return push(*value);
    switch (opcode) {
      case DW_OP_nop:
        return;
      case DW_OP_drop:
        pop();
        return;
      case DW_OP_swap:
        return rotate(2);
      case DW_OP_rot:
        return rotate(3);
      case DW_OP_skip:
      case DW_OP_bra: {
        const auto distance = code_.read<int16_t>();
        if (opcode == DW_OP_skip || pop() != 0) code_.seek(uint64_t{code_.position()} + distance);
        return;
      }
      default: {
        const uint64_t right = pop();
        push(combine(opcode, pop(), right));
      }
    }
  }

  // Moves the top value below the next `count` - 1.
  void rotate(size_t count) {
    if (depth_ < count) return code_.set_failed();
    std::rotate(stack_.data() + depth_ - count, stack_.data() + depth_ - 1, stack_.data() + depth_);
  }

  // The operations that push one value, and take at most one.
  std::optional<uint64_t> produce(uint8_t opcode) {
    if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31) return opcode - DW_OP_lit0;
    if (opcode >= DW_OP_reg0 && opcode <= DW_OP_reg31) return frame_.in_register(opcode - DW_OP_reg0);
    if ((opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31) || opcode == DW_OP_bregx) {
      const uint64_t base =
          frame_.in_register(opcode == DW_OP_bregx ? code_.uleb128() : opcode - DW_OP_breg0);
      return base + code_.sleb128();
    }
    switch (opcode) {
      case DW_OP_dup:
        return pick(0);
      case DW_OP_over:
        return pick(1);
      case DW_OP_pick:
        return pick(code_.u8());
      case DW_OP_deref:
        return frame_.in_memory(pop(), frame_.arch().word_size);
      case DW_OP_deref_size:
        return frame_.in_memory(pop(), code_.u8());
      case DW_OP_abs:
        return as_signed(pick(0)) < 0 ? 0 - pop() : pop();
      case DW_OP_neg:
        return 0 - pop();
      case DW_OP_not:
        return ~pop();
      case DW_OP_plus_uconst:
        return pop() + code_.uleb128();
      default:
        return constant(opcode);
    }
  }

  std::optional<uint64_t> constant(uint8_t opcode) {
    switch (opcode) {
      case DW_OP_const1u:
        return code_.u8();
      case DW_OP_const1s:
        return code_.read<int8_t>();
      case DW_OP_const2u:
        return code_.u16();
      case DW_OP_const2s:
        return code_.read<int16_t>();
      case DW_OP_const4u:
        return code_.u32();
      case DW_OP_const4s:
        return code_.read<int32_t>();
      case DW_OP_const8u:
      case DW_OP_const8s:
        return code_.u64();
      case DW_OP_constu:
        return code_.uleb128();
      case DW_OP_consts:
        return code_.sleb128();
      default:
        return std::nullopt;
    }
  }

  uint64_t combine(uint8_t opcode, uint64_t left, uint64_t right) {
    switch (opcode) {
      case DW_OP_and:
        return left & right;
      case DW_OP_or:
        return left | right;
      case DW_OP_xor:
        return left ^ right;
      case DW_OP_plus:
        return left + right;
      case DW_OP_minus:
        return left - right;
      case DW_OP_mul:
        return left * right;
      case DW_OP_div:
        if (as_signed(right) == -1) return 0 - left;
        return right != 0 ? as_signed(left) / as_signed(right) : frame_.fail(Outcome::nonsense);
      case DW_OP_mod:
        return right != 0 ? left % right : frame_.fail(Outcome::nonsense);
      case DW_OP_shl:
        return right < 64 ? left << right : 0;
      case DW_OP_shr:
        return right < 64 ? left >> right : 0;
      case DW_OP_shra:
        return as_signed(left) >> std::min<uint64_t>(right, 63);
      default:
        return compare(opcode, as_signed(left), as_signed(right)) ? 1 : 0;
    }
  }

  bool compare(uint8_t opcode, int64_t left, int64_t right) {
    switch (opcode) {
      case DW_OP_eq:
        return left == right;
      case DW_OP_ne:
        return left != right;
      case DW_OP_lt:
        return left < right;
      case DW_OP_le:
        return left <= right;
      case DW_OP_gt:
        return left > right;
      case DW_OP_ge:
        return left >= right;
      default:
        code_.set_failed();
        return false;
    }
  }

  FrameReader& frame_;
  ByteReader code_;
  std::array<uint64_t, 64> stack_;
  size_t depth_ = 0;
};

uint64_t find_cfa(const Row& row, FrameReader& frame) {
  if (row.cfa.base == CfaRule::kExpression)
    return ExpressionMachine(frame, row, row.cfa.offset).run(std::nullopt);
  uint64_t base = frame.in_register(row.cfa.base);
  if (row.cfa.through) base = frame.in_memory(frame.wrap(base + *row.cfa.through), frame.arch().word_size);
  return frame.wrap(base + row.cfa.offset);
}

// The value that register `number` has in the next frame.
uint64_t recover(const Row& row, unsigned number, uint64_t cfa, FrameReader& frame) {
  const arch::Arch& arch = frame.arch();
  const RegisterRule rule = row.registers[number];
  uint64_t address = frame.wrap(cfa + rule.value);
  switch (rule.kind) {
    case RegisterRule::Kind::same:
      return number == arch.pc ? frame.fail(Outcome::nonsense) : frame.in_register(number);
    case RegisterRule::Kind::undefined:
      return frame.fail(Outcome::nonsense);
    case RegisterRule::Kind::is_offset:
      return address;
    case RegisterRule::Kind::in_register:
      return frame.in_register(static_cast<uint32_t>(rule.value));
    case RegisterRule::Kind::is_expression:
      return ExpressionMachine(frame, row, rule.value).run(cfa);
    case RegisterRule::Kind::at_expression:
      address = ExpressionMachine(frame, row, rule.value).run(cfa);
      break;
    case RegisterRule::Kind::at_offset:
      break;
  }
  // Compilers do not say that an epilogue has popped a register. Its slot then lies below SP.
  const bool is_popped = address < frame.in_register(arch.sp) && number != arch.pc;
  return is_popped ? frame.in_register(number) : frame.in_memory(address, arch.word_size);
}

// A handler on its own stack can have interrupted any other, but not a frame that the walk has passed.
bool is_plausible_interruption(const Cursor& cursor, uint64_t next_sp) {
  return next_sp < cursor.stack.start || next_sp > cursor.registers.values[cursor.arch.sp];
}

}  // namespace

Outcome apply_row(const Row& row, Cursor& cursor) {
  const arch::Arch& arch = cursor.arch;
  arch::Registers& now = cursor.registers;
  // Register 0 holds a system call's result on every architecture.
  const bool is_new_thread = row.kind == Row::Kind::thread_fork && now.has(0) && now.values[0] == 0;
  if (row.kind == Row::Kind::outermost || is_new_thread) return Outcome::outermost;
  if (row.kind == Row::Kind::stack_switch) return Outcome::off_the_copy;
  if (row.kind == Row::Kind::rewritten) return Outcome::nonsense;

  FrameReader frame(cursor);
  const uint64_t sp = frame.in_register(arch.sp);
  const uint64_t cfa = find_cfa(row, frame);
  const bool has_sp_rule = row.registers[arch.sp].kind > RegisterRule::Kind::undefined;
  const uint64_t next_sp = has_sp_rule ? recover(row, arch.sp, cfa, frame) : cfa;
  const bool is_signal = row.kind == Row::Kind::signal;
  if (is_signal ? !is_plausible_interruption(cursor, next_sp)
                : !is_plausible_frame(sp, next_sp, cursor.pc_is_return_address)) {
    frame.fail(Outcome::nonsense);
  }
  const uint64_t pc = recover(row, row.return_column, cfa, frame);
  if (!frame.ok()) return frame.outcome();

  // Rules read this frame's registers, so none changes before all are worked out.
  std::array<uint64_t, arch::Registers::kCount> recovered;
  uint32_t changed = 0;
  uint32_t lost = 0;
  for (unsigned number = 0; number < arch::Registers::kCount; ++number) {
    if (row.registers[number].kind == RegisterRule::Kind::same || number == row.return_column) continue;
    FrameReader attempt(cursor);
    recovered[number] = recover(row, number, cfa, attempt);
    changed |= 1U << number;
    if (!attempt.ok()) lost |= 1U << number;
  }
  // A table that leaves a scratch register alone vouches for it: assembly may keep its CFA in one.
  now.forget(arch.return_address);
  for (; changed != 0; changed &= changed - 1) {
    const auto number = static_cast<unsigned>(std::countr_zero(changed));
    now.set(number, recovered[number]);
  }
  now.known &= ~lost;
  now.set(arch.sp, next_sp);
  now.pc = arch.has_thumb ? pc & ~uint64_t{1} : pc;
  cursor.pc_is_return_address = !is_signal;
  return Outcome::stepped;
}

}  // namespace locus::unwind
