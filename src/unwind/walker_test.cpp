// Registers, a stack and the frames to expect, for each architecture. They need no tool and run on any host.
#include "unwind/walker.h"

#include <dwarf.h>
#include <elf.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

namespace locus::unwind {
namespace {

using namespace std::string_view_literals;
using arch::ArchId;
using Words = std::vector<uint64_t>;

// The image is loaded at its own addresses, and every function has 0x100 bytes.
constexpr uint64_t kLeaf = 0x1000;
constexpr uint64_t kMiddle = 0x1100;
constexpr uint64_t kRoot = 0x1200;
constexpr uint64_t kBare = 0x1300;  // has no unwind information
constexpr uint64_t kTables = 0x2000;
constexpr uint64_t kStack = 0x70000000;

void append(std::string& bytes, uint64_t value, size_t size) {
  bytes.append(reinterpret_cast<const char*>(&value), size);
}

// One image and one sample.
class Fixture : public Target {
 public:
  explicit Fixture(ArchId id) : arch(arch::descriptor(id)) { registers.set(arch.sp, kStack); }

  // Adds a CIE and an FDE. Offsets in `program` count words down from the CFA.
  void describe(uint64_t function, const std::vector<int>& program) {
    const size_t cie = eh_frame_.size();
    append(eh_frame_, 9, 8);
    eh_frame_ += {1, 0, 1, static_cast<char>(0x80 - arch.word_size), static_cast<char>(arch.return_address)};
    append(eh_frame_, 4 + 2 * arch.word_size + program.size(), 4);
    append(eh_frame_, eh_frame_.size() - cie, 4);
    append(eh_frame_, function, arch.word_size);
    append(eh_frame_, 0x100, arch.word_size);
    eh_frame_.append(program.begin(), program.end());
  }
  // A frame of `words` from `base`, topped by the saved FP and the return address.
  void describe_frame(uint64_t function, int base, int words) {
    describe(function, {DW_CFA_def_cfa, base, words * arch.word_size, DW_CFA_offset | arch.return_address, 1,
                        DW_CFA_offset | arch.fp, 2});
  }
  void describe_root() { describe(kRoot, {DW_CFA_undefined, arch.return_address}); }
  void add_exidx(uint64_t function, uint32_t entry) {
    append(exidx_, (function - kTables - exidx_.size()) & 0x7fffffff, 4);
    append(exidx_, entry, 4);
  }
  void put_code(uint64_t address, std::string_view bytes) { image_.replace(address, bytes.size(), bytes); }

  // Returns the frames' addresses, and sets `end`.
  Words walk_from(uint64_t pc, const Words& stack) {
    table_ = std::make_unique<UnwindTable>(arch.word_size == 4 ? link<Elf32_Ehdr, Elf32_Phdr>(ELFCLASS32)
                                                               : link<Elf64_Ehdr, Elf64_Phdr>(ELFCLASS64));
    code_ = {RuntimeAddress(kLeaf), RuntimeAddress(kTables), table_.get()};
    std::string copy;
    for (const uint64_t word : stack) append(copy, word, arch.word_size);
    registers.pc = pc;
    end = walk(arch, registers, as_bytes(copy), *this, frames);
    Words addresses;
    for (const Frame& frame : frames) addresses.push_back(frame.address.value);
    return addresses;
  }

  const Code* find_code(RuntimeAddress address) override {
    return address >= code_.start && address < code_.end ? &code_ : nullptr;
  }
  // That of the last walk.
  UnwindTable& table() { return *table_; }
  uint64_t slot(unsigned index) const { return kStack + index * arch.word_size; }

  const arch::Arch& arch;
  arch::Registers registers{};
  uint64_t entry_point = 0;
  StackEnd end = StackEnd::not_unwound;
  std::vector<Frame> frames;

 private:
  template <typename Header, typename ProgramHeader>
  std::shared_ptr<const elf::ElfFile> link(uint8_t elf_class) const {
    std::string file = image_ + exidx_ + std::string("\x01\x03\xff\xff");
    const size_t eh_frame_header = file.size() - 4;
    append(file, file.size() + 4, 4);
    file += eh_frame_ + std::string(4, '\0');
    Header header{
        {0x7f, 'E', 'L', 'F', elf_class, ELFDATA2LSB, EV_CURRENT}, ET_EXEC, arch.elf_machine, EV_CURRENT};
    header.e_entry = entry_point;
    header.e_phoff = header.e_ehsize = sizeof header;
    header.e_phentsize = sizeof(ProgramHeader);
    const auto add = [&](uint32_t type, size_t start, size_t size) {
      ProgramHeader segment{type};
      segment.p_offset = segment.p_vaddr = start;
      segment.p_filesz = segment.p_memsz = size;
      std::memcpy(&file[sizeof header + header.e_phnum++ * sizeof segment], &segment, sizeof segment);
    };
    add(PT_LOAD, 0, file.size());
    add(PT_GNU_EH_FRAME, eh_frame_header, 8);
    add(PT_ARM_EXIDX, kTables, exidx_.size());
    std::memcpy(file.data(), &header, sizeof header);
    return elf::ElfFile::from_memory(file, "fixture").value();
  }

  std::string image_ = std::string(kTables, '\0');
  std::string eh_frame_;
  std::string exidx_;
  std::unique_ptr<UnwindTable> table_;
  Code code_;
};

class EveryArch : public ::testing::TestWithParam<ArchId> {
 protected:
  EveryArch() : fixture_(GetParam()), arch_(fixture_.arch) {
    fixture_.describe_frame(kLeaf, arch_.sp, 3);
    fixture_.describe_root();
  }
  Fixture fixture_;
  const arch::Arch& arch_;
};

INSTANTIATE_TEST_SUITE_P(Walker, EveryArch,
                         ::testing::Values(ArchId::x86_64, ArchId::x86_32, ArchId::arm64, ArchId::armv7));

TEST_P(EveryArch, FollowsSpAndThenFpToTheRoot) {
  fixture_.describe_frame(kMiddle, arch_.fp, 2);
  // The middle function's call is its last instruction.
  EXPECT_EQ(fixture_.walk_from(kLeaf + 8, {7, fixture_.slot(5), kMiddle + 0x100, 7, 7, 0, kRoot + 8}),
            (Words{kLeaf + 8, kMiddle + 0x100, kRoot + 8}));
  EXPECT_EQ(fixture_.end, StackEnd::complete);
}

TEST_P(EveryArch, RecoversARegisterThatCompactRulesLeaveOut) {
  const int other = std::countr_zero(arch_.callee_saved);
  fixture_.describe(kMiddle, {DW_CFA_def_cfa, arch_.sp, 2 * arch_.word_size,
                              DW_CFA_offset | arch_.return_address, 1, DW_CFA_offset | other, 2});
  fixture_.describe_frame(kBare, other, 2);
  fixture_.registers.set(other, 7);
  EXPECT_EQ(fixture_.walk_from(kMiddle + 8, {fixture_.slot(6), kLeaf + 8, 7, 7, kBare + 8, 7, 7, kRoot + 8}),
            (Words{kMiddle + 8, kLeaf + 8, kBare + 8, kRoot + 8}));
}

TEST_P(EveryArch, EvaluatesExpressions) {
  // The CFA is the word at SP + 2 * 4.
  fixture_.describe(kMiddle, {DW_CFA_def_cfa_expression, 7, DW_OP_breg0 + arch_.sp, 0, DW_OP_lit2, DW_OP_lit4,
                              DW_OP_mul, DW_OP_plus, DW_OP_deref, DW_CFA_offset | arch_.return_address, 1});
  EXPECT_EQ(fixture_.walk_from(kMiddle, {7, fixture_.slot(5), fixture_.slot(5), 7, kRoot + 8}),
            (Words{kMiddle, kRoot + 8}));
}

TEST_P(EveryArch, AnEndlessExpressionIsABadFrame) {
  fixture_.describe(kMiddle, {DW_CFA_def_cfa_expression, 3, DW_OP_skip, 0xfd, 0xff});
  EXPECT_EQ(fixture_.walk_from(kMiddle, {kRoot}), Words{kMiddle});
  EXPECT_EQ(fixture_.end, StackEnd::bad_frame);
}

TEST_P(EveryArch, APoppedRegisterKeepsItsValue) {
  fixture_.describe_frame(kBare, arch_.sp, 1);
  fixture_.describe_frame(kMiddle, arch_.fp, 2);
  fixture_.registers.set(arch_.fp, fixture_.slot(2));
  EXPECT_EQ(fixture_.walk_from(kBare + 8, {kMiddle + 8, 7, 0, kRoot + 8}),
            (Words{kBare + 8, kMiddle + 8, kRoot + 8}));
}

TEST_P(EveryArch, ACutCopyIsTruncated) {
  EXPECT_EQ(fixture_.walk_from(kLeaf, {7, 7, kLeaf + 8, 7, 7}), (Words{kLeaf, kLeaf + 8}));
  EXPECT_EQ(fixture_.end, StackEnd::truncated);
  EXPECT_EQ(fixture_.walk_from(kLeaf, Words(3 * kMaxFrames + 9, kLeaf + 8)).size(), kMaxFrames);
  EXPECT_EQ(fixture_.end, StackEnd::truncated);
}

TEST_P(EveryArch, AnFdeOverTheLimitGivesNoRule) {
  for (const size_t size : {size_t{1} << 20U, (size_t{1} << 20U) + 1}) {
    Fixture fixture(GetParam());
    std::vector<int> program = {DW_CFA_undefined, arch_.return_address};
    program.resize(size, DW_CFA_nop);
    fixture.describe(kRoot, program);
    fixture.walk_from(kRoot, {});
    EXPECT_EQ(fixture.end == StackEnd::complete, size == size_t{1} << 20U);
  }
}

TEST(UnwindTable, ACieOverTheLimitGivesNoRule) {
  for (const size_t size : {1024, 1025}) {
    std::string eh_frame;
    append(eh_frame, 4 + size, 8);
    eh_frame += {1, 0, 1, 0x78, 16, DW_CFA_def_cfa, 7, 8};
    eh_frame.resize(8 + size, DW_CFA_nop);
    append(eh_frame, 20, 4);
    append(eh_frame, eh_frame.size(), 4);
    append(eh_frame, kLeaf, 8);
    append(eh_frame, 0x100, 8);
    UnwindTable table(arch::descriptor(ArchId::x86_64), eh_frame, Vma(kTables));
    EXPECT_EQ(table.row_at({Vma(kLeaf)}) != nullptr, size == 1024);
  }
}

TEST(UnwindTable, FindsRowsBeyondALongRunOfUselessEntries) {
  Fixture fixture(ArchId::armv7);
  for (uint64_t index = 0; index < 200; ++index) fixture.add_exidx(kLeaf + index * 2, 1);
  fixture.add_exidx(kRoot, 0x80a8b0b0);
  fixture.add_exidx(kBare, 1);
  fixture.walk_from(kLeaf, {});
  Words starts;
  fixture.table().for_each_row({Vma(kLeaf), Vma(kTables)},
                               [&](const Row& row) { starts.push_back(row.range.start.value); });
  EXPECT_EQ(starts, Words{kRoot});
}

TEST(UnwindTable, RulesAreTheSameAfterItsCachesHaveFilled) {
  Fixture fixture(ArchId::x86_64);
  fixture.describe_frame(kLeaf, fixture.arch.sp, 3);
  fixture.walk_from(kLeaf, {});
  for (uint64_t address = kStack; address < kStack + 201'000; ++address) {
    fixture.table().rule_at({Vma(address)});
    if (address % 25 == 0) fixture.table().row_at({Vma(address)});
  }
  EXPECT_EQ(fixture.table().rule_at({Vma(kLeaf)}).cfa_offset, 24);
  EXPECT_EQ(fixture.table().row_at({Vma(kLeaf)})->cfa.offset, 24);
}

TEST_P(EveryArch, SmashedAndCyclicStacksAreBadFrames) {
  fixture_.describe_frame(kMiddle, arch_.fp, 2);
  const std::map<Words, size_t> frames_by_stack = {
      {{7, 7, 0x41414141}, 1},
      {{7, 7, 0}, 1},
      {{7, 0x41414141, kMiddle + 8}, 2},
      {{7, fixture_.slot(3), kMiddle + 8, fixture_.slot(3), kMiddle + 8}, 3}};
  for (const auto& [stack, frames] : frames_by_stack) {
    EXPECT_EQ(fixture_.walk_from(kLeaf, stack).size(), frames);
    EXPECT_EQ(fixture_.end, StackEnd::bad_frame);
  }
}

TEST_P(EveryArch, AFramePointerThatRunsOutIsNotComplete) {
  EXPECT_EQ(fixture_.walk_from(kLeaf, {7, 0, kBare + 8, 0, 0}), (Words{kLeaf, kBare + 8}));
  EXPECT_EQ(fixture_.end, StackEnd::no_unwind_info);
}

TEST_P(EveryArch, CrossesASignalFrame) {
  // From SP in rt_sigreturn to the saved SP and PC, in words, according to the kernel's rt_sigframe.
  const std::map<ArchId, std::array<unsigned, 2>> slots = {{ArchId::x86_64, {20, 21}},
                                                           {ArchId::x86_32, {47, 54}},
                                                           {ArchId::arm64, {70, 71}},
                                                           {ArchId::armv7, {53, 55}}};
  fixture_.put_code(kBare + 16, arch_.signal_trampolines.back().code);
  Words stack(103, 7);
  stack[2] = kBare + 16;
  stack[3 + slots.at(arch_.id)[0]] = fixture_.slot(100);
  stack[3 + slots.at(arch_.id)[1]] = kLeaf;  // a first instruction, which is not looked up one byte back
  stack[102] = kRoot + 8;
  EXPECT_EQ(fixture_.walk_from(kLeaf + 8, stack), (Words{kLeaf + 8, kBare + 16, kLeaf, kRoot + 8}));
  EXPECT_EQ(fixture_.end, StackEnd::complete);

  stack[3 + slots.at(arch_.id)[0]] = kStack;
  EXPECT_EQ(fixture_.walk_from(kLeaf + 8, stack).size(), 2U);
  EXPECT_EQ(fixture_.end, StackEnd::bad_frame);
}

TEST_P(EveryArch, RandomCodeAndTablesGiveOnlyFramesInCode) {
  std::mt19937 random(7);
  for (int round = 0; round < 1000; ++round) {
    Fixture noise(GetParam());
    std::string code(0x400, '\0');
    for (char& byte : code) byte = static_cast<char>(random());
    noise.put_code(kLeaf, code);
    std::vector<int> program = {DW_CFA_def_cfa, arch_.sp, 16, DW_CFA_val_expression, arch_.return_address, 4};
    for (int count = 0; count < 4 + round % 4; ++count) program.push_back(static_cast<int>(random() % 0x98));
    noise.describe(kLeaf, program);
    noise.add_exidx(kMiddle, 0x80000000 | random() % 0x2000000);
    Words stack(64);
    for (uint64_t& word : stack)
      word = random() % 2 != 0 ? kLeaf + random() % 0x400 : noise.slot(random() % 64);
    for (const uint64_t frame : noise.walk_from(kLeaf + random() % 0x400, stack)) {
      EXPECT_TRUE(frame >= kLeaf && frame < kTables);
    }
  }
}

TEST(Walker, LeavesAPltStubOnlyForAnAddressThatFollowsACall) {
  Fixture x86(ArchId::x86_64);
  x86.describe_root();
  x86.put_code(kBare, "\xff\x25\0\0\0\0"sv);  // jmp *0(%rip)
  x86.put_code(kRoot, "\xe8\0\1\0\0"sv);      // call
  EXPECT_EQ(x86.walk_from(kBare, {kRoot + 5}), (Words{kBare, kRoot + 5}));
  EXPECT_EQ(x86.walk_from(kBare, {kRoot + 32}), Words{kBare});
  EXPECT_EQ(x86.end, StackEnd::no_unwind_info);
}

TEST(Walker, AnEntryPointWithoutUnwindInformationIsComplete) {
  Fixture x86(ArchId::x86_64);
  x86.describe_frame(kLeaf, x86.arch.sp, 2);
  x86.put_code(kBare, "\x48\x89\xe7\xe8\0\1\0\0\x41\xff\xe4"sv);  // mov %rsp,%rdi; call; jmp *%r12
  x86.entry_point = kBare;
  EXPECT_EQ(x86.walk_from(kLeaf, {0, kBare + 8, 1}), (Words{kLeaf, kBare + 8}));
  EXPECT_EQ(x86.end, StackEnd::complete);
}

TEST(Walker, TellsANewThreadFromItsParent) {
  Fixture arm(ArchId::arm64);
  arm.describe(kMiddle, {DW_CFA_def_cfa, 31, 0});
  arm.describe_root();
  arm.put_code(kRoot - 8, "\x40\0\0\xb4\xc0\x03\x5f\xd6"sv);  // cbz x0, root; ret
  arm.registers.set(30, kRoot + 64);
  arm.registers.set(0, 1234);
  EXPECT_EQ(arm.walk_from(kRoot - 8, {7}), (Words{kRoot - 8, kRoot + 64}));
  arm.registers.set(0, 0);
  EXPECT_EQ(arm.walk_from(kRoot - 8, {7}), Words{kRoot - 8});
  EXPECT_EQ(arm.end, StackEnd::complete);
}

TEST(Walker, StripsSignaturesFromTheLinkRegisterAndTheStack) {
  Fixture arm(ArchId::arm64);
  arm.describe(kLeaf, {DW_CFA_def_cfa, 31, 0, DW_CFA_AARCH64_negate_ra_state});
  arm.describe_frame(kMiddle, 31, 2);
  arm.describe_root();
  arm.registers.set(30, 0x002d000000000000 | (kMiddle + 8));
  EXPECT_EQ(arm.walk_from(kLeaf, {0, 0x0071a38000000000 | (kRoot + 8)}),
            (Words{kLeaf, kMiddle + 8, kRoot + 8}));
}

TEST(Walker, FindsSpAgainAfterAnArm64FrameRecord) {
  Fixture arm(ArchId::arm64);
  arm.describe(kMiddle, {DW_CFA_def_cfa, 31, 32, DW_CFA_offset | 29, 4, DW_CFA_offset | 30, 3});
  arm.describe_root();
  arm.put_code(kMiddle + 4, "\0\0\0\x94"sv);  // bl
  arm.registers.set(29, kStack);
  EXPECT_EQ(arm.walk_from(kBare, {arm.slot(4), kMiddle + 8, 7, 7, 0, kRoot + 8, 7, 7}),
            (Words{kBare, kMiddle + 8, kRoot + 8}));
}

TEST(Walker, UnwindsThumbByExidxAtEveryInstruction) {
  Fixture arm(ArchId::armv7);
  // push {r4, lr}; sub sp, #8; blx r3; add sp, #8; pop {r4, pc}
  arm.put_code(kLeaf, "\x10\xb5\x82\xb0\x98\x47\x02\xb0\x10\xbd"sv);
  arm.add_exidx(kLeaf, 0x8001a8b0);
  arm.add_exidx(kMiddle, 1);
  arm.put_code(kRoot + 6, "\x98\x47\x01\x27\0\xdf"sv);  // blx r3, and exit: a thread's root
  arm.put_code(kBare - 2, "\x98\x47"sv);
  const uint64_t caller = kRoot + 9;
  const std::map<uint64_t, Words> stack_by_offset = {
      {0, {7}}, {2, {7, caller}}, {4, {7, 7, 7, caller}}, {6, {7, 7, 7, caller}}, {8, {7, caller}}};
  for (const auto& [offset, stack] : stack_by_offset) {
    arm.registers.set(14, offset < 6 ? caller : kLeaf + 7);
    EXPECT_EQ(arm.walk_from(kLeaf + offset, stack), (Words{kLeaf + offset, kRoot + 8}));
    EXPECT_EQ(arm.end, StackEnd::complete);
  }
  EXPECT_EQ(arm.walk_from(kLeaf + 6, {7, 7, 7, kBare + 1}), (Words{kLeaf + 6, kBare}));
  EXPECT_EQ(arm.end, StackEnd::no_unwind_info);
}

}  // namespace
}  // namespace locus::unwind
