// The library on a made-up profile, for what real recordings rarely hold. tests/read/test_library.py has
// those.
#include <fcntl.h>

#include <thread>

#include "locus/locus.h"
#include "profile/writer.h"
#include "testing/support.h"

namespace locus::capi {
namespace {

template <typename Struct>
Struct sized() {
  return {.size = sizeof(Struct)};
}

// Two builds of a plugin take turns at one address, and the first is stored twice. A JIT reuses an offset.
void write_example(const std::string& path) {
  using namespace profile;
  Writer writer(*open_file(path, O_WRONLY | O_CREAT, 0600), path);
  writer.add_recording({.engine = "perf", .notes = {"a note"}});
  writer.add_event({.name = "cycles", .period = 10});
  writer.add_event({.name = "cycles", .frequency = 99});
  const Image plugin{
      .path = "/plugin.so", .build_id = "aa", .segments = {{FileOffset(0x500), Vma(0x1500), 0x100}}};
  const ImageId first = writer.add_image(plugin);
  const ImageId again = writer.add_image(plugin);
  const ImageId second = writer.add_image({.path = "/plugin.so", .build_id = "bb"});
  const ImageId jit = writer.add_image({.kind = ImageKind::anon, .path = "[anon:7:0x9000]"});
  const ProcessId process = writer.add_process({.pid = 7, .command = {"app", "--flag"}});
  writer.add_thread({process, 7, "app"});
  writer.add_mapping({process, first, RuntimeAddress(0x7000), 0x1000, FileOffset(0), 10, 20});
  writer.add_mapping({process, second, RuntimeAddress(0x6000), 0x3000, FileOffset(0x2000), 20, 30});
  writer.add_mapping({process, jit, RuntimeAddress(0x6800), 0x10, FileOffset(0), 40});
  writer.add_mapping({process, again, RuntimeAddress(UINT64_MAX - 0xfff), 0x1000, FileOffset(0), 15});
  const auto sample = [&](ImageId image, uint64_t offset, const std::string& function, uint16_t event) {
    const LocationId location = writer.add_location(image, FileOffset(offset), false, FrameKind::native);
    writer.set_names(location, image, {.frames = {{function}}});
    writer.add_sample({.period = 10, .stack = writer.intern_stack({&location, 1}), .event = event});
  };
  sample(again, 0x520, "work", 0);
  sample(first, 0x520, "work", 0);
  sample(first, 0x510, "work", 0);
  sample(second, 0x520, "other", 1);
  sample(jit, 0x8, "old", 0);
  sample(jit, 0x8, "new", 0);
  writer.add_sample({.period = 3});
  ASSERT_OK(writer.finish());
}

class Library : public ::testing::Test {
 protected:
  void SetUp() override {
    write_example(path_);
    ASSERT_EQ(locus_open(path_.c_str(), nullptr, &profile_), LOCUS_OK) << locus_error_message();
  }
  void TearDown() override { locus_close(profile_); }

  locus_bin bin(uint32_t image, uint32_t event, uint32_t index) {
    auto found = sized<locus_bin>();
    EXPECT_EQ(locus_get_bin(profile_, image, event, index, &found), LOCUS_OK);
    return found;
  }

  std::string place_of(uint64_t time_ns, uint64_t address) {
    uint32_t image = 0;
    uint64_t offset = 0;
    const locus_status status = locus_address_to_offset(profile_, 0, time_ns, address, &image, &offset);
    return status == LOCUS_ERROR_NOT_FOUND ? "none" : fmt::format("{}+{:x}", image, offset);
  }

  testing::ScratchDir dir_;
  std::string path_ = dir_.file("example.locus");
  locus_profile* profile_ = nullptr;
};

TEST_F(Library, CountsAnImageThatWasStoredTwiceOnce) {
  auto info = sized<locus_info>();
  ASSERT_EQ(locus_get_info(profile_, &info), LOCUS_OK);
  EXPECT_EQ(info.image_count, 3U);
  EXPECT_EQ(bin(0, 0, 0).vma, 0x1510U);
  EXPECT_EQ(bin(0, 0, 1).samples, 2U);
  EXPECT_EQ(bin(0, 0, 1).weight, 20U);
  EXPECT_NE(bin(0, 0, 1).location, LOCUS_NONE);
  EXPECT_FALSE(bin(1, 1, 0).has_vma);
}

TEST_F(Library, GivesNoNameToAnOffsetThatHadTwo) {
  EXPECT_EQ(bin(2, 0, 0).samples, 2U);
  EXPECT_EQ(bin(2, 0, 0).location, LOCUS_NONE);
}

TEST_F(Library, CountsSamplesThatAreInNoImage) {
  auto histogram = sized<locus_histogram>();
  ASSERT_EQ(locus_get_histogram(profile_, LOCUS_NONE, 0, &histogram), LOCUS_OK);
  EXPECT_EQ(histogram.weight, 3U);
  EXPECT_EQ(histogram.bin_count, 0U);
  auto none = sized<locus_bin>();
  EXPECT_EQ(locus_get_bin(profile_, LOCUS_NONE, 0, 0, &none), LOCUS_ERROR_RANGE);
}

TEST_F(Library, TellsEventsOfOneNameApart) {
  auto event = sized<locus_event>();
  ASSERT_EQ(locus_get_event(profile_, 1, &event), LOCUS_OK);
  EXPECT_STREQ(event.name, "cycles#2");
  EXPECT_EQ(event.samples, 1U);
}

TEST_F(Library, PlacesAnAddressByItsTime) {
  EXPECT_EQ(place_of(9, 0x7520), "none");
  EXPECT_EQ(place_of(10, 0x7520), "0+520");
  EXPECT_EQ(place_of(19, 0x8000), "none");
  EXPECT_EQ(place_of(20, 0x7520), "1+3520");
  EXPECT_EQ(place_of(29, 0x8fff), "1+4fff");
  EXPECT_EQ(place_of(30, 0x7520), "none");
  EXPECT_EQ(place_of(LOCUS_FOREVER, UINT64_MAX), "0+fff");
}

TEST_F(Library, TakesTheNewerOfTwoMappingsOfAnOffset) {
  uint64_t address = 0;
  ASSERT_EQ(locus_offset_to_address(profile_, 0, 14, 0, 0x520, &address), LOCUS_OK);
  EXPECT_EQ(address, 0x7520U);
  ASSERT_EQ(locus_offset_to_address(profile_, 0, 15, 0, 0x520, &address), LOCUS_OK);
  EXPECT_EQ(address, UINT64_MAX - 0xfff + 0x520);
  EXPECT_EQ(locus_offset_to_address(profile_, 0, 15, 1, 0x2000, &address), LOCUS_ERROR_NOT_FOUND);
}

TEST_F(Library, ZeroesWhatANewerHeaderAdded) {
  struct {
    locus_stack known;
    uint64_t added;
  } newer{{.size = sizeof newer}, 99};
  ASSERT_EQ(locus_get_stack(profile_, 0, &newer.known), LOCUS_OK);
  EXPECT_EQ(newer.known.size, sizeof newer);
  EXPECT_EQ(newer.known.caller, LOCUS_NONE);
  EXPECT_EQ(newer.added, 0U);
}

TEST_F(Library, WritesNoFurtherThanAnOlderHeaderKnows) {
  locus_event older{.size = offsetof(locus_event, samples), .samples = 99};
  ASSERT_EQ(locus_get_event(profile_, 0, &older), LOCUS_OK);
  EXPECT_EQ(older.period, 10U);
  EXPECT_EQ(older.samples, 99U);
}

TEST_F(Library, RefusesAnOptionThatItDoesNotKnow) {
  struct {
    locus_options known;
    size_t added;
  } newer{{.size = sizeof newer}, 1};
  locus_profile* opened = nullptr;
  EXPECT_EQ(locus_open(path_.c_str(), &newer.known, &opened), LOCUS_ERROR_ARGUMENT);
  newer.added = 0;
  EXPECT_EQ(locus_open(path_.c_str(), &newer.known, &opened), LOCUS_OK);
  locus_close(opened);
}

TEST_F(Library, KeepsAnErrorMessageForEachThread) {
  auto thread = sized<locus_thread>();
  EXPECT_EQ(locus_get_thread(profile_, 5, &thread), LOCUS_ERROR_RANGE);
  std::thread([] {
    EXPECT_EQ(locus_get_info(nullptr, nullptr), LOCUS_ERROR_ARGUMENT);
    EXPECT_STREQ(locus_error_message(), "the profile is null");
  }).join();
  EXPECT_STREQ(locus_error_message(), "there is no thread 5: the count is 1");
}

TEST_F(Library, LetsNoExceptionOut) {
  const std::string cut = dir_.write("cut.locus", *read_file(path_) + "more");
  const locus_options options{.size = sizeof options, .allow_partial = true, .warn = [](void*, const char*) {
                                throw std::bad_alloc();
                              }};
  locus_profile* opened = nullptr;
  EXPECT_EQ(locus_open(cut.c_str(), &options, &opened), LOCUS_ERROR_MEMORY);
  EXPECT_EQ(opened, nullptr);
}

}  // namespace
}  // namespace locus::capi
