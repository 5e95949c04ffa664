// The readers over a small JVM image. It can be made to do what a real JVM does only
// by chance, and for either architecture. tests/runtimes/test_java.py has the real ones.
#include <unistd.h>

#include <random>

#include "base/clock.h"
#include "runtime/hotspot/encodings.h"
#include "runtime/hotspot/launcher.h"
#include "runtime/hotspot/perf_counters.h"
#include "runtime/hotspot/test_image.h"
#include "testing/support.h"

namespace locus::runtime::hotspot {
namespace {

using namespace std::string_view_literals;
using Strings = std::vector<std::string>;

// The stack at one instruction of a method that has a frame of 32 bytes.
struct Moment {
  size_t pc_offset;
  uint64_t frame_bytes;
  bool saved;  // the caller's FP and return address are in the frame, and the registers hold rubbish
};

struct Compilation {
  arch::ArchId id;
  std::string_view code;  // from the GNU assembler
  std::vector<Moment> moments;
  size_t body;
  uint64_t bytecode_slot;
};

// mov [rsp-0x14000], eax; push rbp; sub rsp, 16; 4 nops; add rsp, 16; pop rbp; cmp rsp, [r15+0x340]; ja; ret
const Compilation kX86{arch::ArchId::x86_64,
                       "\x89\x84\x24\x00\xc0\xfe\xff\x55\x48\x83\xec\x10\x90\x90\x90\x90\x48\x83\xc4\x10\x5d"
                       "\x49\x3b\xa7\x40\x03\x00\x00\x0f\x87\x01\x00\x00\x00\xc3"sv,
                       {{0, 8, false},
                        {7, 8, false},
                        {8, 16, true},
                        {12, 32, true},
                        {16, 32, true},
                        {20, 16, true},
                        {21, 8, false},
                        {28, 8, false},
                        {34, 8, false}},
                       13,
                       8};
// nop; sub sp, sp, 32; stp x29, x30, [sp, 16]; mov x0, x1; ldp x29, x30, [sp, 16]; add sp, sp, 32;
// ldr x8, [x28, 0x340]; cmp sp, x8; b.hi; ret
const Compilation kArm64{
    arch::ArchId::arm64,
    "\x1f\x20\x03\xd5\xff\x83\x00\xd1\xfd\x7b\x01\xa9\xe0\x03\x01\xaa\xfd\x7b\x41\xa9\xff\x83\x00\x91"
    "\x88\xa3\x41\xf9\xff\x63\x28\xeb\x48\x00\x00\x54\xc0\x03\x5f\xd6"sv,
    {{0, 0, false},
     {4, 0, false},
     {8, 32, false},
     {12, 32, true},
     {16, 32, true},
     {20, 32, false},
     {24, 0, false},
     {28, 0, false},
     {32, 0, false},
     {36, 0, false}},
    12,
    9};

// The call stub has called the interpreted Main.main, which has called the compiled Work.outer.
class JvmWalk : public ::testing::TestWithParam<const Compilation*> {
 protected:
  static constexpr uint64_t kStack = 0x7000000;
  static constexpr uint64_t kCallerSp = kStack + 64;
  static constexpr uint64_t kMainFp = kStack + 160;
  static constexpr uint64_t kStubFp = kStack + 192;

  void SetUp() override {
    auto opened = image_.open(GetParam()->id);
    ASSERT_OK(opened);
    reader_ = std::move(*opened);
    ASSERT_TRUE(reader_);
  }

  uint64_t& slot(uint64_t address) { return stack_.at(static_cast<size_t>((address - kStack) / kWord)); }

  void arrange(const Moment& moment) {
    stack_.assign(32, image_.call_stub);  // stale words that look like return addresses
    slot(kMainFp - GetParam()->bytecode_slot * kWord) = image_.bytecode_of(main_) + 2;
    slot(kMainFp - 24) = main_;
    slot(kMainFp - 8) = kMainFp + 16;
    slot(kMainFp) = kStubFp;
    slot(kStubFp + 8) = 0x5555;
    if (moment.saved || !arch_.has_link_register) slot(kCallerSp - 8) = image_.interpreter;
    if (moment.saved) slot(kCallerSp - 16) = kMainFp;
    registers_.pc = entry_ + moment.pc_offset;
    registers_.set(arch_.sp, kCallerSp - moment.frame_bytes);
    registers_.set(arch_.fp, moment.saved ? 1 : kMainFp);
    if (arch_.has_link_register) registers_.set(arch_.return_address, moment.saved ? 1 : image_.interpreter);
  }

  // "function:line" for each frame, and last how the walk ended.
  Strings walk(uint64_t time = now_ns(), bool from_call = false) {
    const uint64_t sp = registers_.values[arch_.sp];
    const unwind::StackCopy copy{sp,
                                 Bytes(reinterpret_cast<const uint8_t*>(stack_.data()), stack_.size() * kWord)
                                     .subspan(static_cast<size_t>(sp - kStack))};
    unwind::Cursor cursor{arch_, copy, registers_, from_call};
    reader_->begin_sample(time);
    Strings shown;
    for (int depth = 0; depth < 64; ++depth) {
      unwind::Frame frame{RuntimeAddress(cursor.registers.pc), cursor.pc_is_return_address};
      const unwind::Step step = reader_->step(cursor, frame);
      if (step.kind == unwind::Step::Kind::declined) {
        shown.push_back(fmt::format("{:#x}", frame.address.value));
        break;
      }
      for (const auto& each : reader_->describe(frame).value_or(profile::Names{.frames = {{"?"}}}).frames) {
        shown.push_back(fmt::format("{}:{}", each.function, each.line));
      }
      if (step.kind == unwind::Step::Kind::ended) {
        shown.emplace_back(name_of(step.end));
        break;
      }
    }
    return shown;
  }

  static Strings under_main(Strings frames) {
    frames.insert(frames.end(), {"app.Main.main:10", "call_stub:0", "0x5555"});
    return frames;
  }

  const arch::Arch& arch_ = arch::descriptor(GetParam()->id);
  const Moment in_body_{GetParam()->body, JvmImage::kFrameSize, true};
  JvmImage image_;
  const uint64_t main_ = image_.method("app/Main", "main");
  const uint64_t inner_ = image_.method("app/Work", "inner");
  const uint64_t entry_ = image_.compile(image_.method("app/Work", "outer"), inner_, 1, GetParam()->code);
  std::unique_ptr<JvmReader> reader_;
  std::vector<uint64_t> stack_;
  arch::Registers registers_{};
};

TEST_P(JvmWalk, NamesInlinedCompiledAndInterpretedFrames) {
  arrange(in_body_);
  EXPECT_EQ(walk(), under_main({"app.Work.inner:10", "app.Work.outer:12"}));
}

TEST_P(JvmWalk, FindsTheCallerAtEveryInstructionOfPrologueAndEpilogue) {
  for (const Moment& moment : GetParam()->moments) {
    arrange(moment);
    Strings frames = walk();
    std::erase_if(frames, [](const std::string& frame) { return frame.starts_with("app.Work."); });
    EXPECT_EQ(frames, under_main({})) << "at offset " << moment.pc_offset;
  }
}

TEST_P(JvmWalk, AStaleCallOfAnotherRoutineIsNotTakenForTheCaller) {
  // Writes a call that ends at `end`.
  const auto call = [&](uint64_t end, uint64_t target) {
    const bool is_x86 = arch_.id == arch::ArchId::x86_64;
    const auto word =
        static_cast<uint32_t>(is_x86 ? target - end : 0x94000000 | ((target - end + 4) / 4 & 0x3ffffff));
    if (is_x86) image_.write(end - 5, "\xe8");
    image_.write(end - 4, {reinterpret_cast<const char*>(&word), sizeof word});
    return end;
  };
  arrange(in_body_);
  const uint64_t sp = kCallerSp - JvmImage::kFrameSize - 32;
  slot(sp) = slot(sp + 16) = 1;
  slot(sp + 8) = call(entry_ + 56, image_.call_stub + 32);
  slot(sp + 24) = call(entry_ + 88, image_.call_stub + 96);
  registers_.pc = image_.call_stub + 128;
  registers_.set(arch_.sp, sp);
  const Strings frames = walk();
  ASSERT_GT(frames.size(), 1U);
  EXPECT_EQ(Strings(frames.begin() + 1, frames.end()), under_main({"app.Work.outer:0"}));
}

TEST_P(JvmWalk, ADeoptimisedFrameKeepsItsCall) {
  arrange({JvmImage::kDeoptHandler, JvmImage::kFrameSize, true});
  slot(kCallerSp - JvmImage::kFrameSize) = entry_ + 64;
  EXPECT_EQ(walk(now_ns(), true), under_main({"app.Work.inner:10", "app.Work.outer:12"}));
}

TEST_P(JvmWalk, CodeReplacedSinceTheSampleIsUnknown) {
  arrange(in_body_);
  walk();
  const uint64_t sampled = now_ns();
  usleep(50'000);
  image_.compile(image_.method("app/Other", "later"), inner_, 2, GetParam()->code);
  EXPECT_EQ(walk(sampled), under_main({"?:0"}));
  EXPECT_EQ(walk(), under_main({"app.Work.inner:10", "app.Other.later:12"}));
}

TEST_P(JvmWalk, AClassReplacedAtTheSameAddressesIsNoticed) {
  arrange(in_body_);
  walk();
  const uint64_t sampled = now_ns();
  usleep(50'000);
  image_.bytes.replace(image_.bytes.find("app/Main"), 8, "app/Next");
  EXPECT_EQ(walk(sampled).at(2), "?:0");
  EXPECT_EQ(walk().at(2), "app.Next.main:10");
}

TEST_P(JvmWalk, ALongNameIsCut) {
  arrange(in_body_);
  const uint64_t method = image_.method("app/Main", std::string(5000, 'a'));
  slot(kMainFp - GetParam()->bytecode_slot * kWord) = image_.bytecode_of(method);
  slot(kMainFp - 24) = method;
  EXPECT_EQ(walk().at(2), "app.Main." + std::string(4096, 'a') + ":10");
}

TEST_P(JvmWalk, EndlessInliningCountsAsItsHost) {
  arrange(in_body_);
  image_.write(entry_ - JvmImage::kCodeOffset + 404, "\x04");  // the inner scope becomes its own caller
  EXPECT_EQ(walk(), under_main({"app.Work.outer:0"}));
}

TEST_P(JvmWalk, ACutStackIsTruncated) {
  arrange(in_body_);
  stack_.resize((kMainFp - kStack) / kWord);
  EXPECT_EQ(walk(), (Strings{"app.Work.inner:10", "app.Work.outer:12", "app.Main.main:10", "truncated"}));
}

TEST_P(JvmWalk, DamagedMemoryEndsEveryWalk) {
  std::mt19937 random(1);
  const std::string sound = image_.bytes;
  for (int round = 0; round < 400; ++round) {
    arrange(GetParam()->moments[random() % GetParam()->moments.size()]);
    for (int i = 0; i < 40; ++i) image_.bytes[random() % image_.used] = static_cast<char>(random());
    if (auto opened = image_.open(GetParam()->id); opened && *opened) reader_ = std::move(*opened);
    EXPECT_LT(walk().size(), 16U);
    image_.bytes = sound;
  }
}

INSTANTIATE_TEST_SUITE_P(Architectures, JvmWalk, ::testing::Values(&kX86, &kArm64),
                         [](const auto& each) { return std::string(arch::descriptor(each.param->id).name); });

TEST(JvmReader, NamesTheFieldThatAnUnknownLayoutLacks) {
  const auto opened = JvmImage("_compile_id").open(arch::ArchId::x86_64);
  ASSERT_FALSE(opened);
  EXPECT_EQ(opened.error().message,
            "the layout of Java 17.0.1 is not understood: it does not describe nmethod::_compile_id");
}

TEST(JvmEncodings, Unsigned5WithAndWithoutTheZeroByte) {
  const auto read = [](std::string_view bytes, bool skips_zero) {
    ByteReader reader(as_bytes(bytes));
    return read_unsigned5(reader, skips_zero);
  };
  EXPECT_EQ(read("\xbf", false), 191U);
  EXPECT_EQ(read("\xc0\x00"sv, false), 192U);
  EXPECT_EQ(read("\xff\xbf", false), 12479U);
  EXPECT_EQ(read("\xbf", true), 190U);
  EXPECT_EQ(read("\xc0\x01", true), 191U);
  EXPECT_EQ(read("\xc0", false), 0U);
}

TEST(JvmEncodings, JavaTextBecomesUtf8) {
  EXPECT_EQ(from_modified_utf8(as_bytes("a\xc3\xa9\xed\xa0\xbd\xed\xb8\x80")), "a\u00e9\U0001f600");
  EXPECT_EQ(from_java_string(as_bytes("a\xe9"), 1), "a\u00e9");
  EXPECT_EQ(from_java_string(as_bytes("\x16\x4e\x3d\xd8"), 2), "\u4e16\ufffd");
}

TEST(JvmLauncher, FindsTheMainClassAmongOptions) {
  const auto main_of = [](const Strings& words) { return parse_launcher_arguments(words).main; };
  EXPECT_EQ(main_of({"java", "-cp", "a.jar", "-Xmx1g", "app.Main", "x"}), "app.Main");
  EXPECT_EQ(main_of({"java", "--add-opens", "a/b=c", "-jar", "my app.jar"}), "my app.jar");
  EXPECT_EQ(main_of({"java", "--module=app/app.Main", "x"}), "app/app.Main");
  EXPECT_EQ(main_of({"java", "@options", "x"}), "");
}

TEST(JvmCounters, AreReadAsFarAsTheyAreSound) {
  std::string file("\xca\xfe\xc0\xc0\x01\x02\x00\x01"sv);
  file.append(16, '\0').append("\x20\0\0\0\xff\xff\xff\xff"sv);
  file += "\x20\0\0\0\x14\0\0\0\0\0\0\0J\0\0\0\x18\0\0\0one\0\x07\0\0\0\0\0\0\0"sv;
  file += "\x1c\0\0\0\x14\0\0\0\x04\0\0\0B\0\0\0\x18\0\0\0two\0abc\0"sv;
  EXPECT_EQ(parse_perf_counters(as_bytes(file)), (PerfCounters{{"one", "7"}, {"two", "abc"}}));
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_EQ(parse_perf_counters(as_bytes(file).first(size)).size(), size < 64 ? 0U : 1U);
  }
}

}  // namespace
}  // namespace locus::runtime::hotspot
