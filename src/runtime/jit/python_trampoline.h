// Under `-X perf`, CPython calls each Python function through a copy of one tiny template, so that the
// function has an address to be named by. On x86-64 the copies have neither a frame pointer nor unwind
// information. The template is in the interpreter's file, and its instructions say how to leave a copy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "unwind/walker.h"

namespace locus::runtime {

class PythonTrampoline {
 public:
  // Nothing if the file has no template, or one with an instruction that locus does not know.
  static std::optional<PythonTrampoline> find_in(const elf::ElfFile& file);
  static std::optional<PythonTrampoline> from_code(std::string_view code);

  std::string_view code() const { return code_; }
  // Leaves a copy that is about to run the instruction at `offset`.
  unwind::Step step(uint64_t offset, unwind::Cursor& cursor) const;

 private:
  struct State {
    uint64_t offset = 0;
    int64_t depth = 0;  // bytes between SP and the return address
    bool fp_is_pushed = false;
  };

  std::string code_;
  std::vector<State> states_;  // before each instruction
};

}  // namespace locus::runtime
