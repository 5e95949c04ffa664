#include <fcntl.h>

#include <random>

#include "profile/reader.h"
#include "profile/stack_encoder.h"
#include "profile/table_decoder.h"
#include "profile/writer.h"
#include "testing/support.h"

namespace locus::profile {
namespace {

struct Written {
  Sample sample;
  std::vector<LocationId> frames;
};

class ProfileFile : public ::testing::Test {
 protected:
  static constexpr uint32_t kLocations = 200;

  ProfileFile() : writer_(std::move(*open_file(path_, O_WRONLY | O_CREAT, 0600)), path_) {
    writer_.add_recording({.engine = "perf"});
    writer_.add_event({.name = "cpu-clock", .unit = Unit::nanoseconds});
    writer_.add_event({.name = "faults"});
    writer_.add_image({.path = "/bin/a", .segments = {{FileOffset(0), Vma(0x1000), 0x8000, 0x9000, 5}}});
    writer_.add_process({.pid = -1, .command = {"a", "", std::string("\0\xff", 2)}});
    for (int tid = 0; tid < 3; ++tid) writer_.add_thread({.tid = tid});
    for (uint32_t i = 0; i < kLocations; ++i) {
      writer_.add_location(i % 9 == 0 ? kNone : 0, FileOffset(i * 0x123456789ULL), i % 2 == 0,
                           FrameKind::native);
    }
  }

  uint32_t below(uint32_t limit) { return static_cast<uint32_t>(random_() % limit); }

  void add_samples(size_t count, uint32_t max_depth) {
    for (size_t i = 0; i < count; ++i) {
      std::vector<LocationId> frames(below(max_depth));
      for (LocationId& frame : frames) frame = below(below(4) == 0 ? kLocations : 2);
      const Sample sample{
          random_(),    random_() >> below(64),          writer_.intern_stack(frames),   below(3),
          below(3) - 1, static_cast<uint16_t>(below(2)), static_cast<StackEnd>(below(6))};
      writer_.add_sample(sample);
      written_.push_back({sample, std::move(frames)});
    }
  }

  Result<Profile> read(const std::string& path) {
    warnings_.clear();
    return read_profile(path, [this](const std::string& warning) { warnings_ += warning; });
  }

  void expect_start_of_written(const Profile& profile) const {
    ASSERT_LE(profile.samples.size(), written_.size());
    const auto values = [](const Sample& s) {
      return std::tie(s.time_ns, s.period, s.thread, s.cpu, s.event, s.end);
    };
    for (size_t i = 0; i < profile.samples.size(); ++i) {
      std::vector<LocationId> frames;
      for (StackId at = profile.samples[i].stack; at != kNone; at = profile.stacks[at].caller)
        frames.push_back(profile.stacks[at].location);
      ASSERT_TRUE(values(profile.samples[i]) == values(written_[i].sample) && frames == written_[i].frames)
          << i;
    }
  }

  testing::ScratchDir scratch_;
  std::string path_ = scratch_.file("profile");
  Writer writer_;
  std::mt19937_64 random_{1};
  std::vector<Written> written_;
  std::string warnings_;
};

TEST_F(ProfileFile, SamplesComeBackEvenAfterTheWriterForgetsItsStacks) {
  for (int flush = 0; flush < 10; ++flush) {
    add_samples(2000, 64);
    ASSERT_OK(writer_.flush());
  }
  ASSERT_OK(writer_.finish());
  const Result<Profile> profile = read(path_);
  ASSERT_OK(profile);
  EXPECT_GT(profile->stacks.size(), StackEncoder::kMaxNodes + 1000);
  EXPECT_EQ(profile->samples.size(), written_.size());
  expect_start_of_written(*profile);
  EXPECT_EQ(warnings_, "");
}

TEST_F(ProfileFile, LaterRowsReplaceEarlierOnes) {
  writer_.set_names(5, 0, {FrameKind::native, {{"old"}}});
  const MappingId mapping =
      writer_.add_mapping({.start = RuntimeAddress(0x7f0000001000), .length = 4096, .start_ns = 3});
  writer_.set_counters({.lost = 1});
  ASSERT_OK(writer_.flush());
  writer_.set_names(5, 0,
                    {FrameKind::managed,
                     {{"inner", "a.c", 7}, {"outer", "", 0, Execution::compiled}},
                     false,
                     FileOffset(0),
                     "java"});
  writer_.end_mapping(mapping, 9);
  writer_.update_process(0, {.pid = 4, .command = {"b", ""}, .start_ns = 2, .end_ns = 8});
  writer_.set_counters({1, 2, 3, 4, 5, 6});
  writer_.add_note("once");
  writer_.add_note("once");
  ASSERT_OK(writer_.finish());

  const Result<Profile> profile = read(path_);
  ASSERT_OK(profile);
  const std::span<const SourceFrame> frames = profile->frames_of(profile->locations[5]);
  ASSERT_EQ(frames.size(), 2U);
  EXPECT_EQ(profile->locations[5].kind, FrameKind::managed);
  EXPECT_EQ(profile->strings[profile->functions[frames[0].function].name], "inner");
  EXPECT_EQ(profile->strings[frames[0].file], "a.c");
  EXPECT_EQ(frames[1].execution, Execution::compiled);
  EXPECT_TRUE(profile->functions[frames[1].function].start == FileOffset(0));
  EXPECT_EQ(profile->mappings[0].start.value, 0x7f0000001000U);
  EXPECT_EQ(profile->mappings[0].end_ns, 9U);
  EXPECT_EQ(profile->processes[0].command, (std::vector<std::string>{"b", ""}));
  EXPECT_EQ(profile->processes[0].end_ns, 8U);
  const Counters& c = profile->recordings[0].counters;
  EXPECT_EQ((std::vector{c.lost, c.lost_records, c.throttles, c.outside, c.unsampled_ns, c.duration_ns}),
            (std::vector<uint64_t>{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(profile->recordings[0].notes.size(), 1U);
}

TEST_F(ProfileFile, DetailsLanguagesAndUnitsComeBack) {
  const EventId event = writer_.add_event({.name = "alloc", .unit = Unit::bytes});
  writer_.set_names(3, 0, {.kind = FrameKind::managed, .frames = {{"get"}}, .language = "python"});
  const std::vector<LocationId> frames = {3, 4};
  const std::vector<NamedAttribute> attributes = {{"type", "byte[]"}, {"address", UINT64_MAX}};
  const DetailsId details = writer_.add_details(attributes, writer_.intern_stack(frames), 2);
  writer_.add_sample({.period = 24, .event = static_cast<uint16_t>(event), .details = details});
  writer_.add_sample({.period = 1});
  ASSERT_OK(writer_.finish());

  const Result<Profile> profile = read(path_);
  ASSERT_OK(profile);
  EXPECT_EQ(profile->events[event].unit, Unit::bytes);
  EXPECT_EQ(profile->languages[profile->locations[3].language], "python");
  EXPECT_EQ(profile->samples[1].details, kNone);
  const SampleDetails& found = profile->details.at(profile->samples[0].details);
  EXPECT_EQ(found.second_thread, 2U);
  EXPECT_EQ(profile->stacks.at(found.second_stack).location, 3U);
  const std::span<const Attribute> values = profile->attributes_of(found);
  ASSERT_EQ(values.size(), 2U);
  EXPECT_EQ(profile->strings[values[0].key] + "=" + profile->strings[values[0].text], "type=byte[]");
  EXPECT_EQ(values[1].text, kNone);
  EXPECT_EQ(values[1].number, UINT64_MAX);
}

TEST_F(ProfileFile, AnIntervalThatIsNeverClosedLastsUntilTheEnd) {
  const auto event = static_cast<uint16_t>(
      writer_.add_event({.name = "off-cpu", .unit = Unit::nanoseconds, .is_interval = true}));
  const uint32_t closed = writer_.open_interval({.time_ns = 10, .thread = 1, .event = event});
  writer_.open_interval({.time_ns = 30, .thread = 2, .event = event});
  ASSERT_OK(writer_.flush());
  writer_.close_interval(closed, Sample{.time_ns = 10, .period = 5, .thread = 1, .event = event});
  writer_.set_counters({.duration_ns = 100});
  ASSERT_OK(writer_.flush());

  const Result<Profile> profile = read(path_);
  ASSERT_OK(profile);
  std::vector<std::pair<ThreadId, uint64_t>> lengths;
  for (const Sample& sample : profile->samples) lengths.emplace_back(sample.thread, sample.period);
  EXPECT_EQ(lengths, (std::vector<std::pair<ThreadId, uint64_t>>{{1, 5}, {2, 70}}));
}

TEST_F(ProfileFile, ACutOrAFlippedBitAnywhereIsNoticedAndCostsOnlyWhatFollows) {
  ASSERT_OK(writer_.flush());
  std::vector<uint64_t> ends = {writer_.bytes_written()};
  for (int flush = 0; flush < 3; ++flush) {
    add_samples(4, 6);
    ASSERT_OK(writer_.flush());
    ends.push_back(writer_.bytes_written());
  }
  ASSERT_OK(writer_.finish());
  const std::string whole = *read_file(path_);
  for (auto at = static_cast<size_t>(ends[0]); at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << (at % 8)));
    for (const std::string& damaged : {whole.substr(0, at), flipped}) {
      const Result<Profile> profile = read(scratch_.write("damaged", damaged));
      ASSERT_OK(profile);
      ASSERT_NE(warnings_, "") << at;
      EXPECT_FALSE(profile->recordings[0].finished);
      EXPECT_EQ(profile->samples.size(),
                4U * (std::upper_bound(ends.begin(), ends.end(), at) - ends.begin() - 1));
      expect_start_of_written(*profile);
    }
  }
}

TEST_F(ProfileFile, GarbledTablesNeverGiveAnIdOutOfRange) {
  add_samples(40, 6);
  for (LocationId id = 0; id < 40; ++id)
    writer_.set_names(id, 0, {FrameKind::native, {{std::to_string(id), "a.c", id}}});
  ASSERT_OK(writer_.flush());
  const UniqueFd file = std::move(*open_file(path_, O_RDONLY));
  std::string tables;
  ASSERT_OK(ChunkReader::open(file.get(), path_)->next(tables));
  for (int trial = 0; trial < 3000; ++trial) {
    std::string garbled = tables;
    garbled[below(static_cast<uint32_t>(garbled.size()))] = static_cast<char>(random_());
    Profile p;
    static_cast<void>(TableDecoder(p, 1 << 20).decode_chunk(as_bytes(garbled)));
    bool sound = true;
    for (const Sample& s : p.samples)
      sound &=
          s.thread < p.threads.size() && s.event < p.events.size() && plus_one(s.stack) <= p.stacks.size();
    for (size_t id = 0; id < p.stacks.size(); ++id)
      sound &= plus_one(p.stacks[id].caller) <= id && p.stacks[id].location < p.locations.size();
    for (const Location& l : p.locations)
      sound &=
          plus_one(l.image) <= p.images.size() && l.first_frame + l.frame_count <= p.source_frames.size();
    for (const SourceFrame& f : p.source_frames)
      sound &= f.function < p.functions.size() && f.file < p.strings.size();
    for (const Function& f : p.functions)
      sound &= f.name < p.strings.size() && plus_one(f.image) <= p.images.size();
    for (const Thread& t : p.threads) sound &= t.process < p.processes.size();
    ASSERT_TRUE(sound) << trial;
  }
}

TEST(ProfileWriter, AFailedWriteIsFinal) {
  Writer writer(std::move(*open_file("/dev/full", O_WRONLY)), "/dev/full");
  writer.add_recording({});
  EXPECT_EQ(writer.flush().error().code, ENOSPC);
  EXPECT_EQ(writer.finish().error().code, ENOSPC);
  EXPECT_EQ(writer.bytes_written(), 0U);
}

}  // namespace
}  // namespace locus::profile
