// Rows from the pclntab of Go 1.18 and later, which a program keeps even when stripped. For each function
// it gives the frame's size at every instruction, and it marks the roots of goroutines and threads, and
// the functions that switch stacks. Older programs are left to .debug_frame and frame pointers.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "elf/go_module.h"
#include "unwind/row_source.h"

namespace locus::unwind {

class GoTable final : public RowSource {
 public:
  // Null if the file has no such table. The file must outlive the result.
  static std::unique_ptr<GoTable> open(const arch::Arch& arch, const elf::ElfFile& file);
  GoTable(const arch::Arch& arch, const elf::ElfFile& file, const elf::GoModule& module)
      : arch_(arch), file_(file), module_(module) {}

  std::optional<CodeRange> entry_from(Vma vma) override;
  void visit_rows(Vma vma, RowVisitor visit) override;

  // For an instruction in a function that switches stacks: its plain row, if it is in the prologue or
  // epilogue.
  std::optional<Row> row_outside_switch(Vma pc) const;

  // How the frame at a stack switch joins the first return address that its frame pointer leads to.
  struct Join {
    bool is_valid = false;
    // Up to Go 1.20 those functions have no frame record, and the frame pointer passes over their caller.
    std::optional<Site> skipped{};
  };
  // `callee` is in the function that runs on the other stack, if there is one.
  Join join(Vma in_switch, std::optional<Vma> callee, Vma return_address);

 private:
  struct Function {
    CodeRange range;
    std::string_view name;
    uint32_t frame_sizes = 0;  // an offset in GoModule::values
    uint8_t flags = 0;
  };

  uint32_t word_at(size_t offset) const;
  CodeRange range_of(size_t index) const;
  size_t index_from(Vma vma) const;
  Function function(size_t index) const;
  std::optional<Function> function_at(Vma vma) const;
  void visit_frame_sizes(const Function& function, Vma from, RowVisitor visit) const;
  Row row_for(CodeRange range, int32_t frame_size) const;

  std::optional<Vma> target_of_call(Vma pc, const arch::Instruction& call) const;
  std::optional<Function> called_before(Vma return_address) const;
  std::optional<Function> maker_of_closure(Vma in_closure) const;
  std::optional<Site> find_call(const Function& caller, Vma callee) const;

  const arch::Arch& arch_;
  const elf::ElfFile& file_;
  elf::GoModule module_;
  absl::flat_hash_map<std::tuple<uint64_t, uint64_t, uint64_t>, Join> joins_;
};

}  // namespace locus::unwind
