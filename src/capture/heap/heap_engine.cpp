#include "capture/heap/heap_engine.h"

#include <cmath>

#include "base/clock.h"
#include "capture/heap/channel_reader.h"

namespace locus::capture {
namespace {

// Its stacks should be unwound while their process lives.
constexpr uint64_t kLongestWaitForRecords = 10 * kMillisecond;

// It is a Sink to send the records that come before each event of the engine.
class HeapEngine final : public Engine, private events::Sink, private ChainSink {
 public:
  HeapEngine(std::unique_ptr<Engine> engine, std::unique_ptr<Preload> preload)
      : engine_(std::move(engine)),
        preload_(std::move(preload)),
        channel_(preload_->channel()),
        mean_(channel_.mean),
        reader_(channel_) {}

  std::string_view name() const override { return engine_->name(); }
  const Sampling& sampling() const override { return engine_->sampling(); }
  RuleSink* rules() override { return engine_->rules(); }
  ChainSink& chains() override { return *this; }
  Result<void> launch(process::LaunchedCommand& command) override { return engine_->launch(command); }
  void announce(events::Sink& sink) override { engine_->announce(sink); }
  bool target_is_gone() override { return engine_->target_is_gone(); }
  std::optional<CpuTime> cpu_time() override { return engine_->cpu_time(); }
  bool is_user_only() const override { return engine_->is_user_only(); }
  Result<void> watch_calls(int32_t pid, std::span<const RuntimeAddress> functions) override {
    return engine_->watch_calls(pid, functions);
  }

  void start_sampling() override {
    __atomic_store_n(&channel_.is_sampling, 1, __ATOMIC_RELEASE);
    engine_->start_sampling();
  }

  bool wait(int wake_fd, uint64_t timeout_ns) override {
    return engine_->wait(
        wake_fd,
        std::min(timeout_ns, std::exchange(was_busy_, false) ? kMillisecond : kLongestWaitForRecords));
  }

  void drain(events::Sink& sink) override {
    const uint64_t now = begin_drain(sink);
    engine_->drain(*this);
    send_until(now);
    count_losses();
  }

  void stop(events::Sink& sink) override {
    // A free that comes from now on is after the end.
    __atomic_store_n(&channel_.is_closed, 1, __ATOMIC_RELEASE);
    begin_drain(sink);
    engine_->stop(*this);
    do {
      send_until(UINT64_MAX);
      reader_.move_to(records_);
    } while (!records_.empty() && now_ns() < collected_at_ + kSecond);
    count_losses();
  }

 private:
  uint64_t begin_drain(events::Sink& sink) {
    sink_ = &sink;
    collected_at_ = now_ns();
    reader_.move_to(records_);
    constexpr size_t kManyRecords = 200;
    was_busy_ = records_.size() > kManyRecords;
    return collected_at_;
  }

  void send_until(uint64_t time) {
    if (time > collected_at_ && time != UINT64_MAX) begin_drain(*sink_);
    // A time that lies ahead is not to be believed.
    while (!records_.empty() && (records_.front().head.time <= time || records_.front().head.time > now_ns()))
      send_oldest();
  }

  // After a program's end its records would be lost. They may lie behind later ones of other writers.
  void send_last_of(const events::Origin& end) {
    reader_.catch_up(records_);
    const auto last = std::find_if(records_.rbegin(), records_.rend(), [&](const OwnedHeapRecord& record) {
      return record.head.pid == end.pid && record.head.time <= end.time;
    });
    for (auto count = records_.rend() - last; count > 0; --count) send_oldest();
  }

  void send_oldest() {
    send(records_.front());
    __atomic_store_n(&channel_.unwound, records_.front().position, __ATOMIC_RELEASE);
    records_.pop_front();
  }

  void send(const OwnedHeapRecord& record) {
    const HeapRecord& head = record.head;
    const events::Origin origin{std::min(head.time, now_ns()), head.pid, head.tid};
    if (head.kind == kHeapHello) return sink_->on_heap_watched({origin});
    if (head.kind == kHeapFree || head.kind == kHeapUnmapping)
      return sink_->on_release(
          {origin, head.address, head.kind == kHeapUnmapping ? std::max<uint64_t>(head.length, 1) : 0});
    const arch::Arch& arch = arch::native();
    if (head.length == 0 || head.length > INT64_MAX || !record.registers.has(arch.sp)) return;
    const auto size = static_cast<double>(head.length);
    events::Sample sample{origin};
    sample.period = static_cast<uint64_t>(std::round(size / -std::expm1(-size / static_cast<double>(mean_))));
    sample.ip = RuntimeAddress(record.registers.pc);
    sample.arch = &arch;
    sample.registers = &record.registers;
    sample.stack = record.stack;
    if (record.chain) sample.runtime_chain = record.chain->view();
    sample.allocation = {(head.flags & kHeapIsUntracked) != 0 ? 0 : head.address, head.length,
                         head.kind == kHeapMapping};
    sink_->on_sample(sample);
  }

  void count_losses() {
    const uint32_t samples = __atomic_load_n(&channel_.lost_allocations, __ATOMIC_RELAXED);
    const uint32_t frees = __atomic_load_n(&channel_.lost_frees, __ATOMIC_RELAXED) + reader_.abandoned();
    sink_->on_loss({.samples = samples - std::exchange(lost_samples_, samples),
                    .frees = frees - std::exchange(lost_frees_, frees)});
  }

  void follow(int32_t pid, const events::ChainWalker& walker) override {
    engine_->chains().follow(pid, walker);
    reader_.follow(pid, walker);
  }
  void forget(int32_t pid) override {
    engine_->chains().forget(pid);
    reader_.forget(pid);
  }

  template <typename Event>
  void pass_on(void (events::Sink::*deliver)(const Event&), const Event& event) {
    send_until(event.time);
    (sink_->*deliver)(event);
  }
  void on_sample(const events::Sample& sample) override { pass_on(&Sink::on_sample, sample); }
  void on_map(const events::Map& map) override { pass_on(&Sink::on_map, map); }
  void on_fork(const events::Fork& fork) override { pass_on(&Sink::on_fork, fork); }
  void on_exec(const events::Exec& exec) override {
    send_last_of(exec);
    pass_on(&Sink::on_exec, exec);
  }
  void on_rename(const events::Rename& rename) override { pass_on(&Sink::on_rename, rename); }
  void on_exit(const events::Exit& exit) override {
    if (exit.pid == exit.tid) send_last_of(exit);
    pass_on(&Sink::on_exit, exit);
  }
  void on_resume(const events::Resume& resume) override { pass_on(&Sink::on_resume, resume); }
  void on_loss(const events::Loss& loss) override { sink_->on_loss(loss); }
  void on_kernel_code(const events::KernelCode& code) override { sink_->on_kernel_code(code); }

  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Preload> preload_;
  HeapChannel& channel_;
  uint64_t mean_;
  ChannelReader reader_;
  std::deque<OwnedHeapRecord> records_;
  events::Sink* sink_ = nullptr;
  uint64_t collected_at_ = 0;
  bool was_busy_ = false;
  uint32_t lost_samples_ = 0;
  uint32_t lost_frees_ = 0;
};

}  // namespace

std::unique_ptr<Engine> with_allocations(std::unique_ptr<Engine> engine, std::unique_ptr<Preload> preload) {
  return std::make_unique<HeapEngine>(std::move(engine), std::move(preload));
}

}  // namespace locus::capture
