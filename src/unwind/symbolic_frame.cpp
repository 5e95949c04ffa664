// The formulas of a SymbolicFrame, and how they become a row.
#include "unwind/symbolic_frame.h"

#include <algorithm>
#include <span>

namespace locus::unwind {

SymbolicFrame::SymbolicFrame(const arch::Arch& arch) : arch_(&arch), return_column_(arch.return_address) {
  for (size_t number = 0; number < registers_.size(); ++number) {
    registers_[number] = {Value::Kind::sum, static_cast<uint8_t>(number), 0};
  }
}

// A word loaded from the stack can be added to and used as an address, but only one level deep.
SymbolicFrame::Value SymbolicFrame::as_sum(Value value) {
  if (value.kind != Value::Kind::loaded) return value;
  return value.through ? Value{} : Value{Value::Kind::sum, value.base, 0, value.offset};
}

SymbolicFrame::Value SymbolicFrame::sum(unsigned number, int64_t addend) const {
  if (number >= registers_.size()) return {};
  return addend == 0 ? registers_[number] : address_at(number, addend);
}

SymbolicFrame::Value SymbolicFrame::address_at(unsigned number, int64_t addend) const {
  constexpr int64_t kLargestFrame = int64_t{1} << 28;
  Value value = number < registers_.size() ? as_sum(registers_[number]) : Value{};
  const int64_t offset = value.offset + addend;
  if (value.kind != Value::Kind::sum || offset > kLargestFrame || offset < -kLargestFrame) return {};
  value.offset = static_cast<int32_t>(offset);
  return value;
}

// An SP that is not known gets a name, so that what is pushed under it is found again.
void SymbolicFrame::set(unsigned number, Value value) {
  if (number >= registers_.size()) return;
  if (number == arch_->sp && value.kind == Value::Kind::unknown && next_unknown_sp_ != UINT8_MAX)
    value = {Value::Kind::sum, next_unknown_sp_++, 0};
  registers_[number] = value;
}

void SymbolicFrame::load(unsigned number, Value address) {
  Value content;
  if (address.kind == Value::Kind::sum && address.base < registers_.size()) {
    content = address;
    content.kind = Value::Kind::loaded;
  }
  for (const Store& each : std::span(stores_.data(), store_count_)) {
    if (each.address == address) content = each.content;
  }
  set(number, content);
  if (number == arch_->pc) return_column_ = arch_->pc;
}

bool SymbolicFrame::is_from_first_sp(Value value) const {
  return value.kind == Value::Kind::sum && value.base == arch_->sp && !value.through;
}

bool SymbolicFrame::is_on_stack(Value value) const {
  return value.kind == Value::Kind::sum &&
         (value.base == arch_->sp || value.has_base_of(as_sum(registers_[arch_->sp])));
}

void SymbolicFrame::store(unsigned number, Value address) {
  if (!is_on_stack(address)) return;
  const Value content = sum(number, 0);
  for (Store& each : std::span(stores_.data(), store_count_)) {
    if (each.address != address) continue;
    each.content = content;
    return;
  }
  if (content.kind != Value::Kind::unknown && store_count_ < stores_.size())
    stores_[store_count_++] = {address, content};
}

void SymbolicFrame::apply(const arch::Instruction& instruction) {
  const auto& transfer = instruction.transfer;
  if (transfer.count == 0 && instruction.move.to == arch::kNoRegister) return;
  const Value moved = sum(instruction.move.from, instruction.move.addend);
  Value address = address_at(transfer.base, transfer.offset);
  for (size_t index = 0; index < transfer.count; ++index, address.offset += arch_->word_size) {
    transfer.is_store ? store(transfer.registers[index], address) : load(transfer.registers[index], address);
  }
  // A pop into SP has loaded it.
  const bool has_loaded_it =
      !transfer.is_store && transfer.count == 1 && transfer.registers[0] == instruction.move.to;
  if (!has_loaded_it) set(instruction.move.to, moved);
}

void SymbolicFrame::apply(const Row& row) {
  const bool is_plain = row.kind == Row::Kind::call && !row.cfa.through;
  set(arch_->sp, is_plain ? address_at(row.cfa.base, row.cfa.offset) : Value{});
  for (unsigned number = 0; number < registers_.size(); ++number) {
    const RegisterRule rule = row.registers[number];
    if (rule.kind == RegisterRule::Kind::at_offset) {
      load(number, address_at(arch_->sp, rule.value));
    } else if (rule.kind != RegisterRule::Kind::same) {
      set(number, {});
    }
  }
  return_column_ = row.return_column;
}

void SymbolicFrame::pass_call() {
  for (unsigned number = 0; number < registers_.size(); ++number) {
    if (number != arch_->sp && !arch_->is_callee_saved(number)) registers_[number] = {};
  }
}

void SymbolicFrame::apply_return() {
  if (arch_->has_link_register) return;
  arch::Instruction pop;
  pop.access(false, arch_->sp, 0);
  pop.with(arch_->return_address);
  pop.set(arch_->sp, arch_->sp, arch_->word_size);
  apply(pop);
}

bool SymbolicFrame::apply_return_through(unsigned number, bool is_known_return) {
  Value popped = address_at(arch_->sp, -int64_t{arch_->word_size});
  if (arch_->has_link_register || number >= registers_.size() || popped.kind != Value::Kind::sum)
    return false;
  popped.kind = Value::Kind::loaded;
  if (registers_[number] != popped && !is_known_return) return false;
  registers_[arch_->return_address] = registers_[number];
  return true;
}

RegisterRule SymbolicFrame::rule_for(unsigned number, Value value, Value cfa) {
  if (value.kind == Value::Kind::loaded && value.has_base_of(cfa)) {
    return {RegisterRule::Kind::at_offset, value.offset - cfa.offset};
  }
  if (value.kind != Value::Kind::sum || value.offset != 0 || value.through ||
      value.base >= arch::Registers::kCount)
    return {RegisterRule::Kind::undefined};
  return value.base == number ? RegisterRule{} : RegisterRule{RegisterRule::Kind::in_register, value.base};
}

std::optional<Row> SymbolicFrame::row_at_start() const {
  const Value return_address = registers_[return_column_];
  // Only a signal frame restores both SP and the PC from memory.
  const bool is_signal =
      registers_[arch_->sp].kind == Value::Kind::loaded && return_column_ != arch_->return_address;
  if (is_signal) return std::nullopt;
  Value cfa = as_sum(registers_[arch_->sp]);
  // The call left its return address just below the caller's SP. The callee may move it, to drop arguments.
  const bool is_from_frame = return_address.base == arch_->sp || return_address.base == arch_->fp;
  if (!arch_->has_link_register && return_address.kind == Value::Kind::loaded && is_from_frame) {
    cfa = {Value::Kind::sum, return_address.base, return_address.offset + arch_->word_size,
           return_address.through};
  }
  if (cfa.kind != Value::Kind::sum || cfa.base >= registers_.size()) return std::nullopt;

  Row row{.origin = Row::Origin::instructions,
          .return_column = arch_->return_address,
          .cfa = {cfa.base, cfa.offset, cfa.through}};
  for (unsigned number = 0; number < registers_.size(); ++number) {
    if (arch_->is_callee_saved(number)) row.registers[number] = rule_for(number, registers_[number], cfa);
  }
  row.registers[row.return_column] = rule_for(row.return_column, return_address, cfa);
  const auto is_below_sp = [&](Value value) {
    return value.base == arch_->sp && !value.through && value.offset < 0;
  };
  if (is_below_sp(cfa) || is_below_sp(return_address) ||
      row.registers[row.return_column].kind == RegisterRule::Kind::undefined) {
    return std::nullopt;
  }
  return row;
}

std::optional<CfaRule> SymbolicFrame::cfa_since_entry() const {
  const int32_t entry_to_cfa = arch_->entry_to_cfa();
  const auto stores = std::span(stores_.data(), store_count_);
  const auto through = [&](unsigned number) {
    return CfaRule{static_cast<uint8_t>(number), entry_to_cfa - registers_[number].offset};
  };
  // A frame record is surer than SP, which a callee may have moved.
  const bool has_frame_record = std::any_of(stores.begin(), stores.end(), [&](const Store& each) {
    return each.address == registers_[arch_->fp] && each.content == Value{Value::Kind::sum, arch_->fp, 0};
  });
  if (has_frame_record && is_from_first_sp(registers_[arch_->fp])) return through(arch_->fp);
  if (is_from_first_sp(registers_[arch_->sp])) return through(arch_->sp);
  for (const Store& each : stores) {
    if (!is_from_first_sp(each.content) || !each.address.has_base_of(registers_[arch_->sp])) continue;
    return CfaRule{arch_->sp, entry_to_cfa - each.content.offset,
                   each.address.offset - registers_[arch_->sp].offset};
  }
  for (unsigned number = 0; number < registers_.size(); ++number) {
    if (arch_->is_callee_saved(number) && is_from_first_sp(registers_[number])) return through(number);
  }
  return std::nullopt;
}

std::optional<Row> SymbolicFrame::row_since_entry() const {
  const std::optional<CfaRule> cfa = cfa_since_entry();
  if (!cfa) return std::nullopt;
  Row row{.origin = Row::Origin::instructions, .return_column = arch_->return_address, .cfa = *cfa};
  const int32_t entry_to_cfa = arch_->entry_to_cfa();
  for (unsigned number = 0; number < registers_.size(); ++number) {
    if (!arch_->is_callee_saved(number) && number != arch_->return_address) continue;
    const Value original{Value::Kind::sum, static_cast<uint8_t>(number), 0};
    if (registers_[number] != original) row.registers[number].kind = RegisterRule::Kind::undefined;
    // The first store of a register is the one that saves it.
    for (size_t index = store_count_; index > 0; --index) {
      const Store& each = stores_[index - 1];
      if (each.content == original && each.address.base == arch_->sp && !each.address.through)
        row.saved_at(number, each.address.offset - entry_to_cfa);
    }
  }
  if (!arch_->has_link_register) row.saved_at(arch_->return_address, -entry_to_cfa);
  if (row.registers[row.return_column].kind == RegisterRule::Kind::undefined || sp_change().value_or(0) > 0)
    return std::nullopt;
  return row;
}

std::optional<int32_t> SymbolicFrame::sp_change() const {
  const Value sp = registers_[arch_->sp];
  return is_from_first_sp(sp) ? std::optional(sp.offset) : std::nullopt;
}

bool SymbolicFrame::has_lost_sp() const {
  const Value sp = registers_[arch_->sp];
  return sp.kind != Value::Kind::sum || sp.through || (sp.base != arch_->sp && sp.base != arch_->fp);
}

}  // namespace locus::unwind
