// A recorded kernel, with a vmlinux and a module that the test links itself, and this machine's BPF programs.
#include "record/tracking/kernel_space.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/clock.h"
#include "base/text.h"
#include "testing/support.h"

namespace locus::record {
namespace {

using CodeKind = events::KernelCode::Kind;

constexpr RuntimeAddress kMovedText{0xffffffff9a000000};
constexpr RuntimeAddress kModuleStart{0xffffffffc0100000};
constexpr std::string_view kKernelId = "0123456789abcdef";

std::string function_of(const KernelPlace& place) {
  if (place.image == nullptr) return "nowhere";
  const profile::Names names = place.image->namer->name(place.offset, false, {});
  EXPECT_EQ(names.kind, profile::FrameKind::kernel);
  return names.frames.empty() ? "unnamed" : names.frames.back().function;
}

class RecordedKernel : public ::testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_TOOL("xz");
    const std::string source = files_.write("code.s", R"(
      .text
      .globl _text, _stext
      _text: .fill 0x100, 1, 0
      _stext: .type first, %function
      first: .fill 0x40, 1, 0
      .size first, 0x40
      .section .text.unlikely, "ax"
      .balign 0x100
      .type rare, %function
      rare: .fill 0x20, 1, 0
      .size rare, 0x20
    )");
    testing::shell(fmt::format(
        "cd {} && as {} -o code.o && ld code.o -e _text -Ttext=0x81000000 --unique=.text.unlikely "
        "--build-id=0x{} -o vmlinux && ld -r code.o --build-id=0xfeedbeef -o my-mod.ko && xz my-mod.ko",
        files_.path(), source, kKernelId));
  }

  void start(KernelOptions options, std::string_view build_id, const std::string& anchor = "_text",
             uint64_t distance = 0) {
    options.live = false;
    auto space = KernelSpace::create(options, [this](const std::string& message) { warnings_ += message; });
    ASSERT_OK(space);
    space_ = std::move(*space);
    space_->on_kernel_code({0, CodeKind::kernel, kMovedText, 0x1000000, kMovedText + distance,
                            "[kernel.kallsyms]" + anchor, build_id});
  }

  testing::ScratchDir files_;
  std::unique_ptr<KernelSpace> space_;
  std::string warnings_;
};

TEST_F(RecordedKernel, CountsFromTextWhereverItWasLoaded) {
  for (const auto& [anchor, distance] : {std::pair("_text", 0U), std::pair("_stext", 0x100U)}) {
    start({.debug_dirs = {files_.path()}}, kKernelId, anchor, distance);
    const KernelPlace place = space_->locate(kMovedText + 0x110, 1);
    EXPECT_EQ(function_of(place), "first");
    EXPECT_EQ(place.offset, FileOffset(0x110));
    EXPECT_EQ(to_vma(place.image->description.segments, place.offset), Vma(0x81000110));
  }
}

TEST_F(RecordedKernel, TakesNeitherAnotherVmlinuxNorThisMachinesSymbols) {
  start({.vmlinux = files_.file("vmlinux")}, "ffffffffffffffff");
  const KernelPlace place = space_->locate(kMovedText + 0x110, 1);
  EXPECT_EQ(function_of(place), "unnamed");
  EXPECT_TRUE(place.image->description.segments.empty());
  EXPECT_NE(warnings_.find("another build ID"), std::string::npos);
}

TEST_F(RecordedKernel, KeepsTheCountsWhenAddressesAreHidden) {
  start({}, kKernelId, "_text", 0 - kMovedText.value);
  const KernelPlace place = space_->locate(kMovedText + 0x110, 1);
  EXPECT_EQ(function_of(place), "unnamed");
  EXPECT_EQ(place.image->description.path, "[kernel]");
  EXPECT_NE(warnings_.find("counted but have no names"), std::string::npos);
}

TEST_F(RecordedKernel, LaysOutACompressedModuleAsTheKernelDoes) {
  start({.debug_dirs = {files_.path()}}, kKernelId);
  space_->on_kernel_code(
      {0, CodeKind::module, kModuleStart, 0x4000, {}, "/lib/modules/6.1/my-mod.ko", "feedbeef"});
  const KernelPlace place = space_->locate(kModuleStart + 0x208, 1);
  EXPECT_EQ(function_of(place), "rare");
  EXPECT_EQ(place.image->description.path, "[my_mod]");
  EXPECT_EQ(to_vma(place.image->description.segments, place.offset), Vma(8));
  EXPECT_EQ(function_of(space_->locate(kModuleStart + 0x220, 1)), "unnamed");
  EXPECT_EQ(function_of(space_->locate(kModuleStart + 0x4000, 1)), "nowhere");
}

TEST_F(RecordedKernel, FollowsBpfProgramsAtOneAddress) {
  start({}, kKernelId);
  space_->on_kernel_code({1, CodeKind::symbol, kModuleStart, 0x80, {}, "bpf_prog_1_old"});
  const KernelPlace old = space_->locate(kModuleStart + 8, 2);
  space_->on_kernel_code({3, CodeKind::symbol, kModuleStart, 0x80, {}, "bpf_prog_1_old", "", true});
  EXPECT_EQ(function_of(space_->locate(kModuleStart + 8, 4)), "nowhere");
  space_->on_kernel_code({5, CodeKind::symbol, kModuleStart, 0x40, {}, "bpf_prog_2_new"});
  EXPECT_EQ(function_of(space_->locate(kModuleStart + 8, 6)), "bpf_prog_2_new");
  EXPECT_EQ(function_of(old), "bpf_prog_1_old");
}

TEST(RunningKernel, NamesABpfProgramThatWasThereBefore) {
  const std::array<bpf_insn, 2> return_zero = {
      {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
  const std::string name = fmt::format("t{}_", getpid());
  bpf_attr attributes;
  std::memset(&attributes, 0, sizeof attributes);
  attributes.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
  attributes.insn_cnt = return_zero.size();
  attributes.insns = reinterpret_cast<uintptr_t>(return_zero.data());
  attributes.license = reinterpret_cast<uintptr_t>("");
  name.copy(attributes.prog_name, sizeof attributes.prog_name - 1);
  const UniqueFd program(static_cast<int>(syscall(SYS_bpf, BPF_PROG_LOAD, &attributes, sizeof attributes)));
  const std::string line = testing::shell(fmt::format("grep -F _{} /proc/kallsyms | tail -n 1", name));
  std::string_view words = line;
  const uint64_t address = parse_number(take_word(words), 16).value_or(0);
  if (!program || address == 0)
    GTEST_SKIP() << "needs root, and a kernel that compiles and lists BPF programs";

  auto space = KernelSpace::create({}, {});
  ASSERT_OK(space);
  take_word(words);
  EXPECT_EQ(function_of((*space)->locate(RuntimeAddress(address + 4), now_ns())), take_word(words));
}

}  // namespace
}  // namespace locus::record
