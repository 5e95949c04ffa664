// Follows stack operations without knowing any values: each register is kept as a formula over the
// registers and the stack at the start.
//
// Run from a site to a return, the formulas say where the caller's registers are: that is the site's row.
// Run from a function's entry to a site, they say where the function has put them, which gives the row too.
#pragma once

#include <array>
#include <optional>

#include "arch/instruction.h"
#include "unwind/row.h"

namespace locus::unwind {

class SymbolicFrame {
 public:
  explicit SymbolicFrame(const arch::Arch& arch);

  void apply(const arch::Instruction& instruction);
  // Does what a row says, as if it were an epilogue.
  void apply(const Row& row);
  void pass_call();
  // Does a return instruction's own work, after apply().
  void apply_return();
  // For a jump to the address in a register: if that was just popped, it is a return. False if not.
  bool apply_return_through(unsigned number, bool is_known_return);

  // The row for the starting point, if what has been applied has left the function and makes sense.
  std::optional<Row> row_at_start() const;
  // The row for the present point, if the starting point was a function's entry.
  std::optional<Row> row_since_entry() const;
  // How far SP is from where it started, if that is known.
  std::optional<int32_t> sp_change() const;
  // Whether SP has been given a value that has nothing to do with the stack at the start.
  bool has_lost_sp() const;

 private:
  // A register's value at the start, or the word that then lay `through` bytes from it, plus `offset`.
  struct Value {
    enum class Kind : uint8_t { unknown, sum, loaded };  // that sum, or the word at that address
    Kind kind = Kind::unknown;
    uint8_t base = 0;  // from Registers::kCount up, an SP that is not known, such as a realigned one
    int32_t offset = 0;
    std::optional<int32_t> through{};

    bool operator==(const Value&) const = default;
    bool has_base_of(const Value& other) const { return base == other.base && through == other.through; }
  };
  struct Store {
    Value address;
    Value content;
  };

  Value sum(unsigned number, int64_t addend) const;
  Value address_at(unsigned number, int64_t addend) const;
  void set(unsigned number, Value value);
  void load(unsigned number, Value address);
  void store(unsigned number, Value address);
  bool is_from_first_sp(Value value) const;
  bool is_on_stack(Value value) const;
  std::optional<CfaRule> cfa_since_entry() const;
  static Value as_sum(Value value);
  static RegisterRule rule_for(unsigned number, Value value, Value cfa);

  const arch::Arch* arch_;
  uint8_t return_column_;
  uint8_t next_unknown_sp_ = arch::Registers::kCount;
  std::array<Value, arch::Registers::kCount> registers_;
  std::array<Store, 32> stores_;
  size_t store_count_ = 0;
};

}  // namespace locus::unwind
