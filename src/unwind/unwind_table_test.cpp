// Rows against libdw, and rows that are worked out from code against those that the compiler wrote.
#include "unwind/unwind_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>

#include <random>

#include "testing/support.h"
#include "unwind/code_scan.h"

namespace locus::unwind {
namespace {

using RuleKind = RegisterRule::Kind;
constexpr CodeRange kEverything{Vma(0), Vma(UINT64_MAX)};

std::string library_path(const std::string& compiler, const std::string& name) {
  const std::string printed = testing::shell(compiler + " -print-file-name=" + name);
  return printed.substr(0, printed.find('\n'));
}

bool has_same_cfa(const Row& row, Dwarf_Frame* frame) {
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &operations, &count) != 0 || count == 0) return false;
  const bool is_sum = count == 1 && operations->atom == DW_OP_bregx;
  if (!is_sum) return row.cfa.base == CfaRule::kExpression;
  return row.cfa ==
         CfaRule{static_cast<uint8_t>(operations->number), static_cast<int32_t>(operations->number2)};
}

bool has_same_rule(RegisterRule ours, Dwarf_Frame* frame, int number) {
  std::array<Dwarf_Op, 3> storage{};
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame, number, storage.data(), &operations, &count) != 0) return false;
  // Where nothing is said, libdw answers from the ABI: the same value, or none.
  if (count == 0)
    return ours.kind == RuleKind::same || (ours.kind == RuleKind::undefined && operations != nullptr);
  if (operations != storage.data())
    return ours.kind == RuleKind::at_expression || ours.kind == RuleKind::is_expression;
  if (operations->atom == DW_OP_regx) {
    return ours == RegisterRule{RuleKind::in_register, static_cast<int32_t>(operations->number)};
  }
  const bool has_offset = count > 1 && operations[1].atom == DW_OP_plus_uconst;
  const bool is_value = operations[count - 1].atom == DW_OP_stack_value;
  return ours == RegisterRule{is_value ? RuleKind::is_offset : RuleKind::at_offset,
                              has_offset ? static_cast<int32_t>(operations[1].number) : 0};
}

bool agrees_with_libdw(const arch::Arch& arch, const Row& row, Dwarf_CFI* cfi, Vma vma) {
  Dwarf_Frame* frame = nullptr;
  if (dwarf_cfi_addrframe(cfi, vma.value, &frame) != 0) return false;
  bool is_signal = false;
  bool same = dwarf_frame_info(frame, nullptr, nullptr, &is_signal) == row.return_column &&
              is_signal == (row.kind == Row::Kind::signal) && has_same_cfa(row, frame);
  for (int number = 0; number < int{arch::Registers::kCount}; ++number) {
    if (number != arch.sp) same = same && has_same_rule(row.registers[number], frame, number);
  }
  std::free(frame);
  return same;
}

void expect_libdw_agrees(const std::string& path) {
  const auto file = elf::ElfFile::open(path).value();
  const UniqueFd fd = open_file(path, O_RDONLY).value();
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(fd.get(), ELF_C_READ_MMAP, nullptr), elf_end);
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> cfi(dwarf_getcfi_elf(elf.get()), dwarf_cfi_end);
  UnwindTable table(file);
  size_t rows = 0;
  Vma covered;
  table.for_each_row(kEverything, [&](const Row& row) {
    Dwarf_Frame* skipped = nullptr;
    EXPECT_TRUE(covered == row.range.start || dwarf_cfi_addrframe(cfi.get(), covered.value, &skipped) != 0)
        << path << " has a row at " << std::hex << covered.value;
    std::free(skipped);
    covered = row.range.end;
    if (row.kind == Row::Kind::outermost) return;
    ++rows;
    for (const Vma vma : {row.range.start, row.range.end - 1}) {
      EXPECT_TRUE(agrees_with_libdw(*file->arch(), row, cfi.get(), vma))
          << path << " at " << std::hex << vma.value;
    }
    if (row.kind != Row::Kind::call) return;
    if (const CompactRule rule = table.rule_at({row.range.end, true}); table.can_be_return_address(covered)) {
      EXPECT_TRUE(rule == compact(*file->arch(), row) || row.lands_exceptions) << std::hex << covered.value;
    }
  });
  EXPECT_GT(rows, 10'000U);
}

TEST(UnwindTable, AgreesWithLibdwAtEveryRowOfTheCAndCxxLibraries) {
  REQUIRE_TOOL("g++");
  expect_libdw_agrees(library_path("g++", "libc.so.6"));
  expect_libdw_agrees(library_path("g++", "libstdc++.so.6"));
}

TEST(UnwindTable, AgreesWithLibdwAtEveryRowOfForeignCLibraries) {
  for (const char* compiler : {"i686-linux-gnu-gcc", "aarch64-linux-gnu-gcc"}) {
    REQUIRE_TOOL(compiler);
    expect_libdw_agrees(library_path(compiler, "libc.so.6"));
  }
}

struct Agreement {
  size_t rows = 0;
  size_t right = 0;
  size_t wrong = 0;
};

// Compares where each says that the caller's SP and the return address are.
void count_agreement(const Row& truth, const std::optional<Row>& found, Agreement& agreement) {
  ++agreement.rows;
  // The later origins are guesses, which the walker holds against FP.
  if (!found || found->origin > Row::Origin::instructions || found->cfa.base != truth.cfa.base) return;
  const RegisterRule ours = found->registers[found->return_column];
  const RegisterRule theirs = truth.registers[truth.return_column];
  // A link register that has been saved is for a while in both places.
  const bool same = found->cfa == truth.cfa && (ours == theirs || ours.kind != theirs.kind);
  ++(same ? agreement.right : agreement.wrong);
}

TEST(CodeScan, FindsWhatTheCompilerWrote) {
  for (const char* compiler : {"gcc", "i686-linux-gnu-gcc", "aarch64-linux-gnu-gcc"}) {
    REQUIRE_TOOL(compiler);
    const auto file = elf::ElfFile::open(library_path(compiler, "libc.so.6")).value();
    Agreement agreement;
    UnwindTable(file).for_each_row(kEverything, [&](const Row& row) {
      if (row.kind != Row::Kind::call) return;
      count_agreement(
          row,
          infer_row(*file, *file->arch(), {row.range.start}, [] { return std::optional<SweptFunction>(); }),
          agreement);
    });
    EXPECT_GT(agreement.right, agreement.rows / 3) << compiler;
    // The tables of i386's hand-written string functions are themselves wrong, even at a ret.
    EXPECT_LT(agreement.wrong, agreement.right / (file->arch()->word_size == 4 ? 50 : 200)) << compiler;
  }
}

// Needs a personality routine, the long form of a large frame, and saved vector registers.
constexpr std::string_view kUnusualFrames = R"(
  struct Guard { ~Guard(); };
  double use(char*, double);
  double guarded(double x) { Guard guard; char buffer[5000]; return use(buffer, x) * use(buffer, x) + x; }
  int catches(int n) { try { return n > 0 ? use(nullptr, n) : 0; } catch (int code) { return code; } }
)";

TEST(CodeScan, MakesExidxHoldInProloguesAndEpilogues) {
  REQUIRE_TOOL("arm-linux-gnueabihf-g++");
  const testing::ScratchDir scratch;
  scratch.write("frames.cpp", kUnusualFrames);
  for (const char* flags : {"-O2 -mthumb", "-O2 -marm", "-O0 -mthumb"}) {
    testing::shell(fmt::format(
        "cd {0} && {1}gcc {2} -g -funwind-tables -shared -fPIC frames.cpp {3} -o with && "
        "{1}strip with -o without",
        scratch.path(), "arm-linux-gnueabihf-", flags, testing::source_path("tests/workloads/stacks.c")));
    const auto with_debug_frame = elf::ElfFile::open(scratch.file("with")).value();
    UnwindTable exidx(elf::ElfFile::open(scratch.file("without")).value());
    Agreement agreement;
    const auto truth = open_debug_frame(*with_debug_frame->arch(), *with_debug_frame);
    for (auto entry = truth->entry_from(Vma()); entry; entry = truth->entry_from(entry->end)) {
      truth->visit_rows(entry->start, [&](const Row& row) {
        const Row* found = exidx.row_at({row.range.start});
        count_agreement(row, found != nullptr ? std::optional(*found) : std::nullopt, agreement);
        return true;
      });
    }
    EXPECT_GT(agreement.right, agreement.rows * 9 / 10) << flags;
    EXPECT_EQ(agreement.wrong, 0U) << flags;
  }
}

TEST(UnwindTable, DamageToOneEntryCostsNoOther) {
  REQUIRE_TOOL("gcc");
  const std::string content = read_file(library_path("gcc", "libm.so.6")).value();
  const auto sound = elf::ElfFile::from_memory(content, "sound").value();
  const elf::Section* eh_frame = sound->section(".eh_frame");
  if (eh_frame->size < 10'000) GTEST_SKIP() << "this architecture does not use .eh_frame";
  const auto count_rows = [](std::shared_ptr<const elf::ElfFile> file) {
    size_t rows = 0;
    UnwindTable(std::move(file)).for_each_row(kEverything, [&](const Row&) { ++rows; });
    return rows;
  };
  const size_t all = count_rows(sound);
  std::mt19937 random(1);
  for (int round = 0; round < 30; ++round) {
    std::string damaged = content;
    for (int count = 0; count < 20; ++count) {
      const uint64_t after_first_cie = 64 + random() % (eh_frame->size - 64);
      damaged[static_cast<size_t>(eh_frame->offset.value + after_first_cie)] = static_cast<char>(random());
    }
    EXPECT_GT(count_rows(elf::ElfFile::from_memory(damaged, "damaged").value()), all * 8 / 10);
  }
}

}  // namespace
}  // namespace locus::unwind
