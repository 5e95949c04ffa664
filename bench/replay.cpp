// Sends the samples of a perf.data through the recorder's pipeline as if they came from many busy CPUs, and
// prints the CPU time that a sample takes on the main thread: when it is new, and when it has been seen
// before.
//
// Usage: replay_bench PERF_DATA CPUS
#include <fcntl.h>

#include <deque>

#include "base/clock.h"
#include "base/huge_pages.h"
#include "capture/perf_data/perf_data.h"
#include "capture/perf_data/recorded_files.h"
#include "record/pipeline/pipeline.h"

namespace locus {
namespace {

constexpr uint64_t kPeriod = kSecond / 999;

struct StoredSample {
  events::Sample sample;
  arch::Registers registers;
  std::vector<uint8_t> stack;
  std::vector<uint64_t> kernel_chain;
};

// Keeps the samples, and passes on the rest but for exits, so that the processes are still there for them.
class Collector final : public events::Sink {
 public:
  explicit Collector(events::Sink& pipeline) : pipeline_(pipeline) {}

  void on_sample(const events::Sample& sample) override {
    if (sample.arch == nullptr) return;
    StoredSample& stored =
        samples.emplace_back(StoredSample{sample,
                                          *sample.registers,
                                          {sample.stack.begin(), sample.stack.end()},
                                          {sample.kernel_chain.begin(), sample.kernel_chain.end()}});
    stored.sample.registers = &stored.registers;
    stored.sample.stack = stored.stack;
    stored.sample.kernel_chain = stored.kernel_chain;
    stored.sample.frame_pointer_chain = {};
  }
  void on_map(const events::Map& map) override { pipeline_.on_map(map); }
  void on_fork(const events::Fork& fork) override { pipeline_.on_fork(fork); }
  void on_exec(const events::Exec& exec) override { pipeline_.on_exec(exec); }
  void on_rename(const events::Rename& /*rename*/) override {}
  void on_exit(const events::Exit& /*exit*/) override {}
  void on_loss(const events::Loss& /*loss*/) override {}
  void on_kernel_code(const events::KernelCode& code) override { pipeline_.on_kernel_code(code); }

  std::deque<StoredSample> samples;

 private:
  events::Sink& pipeline_;
};

// Each CPU has a thread of its own, at another stretch of the recording. Returns nanoseconds for a sample.
Result<uint64_t> replay_once(const std::deque<StoredSample>& samples, uint32_t cpus, uint64_t& time,
                             record::Pipeline& pipeline) {
  const size_t rounds = samples.size() / cpus;
  if (rounds == 0) return fail("the recording has fewer samples than there are CPUs to replay");
  const uint64_t start = now_ns(CLOCK_THREAD_CPUTIME_ID);
  for (size_t round = 0; round < rounds; ++round, time += kPeriod) {
    for (uint32_t cpu = 0; cpu < cpus; ++cpu) {
      events::Sample sample = samples[cpu * rounds + round].sample;
      sample.time = time + cpu;
      sample.cpu = cpu;
      sample.tid += static_cast<int32_t>(cpu << 22U);
      pipeline.on_sample(sample);
    }
  }
  LOCUS_TRY(pipeline.flush());
  return (now_ns(CLOCK_THREAD_CPUTIME_ID) - start) / (rounds * cpus);
}

Result<void> replay(const std::string& path, uint32_t cpus) {
  const Warn ignore = [](const std::string&) {};
  LOCUS_ASSIGN(const auto data, capture::PerfData::open(path, ignore));
  LOCUS_ASSIGN(const auto kernel, record::KernelSpace::create({.live = false}, ignore));
  capture::RecordedFiles files(data->metadata(), data->ended_by(), nullptr, {});
  LOCUS_ASSIGN(UniqueFd file, open_file("replayed.locus", O_WRONLY | O_CREAT | O_TRUNC, 0600));
  profile::Writer writer(std::move(file), "replayed.locus");
  writer.add_recording({});
  writer.add_event({"cpu-clock", kPeriod, 0, profile::Unit::nanoseconds});
  const auto pipeline = record::Pipeline::create(
      writer, *kernel,
      {.tracking = {.live = false}, .images = &files, .start_time = data->start_time(), .warn = ignore});
  Collector collector(*pipeline);
  LOCUS_TRY(data->replay(collector, ignore, [] { return Result<void>(); }));
  if (collector.samples.size() < cpus) return fail("{} has too few samples", path);
  put_heap_on_huge_pages();
  uint64_t time = collector.samples.back().sample.time;
  LOCUS_ASSIGN(const uint64_t fresh, replay_once(collector.samples, cpus, time, *pipeline));
  LOCUS_ASSIGN(const uint64_t repeated, replay_once(collector.samples, cpus, time, *pipeline));
  fmt::print("{} {}\n", fresh, repeated);
  return pipeline->finish();
}

}  // namespace
}  // namespace locus

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto done = locus::replay(argv[1], static_cast<uint32_t>(std::max(1, std::atoi(argv[2]))));
  if (!done) std::fprintf(stderr, "%s\n", done.error().message.c_str());
  return done ? 0 : 1;
}
