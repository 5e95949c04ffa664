#include "capture/bpf/rule_store.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "base/clock.h"
#include "testing/support.h"

namespace locus::capture {
namespace {

std::string path_of_cpp_library() {
  Dl_info found{};
  return dladdr(reinterpret_cast<void*>(&std::terminate), &found) != 0 ? found.dli_fname : "";
}

// The C++ library's code, offered as if a process had it at its VMAs.
class RuleStoreTest : public ::testing::Test {
 protected:
  void SetUp() override {
    // On ARM64 the executable segment holds data too.
    const elf::Section* text = file->section(".text");
    ASSERT_NE(text, nullptr);
    code = {RuntimeAddress(text->vma.value), RuntimeAddress(text->vma.value + text->size), &table};
  }

  // Until the store has had the time to load it, or has refused.
  void offer(RuleStore& store, RuntimeAddress address, uint64_t time = 0) {
    for (int attempt = 0; attempt < max_attempts && !is_loaded(address); ++attempt) {
      store.offer({kPid, code, *file}, address, time);
      std::this_thread::sleep_for(std::chrono::milliseconds(is_loaded(address) ? 0 : 2));
    }
  }

  uint64_t position(RuntimeAddress address) const {
    return address.value + process().mappings[0].to_position;
  }
  const KernelProcess& process() const { return tables->processes[first_slot_of(kPid)]; }
  bool is_loaded(RuntimeAddress address) const {
    return process().mapping_count > 0 && tables->chunks[position(address) >> kChunkBits] != 0;
  }

  const KernelRule& stored_rule(RuntimeAddress address) const {
    const bpf_u64 chunk = tables->chunks[position(address) >> kChunkBits];
    const bpf_u32* first = tables->rows + (chunk >> 32U);
    const auto sought = static_cast<bpf_u32>(position(address) << kRuleBits | (kRuleSlots - 1));
    return tables
        ->rules[*(std::upper_bound(first, first + static_cast<bpf_u32>(chunk), sought) - 1) % kRuleSlots];
  }

  void offer_all(RuleStore& store) {
    for (RuntimeAddress address = code.start; address < code.end; address = address + kStride)
      offer(store, address);
  }

  void check_all_rules() {
    size_t compared = 0;
    for (RuntimeAddress address = code.start; address < code.end; address = address + kStride) {
      ASSERT_TRUE(is_loaded(address));
      const KernelRule& stored = stored_rule(address);
      if (stored.kind != kRuleFromSp && stored.kind != kRuleFromFp) continue;
      const auto kind = stored.kind == kRuleFromSp ? unwind::CompactRule::Kind::from_sp
                                                   : unwind::CompactRule::Kind::from_fp;
      ASSERT_EQ(unwind::compact(arch::native(), *table.row_at({Vma(address.value + 1), true})),
                (unwind::CompactRule{stored.cfa_offset, stored.return_address_slot, stored.fp_slot, kind}));
      ++compared;
    }
    EXPECT_GT(compared, (code.end - code.start) / kStride / 2);
  }

  static constexpr uint64_t kStride = 37;
  static constexpr int32_t kPid = INT32_MAX;
  int max_attempts = 2000;
  std::unique_ptr<KernelTables> tables = std::make_unique<KernelTables>();
  std::shared_ptr<const elf::ElfFile> file = elf::ElfFile::open(path_of_cpp_library()).value();
  unwind::UnwindTable table{file};
  unwind::Code code;
};

TEST_F(RuleStoreTest, HoldsTheRulesThatUserSpaceWalksBy) {
  RuleStore store(*tables, arch::native());
  offer_all(store);
  check_all_rules();
}

TEST_F(RuleStoreTest, TheNextRecordingStartsWithTheRulesOfTheSameFileOnly) {
  const testing::ScratchDir scratch;
  const DiskCache cache(scratch.file("cache"), uint64_t{1} << 30U);
  const auto next_recording = [&] {
    tables = std::make_unique<KernelTables>();
    return RuleStore(*tables, arch::native(), kRowSlots, cache);
  };
  std::filesystem::copy_file(path_of_cpp_library(), scratch.file("copy"));
  const std::shared_ptr<const elf::ElfFile> copy = elf::ElfFile::open(scratch.file("copy")).value();
  unwind::UnwindTable table_of_copy(copy);
  const unwind::Code code_of_copy{code.start, code.end, &table_of_copy};

  RuleStore mixed = next_recording();
  offer_all(mixed);
  mixed.offer({kPid - 1, code_of_copy, *copy}, code.start, 0);
  mixed.save();
  EXPECT_FALSE(std::filesystem::exists(scratch.file("cache")));

  RuleStore first = next_recording();
  // So that the rules get other indexes than they will in the order of their chunks.
  offer(first, code.start + (code.end - code.start) / 2);
  offer_all(first);
  first.save();
  next_recording().offer({kPid, code, *file}, code.start, 0);
  check_all_rules();

  next_recording().offer({kPid, code_of_copy, *copy}, code.start, 0);
  EXPECT_FALSE(is_loaded(code.end - 1));
}

TEST_F(RuleStoreTest, WhenFullItLoadsNothingAndEvictsOnlyNowAndThen) {
  constexpr uint32_t kRows = 10;
  RuleStore store(*tables, arch::native(), kRows);
  max_attempts = 50;
  offer(store, code.start, kSecond);
  EXPECT_FALSE(is_loaded(code.start));
  EXPECT_EQ(tables->rows[kRows], 0U);
  EXPECT_EQ(tables->generation, 1U);
  offer(store, code.start, 100 * kSecond);
  EXPECT_EQ(tables->generation, 2U);
  EXPECT_EQ(tables->epoch % 2, 0U);
}

TEST_F(RuleStoreTest, ProcessesWhosePidsCollideKeepTheirOwnSlots) {
  RuleStore store(*tables, arch::native());
  std::vector<int32_t> pids;
  for (int32_t pid = kPid; pids.size() < kSlotsInBucket; --pid) {
    if (first_slot_of(pid) == first_slot_of(kPid)) pids.push_back(pid);
  }
  for (const int32_t pid : pids) store.offer({pid, code, *file}, code.start, 0);
  for (const int32_t pid : pids) EXPECT_EQ(std::ranges::count(tables->pids.in_slot, pid), 1);
  store.withdraw(pids[3], {}, RuntimeAddress(UINT64_MAX));
  EXPECT_EQ(std::ranges::count(tables->pids.in_slot, 0U), kProcessSlots - kSlotsInBucket + 1);
}

TEST_F(RuleStoreTest, ANewMappingWithdrawsWhatItCovers) {
  RuleStore store(*tables, arch::native());
  offer(store, code.start);
  store.withdraw(kPid, code.end, code.end + 4096);
  EXPECT_EQ(process().mapping_count, 1U);
  store.withdraw(kPid, code.end - 1, code.end + 4096);
  EXPECT_EQ(process().mapping_count, 0U);
}

}  // namespace
}  // namespace locus::capture
