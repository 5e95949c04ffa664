// The indexes of both files, against a search through everything that was written.
#include <fcntl.h>
#include <unistd.h>

#include <random>

#include "runtime/jit/jit_dump.h"
#include "runtime/jit/perf_map.h"
#include "testing/support.h"

namespace locus::runtime {
namespace {

constexpr uint64_t kArena = 2000;

struct Written {
  uint64_t start = 0;
  uint64_t size = 0;
  uint64_t time = 0;
  std::string name;
};

// They overlap in every way.
std::vector<Written> random_functions(uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Written> functions;
  for (uint64_t i = 1; i <= 60; ++i) {
    const uint64_t start = random() % kArena / 16 * 16;
    functions.push_back({start, 1 + random() % (i % 8 == 0 ? 400 : 40), i * 10, fmt::format("f {}", i)});
  }
  return functions;
}

// The last at the address by `time`, else the first after.
std::string expected_name(const std::vector<Written>& functions, uint64_t address, uint64_t time) {
  std::string name;
  for (const Written& each : functions) {
    if (address - each.start < each.size && (each.time <= time || name.empty())) name = each.name;
  }
  return name;
}

template <typename... Numbers>
std::string packed(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

std::string dump_of(const std::vector<Written>& functions) {
  std::string dump = packed(0x4a695444U, 1U, 40U) + std::string(28, '\0');
  for (const Written& each : functions) {
    const std::string body = packed(0U, 0U, each.start, each.start, each.size, each.time) + each.name + '\0';
    dump += packed(0U, static_cast<uint32_t>(body.size() + 16), each.time) + body;
  }
  return dump;
}

// Appends `content` to the file in pieces that end anywhere, and has `reader` read after each.
template <typename Reader>
void grow(const std::string& path, std::string_view content, Reader& reader) {
  constexpr size_t kPiece = 37;
  const UniqueFd file = open_file(path, O_WRONLY | O_APPEND).value();
  for (size_t at = 0; at < content.size(); at += kPiece) {
    ASSERT_OK(write_all(file.get(), content.substr(at, kPiece)));
    reader.read_more(UINT64_MAX);
  }
  EXPECT_EQ(reader.problem(), "");
}

std::string name_in(const PerfMap& map, uint64_t address) {
  return std::string(map.find(RuntimeAddress(address)).value_or(MapSymbol()).name);
}

TEST(PerfMap, TheLastLineForAnAddressWins) {
  for (uint32_t seed = 0; seed < 5; ++seed) {
    const testing::ScratchDir scratch;
    const std::vector<Written> functions = random_functions(seed);
    std::string text;
    for (const Written& each : functions)
      text += fmt::format("{:x} {:x} {}\n", each.start, each.size, each.name);
    PerfMap map(open_regular_file(scratch.write("map", "")).value());
    grow(scratch.file("map"), text, map);
    for (uint64_t address = 0; address < kArena; ++address) {
      ASSERT_EQ(name_in(map, address), expected_name(functions, address, UINT64_MAX))
          << seed << " " << address;
    }
  }
}

TEST(PerfMap, AFileThatIsWrittenAgainIsReadAgain) {
  const testing::ScratchDir scratch;
  PerfMap map(open_regular_file(scratch.write("map", "10 4 old\n")).value());
  map.read_more(UINT64_MAX);
  scratch.write("map", "20 4 new\n30 4 more\n");
  EXPECT_TRUE(map.read_more(UINT64_MAX));
  EXPECT_EQ(name_in(map, 0x10), "old");
  EXPECT_EQ(name_in(map, 0x20), "new");
  scratch.write("map", "");
  map.read_more(UINT64_MAX);
  scratch.write("map", "20 4 newer\n");
  map.read_more(UINT64_MAX);
  EXPECT_EQ(name_in(map, 0x20), "newer");
  EXPECT_EQ(name_in(map, 0x30), "more");
}

TEST(PerfMap, ALineThatMayHaveComeAfterAForkReplacesNone) {
  const testing::ScratchDir scratch;
  PerfMap map(open_regular_file(scratch.write("map", "10 4 a\n10 4 b\n10 4 c\n20 4 d\n30 4 e\n")).value());
  map.limit(14, 28);
  map.read_more(UINT64_MAX);
  EXPECT_EQ(name_in(map, 0x10), "b");
  EXPECT_EQ(name_in(map, 0x20), "d");
  EXPECT_EQ(name_in(map, 0x30), "");
}

template <typename Reader>
Reader read_whole(std::string_view content) {
  const testing::ScratchDir scratch;
  Reader reader(open_regular_file(scratch.write("file", content)).value());
  reader.read_more(UINT64_MAX);
  return reader;
}

TEST(PerfMap, SaysWhichLineIsWrongAndHow) {
  const auto problem_of = [](std::string_view text) { return read_whole<PerfMap>(text).problem(); };
  for (const char* text : {"10 4 a\n\n20;4;b\n", "10 4 a\r\n\r\n20;4;b\r\n", "10 4 a\r\r20;4;b\r"})
    EXPECT_TRUE(problem_of(text).starts_with("line 3 ('20;4;b') is not")) << problem_of(text);
  EXPECT_TRUE(problem_of("3.0e7 4 a").starts_with("line 1 ('3.0e7 4 a') is not"));
  EXPECT_EQ(problem_of({"\xff\xfe\x31\0\n\0", 6}), "it is in UTF-16; save it as UTF-8");
  EXPECT_EQ(problem_of("10 4 a\n20"), "");
}

TEST(PerfMap, ALongLineIsCut) {
  const auto map = read_whole<PerfMap>("10 4 " + std::string(100'000, 'a') + "\n20 4 next\n");
  EXPECT_EQ(name_in(map, 0x10), std::string(16384 - 5, 'a'));
  EXPECT_EQ(name_in(map, 0x20), "next");
}

// A function at 0x1000, whose `rows` lines are all in one file.
std::string dump_with_lines(const std::string& name, const std::string& file, uint64_t rows) {
  std::string lines = packed(uint64_t{0x1000}, rows);
  for (uint64_t row = 0; row < rows; ++row)
    lines += packed(uint64_t{0x1000}, 7U, 0U) + (row == 0 ? file : "\xff") + '\0';
  return dump_of({{0x1000, 16, 1, name}})
      .insert(40, packed(2U, static_cast<uint32_t>(lines.size() + 16), uint64_t{1}) + lines);
}

TEST(JitDump, ALongNameIsCutAndOversizedLinesAreDropped) {
  const auto frame_of = [](const std::string& name, const std::string& file, uint64_t rows) {
    return read_whole<JitDump>(dump_with_lines(name, file, rows)).name(0, RuntimeAddress(0x1000));
  };
  const std::string longest(16384, 'a');
  EXPECT_EQ(frame_of(longest + "more", longest, 2), (profile::NamedFrame{longest, longest, 7}));
  EXPECT_EQ(frame_of("f", longest + "a", 2), profile::NamedFrame{"f"});
  EXPECT_EQ(frame_of("f", "a.js", 240'000), profile::NamedFrame{"f"});
}

TEST(JitDump, MovedCodeKeepsItsLinesWhenTheCacheFills) {
  // Tables count by their size in the file, of which this one is nearly all padding.
  std::string content = dump_with_lines("f", "a.js", 1);
  const uint32_t size = ByteReader(as_bytes(content).subspan(44)).u32();
  content.insert(40 + size, 4'000'000, '\0').replace(44, 4, packed(size + 4'000'000));
  for (uint64_t to = 0x2000; to < 0xd000; to += 0x1000)
    content += packed(1U, 48U, to, 0U, 0U, to, uint64_t{0x1000}, to);
  auto dump = read_whole<JitDump>(content);
  ASSERT_EQ(dump.code_count(), 12U);
  for (const JitDump::CodeId id : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0})
    EXPECT_EQ(dump.name(id, dump.start_and_size(id).first), (profile::NamedFrame{"f", "a.js", 7})) << id;
}

TEST(JitDump, IsReadOnlyUpToItsLimit) {
  const testing::ScratchDir scratch;
  const std::string path = scratch.write("dump", dump_of({{0x1000, 16, 1, "f"}}) + packed(9U, 1U << 31U));
  ASSERT_EQ(truncate(path.c_str(), off_t{3} << 30U), 0);
  JitDump dump(open_regular_file(path).value());
  EXPECT_TRUE(dump.read_more(UINT64_MAX));
  EXPECT_TRUE(dump.problem().starts_with("it is too large")) << dump.problem();
}

TEST(JitDump, AnAddressHasTheCodeOfItsTime) {
  for (uint32_t seed = 0; seed < 3; ++seed) {
    const testing::ScratchDir scratch;
    const std::vector<Written> functions = random_functions(seed);
    JitDump dump(open_regular_file(scratch.write("dump", "")).value());
    grow(scratch.file("dump"), dump_of(functions), dump);
    for (uint64_t address = 0; address < kArena; ++address) {
      for (const uint64_t time : {0, 155, 300, 1000}) {
        const JitDump::CodeId code = dump.find(RuntimeAddress(address), time).code;
        const std::string name =
            code == JitDump::kNoCode ? "" : dump.name(code, RuntimeAddress(address)).function;
        ASSERT_EQ(name, expected_name(functions, address, time)) << seed << " " << address << " " << time;
      }
    }
  }
}

}  // namespace
}  // namespace locus::runtime
