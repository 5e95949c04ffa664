#include "capture/perf/held_reads.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <future>

#include "base/clock.h"
#include "capture/scheduling.h"
#include "process/launched_command.h"

namespace locus::capture {
namespace {

// By default it is ignored, so one that comes late does no harm.
constexpr int kWakeSignal = SIGURG;
constexpr uint64_t kLongestRunAfterSample = 50'000;
constexpr uint64_t kLongestWaitForReader = 8 * kMillisecond;
constexpr size_t kComparedBytes = 512;
// Room for a sample up to its registers, with two chains of the kernel's usual length.
constexpr size_t kSampleHead = 2560;

}  // namespace

class HeldReads::Reader {
 public:
  Reader(const HeldReads& owner, size_t cpu_index)
      : owner_(owner), samples_(owner.rings_.view_of_samples(cpu_index)) {
    std::promise<int32_t> started;
    auto tid = started.get_future();
    thread_ = std::thread([this, cpu = owner.events_.cpus()[cpu_index],
                           promise = std::move(started)]() mutable { run(cpu, promise); });
    tid_ = tid.get();
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    must_finish_ = true;
    wake();
    thread_.join();
  }

  int32_t tid() const { return tid_; }
  void wake() { pthread_kill(thread_.native_handle(), kWakeSignal); }
  // Returns the time of the last sample that it has dealt with.
  uint64_t move_reads_to(std::deque<Read>& out) {
    const std::lock_guard lock(mutex_);
    for (Read& read : reads_) out.push_back(std::move(read));
    reads_.clear();
    return read_until_;
  }

 private:
  void run(int cpu, std::promise<int32_t>& started) {
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, kWakeSignal);
    pthread_sigmask(SIG_BLOCK, &wake, nullptr);
    pthread_setname_np(pthread_self(), "locus-read");
    ask_for_prompt_wakeups();
    ask_to_preempt();
    pin_thread(0, cpu);
    started.set_value(gettid());
    while (!must_finish_) {
      sigwaitinfo(&wake, nullptr);
      while (const auto size = samples_.next(head_)) {
        const Bytes record = Bytes(head_).first(*size);
        if (ByteReader(record).read<perf_event_header>().type == PERF_RECORD_SAMPLE) read_chain(record);
      }
    }
  }

  // False if the sample has none.
  bool find_registers(Bytes bytes, uint64_t event_id, arch::Registers& registers) const {
    const std::optional<RecordLayout> layout = owner_.events_.copy_layout_of(event_id);
    constexpr uint64_t kNeeded = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_CALLCHAIN;
    if (!layout || (layout->sample_type & kNeeded) != kNeeded) return false;
    // The header, ID, IP, TID, time and CPU; perhaps the period; then the call chain.
    ByteReader reader(bytes);
    reader.skip((layout->sample_type & PERF_SAMPLE_PERIOD) != 0 ? 56 : 48);
    reader.skip(reader.u64() * 8);
    if ((layout->sample_type & PERF_SAMPLE_RAW) != 0) reader.skip(reader.u32());
    const uint64_t abi = reader.u64();
    const uint64_t mask = arch::perf_register_mask(owner_.kernel_);
    const Bytes values = reader.bytes(static_cast<uint64_t>(std::popcount(mask)) * 8);
    return reader.ok() && abi == PERF_SAMPLE_REGS_ABI_64 &&
           arch::registers_from_perf(owner_.kernel_, abi, mask, values, registers) != nullptr;
  }

  void read_chain(Bytes bytes) {
    const RingSet::Record record = RingSet::describe(bytes, 0);
    std::optional<Read> read;
    arch::Registers registers{};
    const auto walker = owner_.followed_.find(record.pid);
    if (walker && find_registers(bytes, record.event_id, registers)) {
      read = {.sample = {record.time, record.pid, record.tid},
              .stack_top = std::vector<uint8_t>(kComparedBytes)};
      const uint64_t sp = registers.values[owner_.kernel_.sp];
      read->chain = chains_.read(read->sample, *walker, live_register_of(owner_.kernel_, registers), sp,
                                 &read->stack_top);
      read->ended = now_ns();
    }
    const std::lock_guard lock(mutex_);
    if (read) reads_.push_back(std::move(*read));
    read_until_ = record.time;
  }

  const HeldReads& owner_;
  RingView samples_;
  std::array<uint8_t, kSampleHead> head_{};
  ChainReader chains_;
  std::mutex mutex_;
  std::vector<Read> reads_;
  uint64_t read_until_ = 0;
  std::atomic<bool> must_finish_ = false;
  int32_t tid_ = 0;
  std::thread thread_;
};

HeldReads::HeldReads(const FollowedProcesses& followed, RingSet& rings, EventSet& events,
                     const arch::Arch& kernel)
    : followed_(followed), rings_(rings), events_(events), kernel_(kernel) {}

HeldReads::~HeldReads() { events_.signal_samples({}, kWakeSignal, false); }

Result<void> HeldReads::set_awake(bool is_awake, bool for_waits) {
  if (is_awake == is_awake_ && (!is_awake || cpus_.size() == events_.cpus().size())) return {};
  std::vector<int32_t> readers;
  for (size_t index = 0; is_awake && index < events_.cpus().size(); ++index) {
    try {
      if (index == cpus_.size())
        cpus_.push_back(
            {.reader = std::make_unique<Reader>(*this, index), .switches = rings_.view_of_samples(index)});
    } catch (const std::system_error&) {
      return process::out_of_tasks("a thread");
    }
    readers.push_back(cpus_[index].reader->tid());
  }
  is_awake_ = is_awake;
  events_.signal_samples(readers, kWakeSignal, for_waits);
  return {};
}

void HeldReads::collect() {
  uint64_t oldest = now_ns() - 2 * kLongestWaitForReader;
  // A sample that is still in a ring may be as old as the last drain.
  oldest = std::min(oldest, std::exchange(collected_at_, now_ns()) - kLongestWaitForReader);
  for (Cpu& cpu : cpus_) cpu.read_until = cpu.reader->move_reads_to(cpu.reads);
  for (auto& entry : switches_)
    std::erase_if(entry.second, [&](const Switch& each) { return each.time < oldest; });
  absl::erase_if(switches_, [](const auto& entry) { return entry.second.empty(); });

  std::array<uint8_t, 64> head{};
  for (Cpu& cpu : cpus_) {
    while (const auto size = cpu.switches.next(head)) {
      const auto header = ByteReader(head).read<perf_event_header>();
      if (header.type != PERF_RECORD_SWITCH && header.type != PERF_RECORD_SWITCH_CPU_WIDE) continue;
      const RingSet::Record record = RingSet::describe(Bytes(head).first(*size), 0);
      switches_[record.tid].push_back({record.time, (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0});
    }
  }
  for (auto& entry : switches_) std::ranges::sort(entry.second, {}, &Switch::time);
}

bool HeldReads::is_awaited(const RingSet::Record& record) const {
  if (!is_awake_ || record.cpu_index >= cpus_.size() || record.time <= cpus_[record.cpu_index].read_until ||
      record.time + kLongestWaitForReader < collected_at_ ||
      ByteReader(record.bytes).read<perf_event_header>().type != PERF_RECORD_SAMPLE ||
      !followed_.find(record.pid))
    return false;
  // Not every event wakes it.
  cpus_[record.cpu_index].reader->wake();
  return true;
}

// The delay includes the kernel's own work on the sample, which a slow machine needs longer for.
bool HeldReads::left_at_once(uint64_t delay) {
  constexpr uint64_t kDelaysToJudgeBy = 16;
  constexpr uint64_t kSlowestKernel = 150'000;
  shortest_delay_ = std::min(shortest_delay_, delay);
  const bool knows_kernel = ++delays_seen_ > kDelaysToJudgeBy && shortest_delay_ < kSlowestKernel;
  return delay <= kLongestRunAfterSample || (knows_kernel && delay <= 2 * shortest_delay_);
}

bool HeldReads::stood_still(const Read& read, bool begins_wait) {
  const auto found = switches_.find(read.sample.tid);
  if (found == switches_.end()) return false;
  const std::vector<Switch>& switches = found->second;
  const auto left = std::ranges::lower_bound(switches, read.sample.time, {}, &Switch::time);
  if (left == switches.end() || !left->is_out) return false;
  // A wait is sampled on the way off the CPU, however long the kernel takes for that.
  if (!begins_wait && !left_at_once(left->time - read.sample.time)) return false;
  const auto back = std::find_if(left, switches.end(), [](const Switch& each) { return !each.is_out; });
  return back == switches.end() || back->time > read.ended;
}

events::ChainView HeldReads::take(const events::Sample& sample, size_t cpu_index) {
  const events::ChainView late{{.status = kChainLate}};
  if (cpu_index >= cpus_.size()) return late;
  std::deque<Read>& reads = cpus_[cpu_index].reads;
  while (!reads.empty() && reads.front().sample.time < sample.time) reads.pop_front();
  if (reads.empty() || reads.front().sample.time != sample.time || reads.front().sample.tid != sample.tid)
    return late;
  taken_ = std::move(reads.front());
  reads.pop_front();
  if (taken_.chain.head.status == kChainClosed) return taken_.chain.view();
  const size_t size = std::min(taken_.stack_top.size(), sample.stack.size());
  const bool is_same_stack =
      size != 0 && std::ranges::equal(Bytes(taken_.stack_top).first(size), sample.stack.first(size));
  return is_same_stack && stood_still(taken_, sample.begins_wait) ? taken_.chain.view() : late;
}

}  // namespace locus::capture
