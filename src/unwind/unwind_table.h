// One image's unwind information, compiled to rules as addresses are asked for. For one thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "elf/elf_file.h"
#include "unwind/compact_rule.h"
#include "unwind/row.h"

namespace locus::unwind {

class GoTable;

class UnwindTable {
 public:
  // Gives the image's separate debug file, or null. Called at most once, and only for an address that
  // the image itself has no rule for.
  using DebugFileLoader = std::function<std::shared_ptr<const elf::ElfFile>()>;

  // Does no work until the first look-up.
  explicit UnwindTable(std::shared_ptr<const elf::ElfFile> file, DebugFileLoader load_debug_file = {});
  // For generated code: an .eh_frame that would lie at `address`.
  UnwindTable(const arch::Arch& arch, std::string eh_frame, Vma address);
  ~UnwindTable();

  // Null for an architecture that locus does not know; such a table has no rules.
  const arch::Arch* arch() const;
  // Differs between any two states of the files that its rows come from. Empty if that cannot be told.
  std::string version();

  // The range of the unwind entry that covers `vma`: as a rule, one function.
  std::optional<CodeRange> range_at(Vma vma);

  // The same, or in a gap between the entries, the function that decoding the gap finds there.
  std::optional<CodeRange> function_at(Vma vma);
  // Whether the image has an unwind entry for anything but its start files.
  bool has_tables();
  // Null unless the image has Go code.
  GoTable* go_table();

  // How to leave a frame: from the image's tables or, where they are silent, from its code.
  CompactRule rule_at(Site site);
  // The same in full, or null. Valid until the next call.
  const Row* row_at(Site site);
  // For a site whose table has led nowhere: what the code itself says.
  std::optional<Row> second_opinion(Site site) const;
  // Whether the function that holds a site has no way to return, as a fiber's first has not.
  bool never_returns(Site site);
  // Whether `vma` follows a call or is a signal trampoline. True if the code cannot be read.
  bool can_be_return_address(Vma vma) const;

  // The rows that the tables give for `range`, in order and without overlap. What rule_at() works out
  // from the code is left out, but for the entry point. On ARMv7 a row may hold only at calls.
  void for_each_row(CodeRange range, const std::function<void(const Row&)>& visit);
  // Rows for the functions in `range` that no table describes, from their code, in no order.
  void for_each_row_in_gaps(CodeRange range, const std::function<void(const Row&)>& visit);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace locus::unwind
