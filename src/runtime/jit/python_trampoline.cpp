#include "runtime/jit/python_trampoline.h"

#include <algorithm>
#include <array>

namespace locus::runtime {
namespace {

struct TemplateInstruction {
  std::string_view bytes;
  int64_t pushed = 0;
};

constexpr std::string_view kPushFp = "\x55";
constexpr std::string_view kPopFp = "\x5d";
constexpr std::string_view kCallEvaluator = "\xff\xd1";
constexpr std::array<TemplateInstruction, 8> kTemplateInstructions = {{
    {"\xf3\x0f\x1e\xfa"},      // endbr64
    {"\x48\x83\xec\x08", 8},   // sub $8, %rsp
    {"\x48\x83\xc4\x08", -8},  // add $8, %rsp
    {kPushFp, 8},
    {kPopFp, -8},
    {"\x48\x89\xe5"},  // mov %rsp, %rbp
    {kCallEvaluator},
    {"\xc3"},  // ret
}};

}  // namespace

std::optional<PythonTrampoline> PythonTrampoline::find_in(const elf::ElfFile& file) {
  constexpr uint64_t kMaxSize = 64;
  if (file.arch() == nullptr || file.arch()->id != arch::ArchId::x86_64) return std::nullopt;
  const std::optional<Vma> start = file.symbol_address("_Py_trampoline_func_start");
  const std::optional<Vma> end = start ? file.symbol_address("_Py_trampoline_func_end") : std::nullopt;
  if (!start || !end || *end - *start > kMaxSize) return std::nullopt;
  return from_code(as_text(file.bytes_at(*start)).substr(0, static_cast<size_t>(*end - *start)));
}

std::optional<PythonTrampoline> PythonTrampoline::from_code(std::string_view code) {
  PythonTrampoline trampoline;
  trampoline.code_ = code;
  State state;
  bool has_call = false;
  while (!code.empty()) {
    const auto* known = std::find_if(kTemplateInstructions.begin(), kTemplateInstructions.end(),
                                     [&](const auto& each) { return code.starts_with(each.bytes); });
    if (known == kTemplateInstructions.end()) return std::nullopt;
    trampoline.states_.push_back(state);
    state.offset += known->bytes.size();
    state.depth += known->pushed;
    if (known->bytes == kPushFp || known->bytes == kPopFp) state.fp_is_pushed = known->bytes == kPushFp;
    has_call = has_call || known->bytes == kCallEvaluator;
    // step() looks for a pushed frame pointer right below the return address.
    if (state.depth < 0 || (known->bytes == kPushFp && state.depth != 8)) return std::nullopt;
    code.remove_prefix(known->bytes.size());
  }
  if (!has_call || state.depth != 0) return std::nullopt;
  return trampoline;
}

unwind::Step PythonTrampoline::step(uint64_t offset, unwind::Cursor& cursor) const {
  constexpr unsigned kWordSize = 8;
  const auto state =
      std::find_if(states_.begin(), states_.end(), [&](const State& each) { return each.offset == offset; });
  arch::Registers& registers = cursor.registers;
  if (state == states_.end() || !registers.has(cursor.arch.sp)) return {};
  const uint64_t slot = registers.values[cursor.arch.sp] + static_cast<uint64_t>(state->depth);
  const std::optional<uint64_t> caller = cursor.stack.word_at(slot, kWordSize);
  const std::optional<uint64_t> fp = cursor.stack.word_at(slot - kWordSize, kWordSize);
  if (!caller) return {unwind::Step::Kind::ended, StackEnd::truncated};
  if (state->fp_is_pushed && fp) registers.set(cursor.arch.fp, *fp);
  registers.set(cursor.arch.sp, slot + kWordSize);
  registers.pc = *caller;
  cursor.pc_is_return_address = true;
  return {unwind::Step::Kind::stepped};
}

}  // namespace locus::runtime
