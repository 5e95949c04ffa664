#include "capture/perf_data/perf_data.h"

#include <unistd.h>

#include <random>

#include "base/text.h"
#include "testing/support.h"

namespace locus::capture {
namespace {

class CheckingSink final : public events::Sink {
 public:
  uint64_t samples = 0;
  bool is_in_order = true;

  void on_sample(const events::Sample& sample) override {
    ++samples;
    see(sample.time);
  }
  void on_map(const events::Map& map) override { see(map.time); }
  void on_fork(const events::Fork& fork) override { see(fork.time); }
  void on_exec(const events::Exec& exec) override { see(exec.time); }
  void on_rename(const events::Rename& rename) override { see(rename.time); }
  void on_exit(const events::Exit& exit) override { see(exit.time); }
  void on_loss(const events::Loss& loss) override { see(loss.time); }
  void on_kernel_code(const events::KernelCode& code) override { see(code.time); }

 private:
  void see(uint64_t time) {
    is_in_order = is_in_order && time_ <= time;
    time_ = time;
  }

  uint64_t time_ = 0;
};

struct Replayed {
  uint64_t samples = 0;
  bool complained = false;
};

Replayed replay_file(const std::string& path) {
  bool warned = false;
  const Warn warn = [&](const std::string&) { warned = true; };
  CheckingSink sink;
  const auto data = PerfData::open(path, warn);
  const bool read = data && (*data)->replay(sink, warn, [] { return Result<void>(); });
  EXPECT_TRUE(sink.is_in_order) << path;
  return {sink.samples, warned || !read};
}

// Recordings of many perfs, which are not part of the repository.
class PerfDataCorpus : public ::testing::Test {
 protected:
  struct Entry {
    std::string path;
    uint64_t samples = 0;
  };

  void SetUp() override {
    const std::string folder = testing::source_path("../shared/perf-data/");
    const Result<std::string> index = read_file(folder + "INDEX.tsv");
    if (!index) GTEST_SKIP() << index.error().message;
    for (const std::string_view line : split(*index, '\n')) {
      const auto fields = split(line, '\t');
      if (const auto count = parse_number(fields.at(1)))
        entries.push_back({folder + std::string(fields[0]), *count});
    }
    ASSERT_FALSE(entries.empty());
  }

  std::vector<Entry> entries;
};

TEST_F(PerfDataCorpus, GivesEverySampleInTimeOrder) {
  for (const Entry& entry : entries) EXPECT_EQ(replay_file(entry.path).samples, entry.samples) << entry.path;
}

TEST_F(PerfDataCorpus, ACutThatCostsSamplesIsNeverSilent) {
  const testing::ScratchDir scratch;
  std::mt19937 random(1);  // NOLINT(cert-*): the same cases in every run
  for (const Entry& entry : entries) {
    const std::string whole = read_file(entry.path).value();
    for (int round = 0; round < 4; ++round) {
      // An odd size, since a pipe that ends between two records looks whole.
      const size_t size = (random() % whole.size()) | 1U;
      const Replayed cut = replay_file(scratch.write("cut", whole.substr(0, size)));
      EXPECT_LE(cut.samples, entry.samples) << entry.path << " at " << size;
      EXPECT_TRUE(cut.complained || cut.samples == entry.samples) << entry.path << " at " << size;
    }
  }
}

TEST_F(PerfDataCorpus, DamageNeverGivesAnEmptySuccess) {
  const testing::ScratchDir scratch;
  std::mt19937 random(2);  // NOLINT(cert-*): the same cases in every run
  for (const Entry& entry : entries) {
    std::string bytes = read_file(entry.path).value();
    for (const size_t reach : {bytes.size(), bytes.size(), size_t{2048}, size_t{256}}) {
      for (int i = 0; i < 8; ++i)
        bytes[random() % std::min(reach, bytes.size())] = static_cast<char>(random());
      const Replayed damaged = replay_file(scratch.write("damaged", bytes));
      EXPECT_TRUE(damaged.complained || damaged.samples != 0) << entry.path;
    }
  }
}

}  // namespace
}  // namespace locus::capture
