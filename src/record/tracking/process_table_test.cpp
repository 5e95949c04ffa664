// Scripts of events, as an import would send them, and the processes and mappings that must result.
#include "record/tracking/process_table.h"

#include <fcntl.h>

#include "base/clock.h"
#include "testing/support.h"

namespace locus::record {
namespace {

class NoFiles final : public process::ImageSource {
 public:
  Result<elf::LocatedImage> open(const events::Map& /*map*/) override { return fail("no such file"); }
};

class Scripted : public ::testing::Test, private TrackingObserver {
 protected:
  events::Origin next(int32_t pid, int32_t tid = 0) { return {++time_, pid, tid == 0 ? pid : tid}; }

  void exec(int32_t pid, std::string_view comm) { table_.on_exec({next(pid), comm}); }
  void fork(int32_t parent, int32_t pid) { table_.on_fork({next(pid), parent, parent}); }
  void clone(int32_t pid, int32_t tid) { table_.on_fork({next(pid, tid), pid, pid}); }
  void exit(int32_t pid, int32_t tid = 0) { table_.on_exit({next(pid, tid)}); }
  void map(int32_t pid, uint64_t start, uint64_t end, std::string_view path, uint64_t offset = 0,
           bool executable = true) {
    table_.on_map(
        {next(pid), RuntimeAddress(start), end - start, FileOffset(offset), path, {}, {}, executable});
  }
  TrackedProcess& sample(int32_t pid) { return table_.on_sample({next(pid)}); }

  // As "path+offset", or "none".
  std::string place_of(int32_t pid, uint64_t address) {
    const CodeMapping* mapping = sample(pid).space.find(RuntimeAddress(address));
    if (mapping == nullptr) return "none";
    return fmt::format("{}+{:#x}", mapping->payload.image->description.path,
                       mapping->offset_of(RuntimeAddress(address)).value);
  }

  // What /proc/PID/maps will have shown between two later moments.
  void snapshot(int32_t pid, uint64_t begun, uint64_t ended, const std::string& text) {
    table_.find(pid)->snapshot = MapsSnapshot{time_ + begun, time_ + ended, process::parse_maps(text)};
  }

  uint64_t time_ = 0;
  std::vector<profile::Process> ended_processes_;
  std::vector<std::pair<uint64_t, uint64_t>> ended_mappings_;  // start address and time
  TrackingOptions options_{.live = false};
  NoFiles files_;
  process::Roots roots_;
  Warn warn_ = [](const std::string&) {};
  ImageCache images_{&files_, roots_, {}, false, warn_};
  Mapper mapper_{images_, *this, options_, warn_};
  profile::Writer writer_{std::move(*open_file("/dev/null", O_WRONLY)), "/dev/null"};
  ProcessTable table_{options_, *this, mapper_, roots_, warn_};

 private:
  uint64_t relative(uint64_t time) const override { return time; }
  profile::Writer& writer() override { return writer_; }
  void update(const TrackedProcess& process) override {
    if (process.description.end_ns != profile::kForever) ended_processes_.push_back(process.description);
  }
  void begin_mapping(const TrackedProcess& /*process*/, CodeMapping& /*mapping*/) override {}
  void end_mapping(const CodeMapping& mapping, uint64_t time) override {
    ended_mappings_.emplace_back(mapping.start.value, time);
  }
};

using ProcessTableTest = Scripted;
using MapperTest = Scripted;

TEST_F(ProcessTableTest, AChildKeepsTheMappingsOfItsForkUntilItExecs) {
  exec(10, "shell");
  map(10, 0x1000, 0x3000, "/bin/shell");
  fork(10, 11);
  map(10, 0x5000, 0x6000, "/lib/late.so");
  EXPECT_EQ(place_of(11, 0x1010), "/bin/shell+0x10");
  EXPECT_EQ(place_of(11, 0x5000), "none");
  EXPECT_EQ(sample(11).description.name, "shell");

  exec(11, "ls");
  EXPECT_EQ(place_of(11, 0x1010), "none");
  EXPECT_EQ(place_of(10, 0x1010), "/bin/shell+0x10");
  EXPECT_EQ(sample(11).description.parent_pid, 10);
  ASSERT_EQ(ended_processes_.size(), 1U);
  EXPECT_EQ(ended_processes_[0].name, "shell");
  EXPECT_EQ(ended_processes_[0].end_ns, sample(11).description.start_ns);
}

TEST_F(ProcessTableTest, AProcessEndsWithItsLastThreadAndLingersForLateSamples) {
  exec(10, "app");
  map(10, 0x1000, 0x2000, "/bin/app");
  clone(10, 12);
  exit(10);
  exit(10);
  time_ += kSecond;
  table_.forget_ended(time_);
  EXPECT_EQ(place_of(10, 0x1000), "/bin/app+0x0");

  exit(10, 12);
  const uint64_t exited = time_;
  table_.forget_ended(time_ + 10 * kMillisecond);
  EXPECT_EQ(place_of(10, 0x1000), "/bin/app+0x0");
  table_.forget_ended(time_ + kSecond);
  EXPECT_EQ(table_.find(10), nullptr);
  ASSERT_EQ(ended_processes_.size(), 1U);
  EXPECT_EQ(ended_processes_[0].end_ns, exited);
}

TEST_F(ProcessTableTest, AReusedPidHasNothingOfItsLastOwner) {
  exec(1, "init");
  exec(10, "old");
  map(10, 0x1000, 0x2000, "/bin/old");
  exit(10);
  fork(1, 10);
  table_.forget_ended(time_ + kSecond);
  ASSERT_NE(table_.find(10), nullptr);
  EXPECT_EQ(sample(10).description.name, "init");
  EXPECT_EQ(place_of(10, 0x1000), "none");
}

TEST_F(ProcessTableTest, AThreadHasItsCreatorsNameUntilItIsRenamed) {
  exec(10, "app");
  table_.on_rename({next(10), "leader"});
  clone(10, 12);
  EXPECT_EQ(table_.thread_of(sample(10), 12).comm, "leader");
  table_.on_rename({next(10, 12), "worker"});
  EXPECT_EQ(table_.thread_of(sample(10), 12).comm, "worker");
  EXPECT_EQ(table_.thread_of(sample(10), 10).comm, "leader");
  EXPECT_EQ(sample(10).description.name, "app");
}

TEST_F(ProcessTableTest, DeferredMappingsApplyInOrderAndPassToChildren) {
  options_.is_sparse = true;
  exec(10, "app");
  map(10, 0x1000, 0x3000, "/bin/first");
  map(10, 0x2000, 0x3000, "/bin/second");
  fork(10, 11);
  EXPECT_TRUE(table_.find(11)->space.empty());
  EXPECT_EQ(place_of(11, 0x1000), "/bin/first+0x0");
  EXPECT_EQ(place_of(11, 0x2000), "/bin/second+0x0");
  EXPECT_TRUE(table_.find(10)->space.empty());
}

TEST_F(MapperTest, AMappingSplitsWhatItCoversAndTheRestKeepsItsOffsets) {
  exec(10, "app");
  map(10, 0x1000, 0x9000, "/bin/app", 0x20000);
  map(10, 0x3000, 0x4000, "/lib/patch.so");
  EXPECT_EQ(ended_mappings_, (std::vector<std::pair<uint64_t, uint64_t>>{{0x1000, time_}}));
  EXPECT_EQ(place_of(10, 0x2fff), "/bin/app+0x21fff");
  EXPECT_EQ(place_of(10, 0x3000), "/lib/patch.so+0x0");
  EXPECT_EQ(place_of(10, 0x4000), "/bin/app+0x23000");
  map(10, 0x4000, 0x5000, "//anon", 0, false);
  EXPECT_EQ(place_of(10, 0x4000), "none");
}

TEST_F(MapperTest, GeneratedCodeKeepsItsOffsetsWhenTheKernelMergesOrProtectsAreas) {
  exec(10, "jit");
  map(10, 0x5000, 0x6000, "//anon");
  map(10, 0x5000, 0x8000, "//anon");
  map(10, 0x3000, 0x8000, "//anon");
  map(10, 0x5000, 0x6000, "//anon", 0, false);
  EXPECT_EQ(place_of(10, 0x5010), "[anon:10:0x5000]+0x10");
  EXPECT_EQ(place_of(10, 0x7000), "[anon:10:0x5000]+0x2000");
  EXPECT_EQ(place_of(10, 0x3010), "[anon:10:0x3000]+0x10");
  fork(10, 11);
  EXPECT_EQ(place_of(11, 0x5010), "[anon:11:0x5000]+0x10");
}

TEST_F(MapperTest, ASnapshotRemovesNothingUntilTheEventsReachItsTime) {
  exec(10, "app");
  map(10, 0x1000, 0x2000, "/lib/old.so");
  snapshot(10, 100, 110,
           "1000-2000 r-xp 00000000 08:01 5 /lib/new.so\n7000-8000 r-xp 00000000 08:01 6 /lib/more.so\n");
  EXPECT_EQ(place_of(10, 0x1000), "/lib/old.so+0x0");
  // A hole is filled at once.
  EXPECT_NE(mapper_.find_missing(sample(10), next(10), RuntimeAddress(0x7000), true), nullptr);
  EXPECT_EQ(place_of(10, 0x7000), "/lib/more.so+0x0");
  EXPECT_EQ(place_of(10, 0x1000), "/lib/old.so+0x0");
  time_ += 110;
  EXPECT_EQ(place_of(10, 0x1000), "/lib/new.so+0x0");
}

TEST_F(MapperTest, ASnapshotThatRacedWithAnEventIsDropped) {
  exec(10, "app");
  snapshot(10, 100, 110, "7000-8000 r-xp 00000000 08:01 6 /lib/more.so\n");
  time_ += 105;
  map(10, 0x1000, 0x2000, "/lib/new.so");
  time_ += 105;
  EXPECT_EQ(place_of(10, 0x1000), "/lib/new.so+0x0");
}

}  // namespace
}  // namespace locus::record
