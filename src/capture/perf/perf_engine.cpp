#include "capture/perf/perf_engine.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "capture/perf/coverage.h"
#include "capture/perf/cpu_watch.h"
#include "capture/perf/duplicate_filter.h"
#include "capture/perf/sample_chains.h"
#include "host/machine.h"
#include "host/permissions.h"

namespace locus::capture {
namespace {

Result<void> settle_rate(Sampling& sampling, const Warn& warn) {
  const auto limit =
      static_cast<uint64_t>(host::read_sysctl("kernel/perf_event_max_sample_rate").value_or(100'000));
  const auto remedy = [](uint64_t rate) {
    return fmt::format("sudo sysctl kernel.perf_event_max_sample_rate={}", rate);
  };
  if (sampling.frequency == 0 && sampling.period == 0) {
    sampling.frequency = std::min(kDefaultFrequency, limit);
    if (limit >= kDefaultFrequency) return {};
    warn(fmt::format("the kernel's limit lowers the sampling rate to {} Hz\nFor the usual rate: {}", limit,
                     remedy(1000)));
  }
  const bool has_clock =
      std::any_of(sampling.events.begin(), sampling.events.end(), std::mem_fn(&host::EventSpec::is_clock));
  const uint64_t rate = sampling.period != 0 && has_clock ? kSecond / sampling.period : sampling.frequency;
  if (rate > limit) {
    return fail("a rate of {} Hz is above the kernel's limit of {} Hz\nAsk for less, or: {}", rate, limit,
                remedy(rate));
  }
  // Its timer never fires sooner, so each sample would stand for more than its period says.
  constexpr uint64_t kShortestClockPeriod = 10'000;
  if (has_clock && rate > kSecond / kShortestClockPeriod)
    return fail("the kernel's clock events cannot sample above 100000 Hz");
  return {};
}

Result<void> settle_sampling(Sampling& sampling, const KernelFeatures& kernel, const Warn& warn) {
  for (const host::EventSpec& event : sampling.events) {
    if (kernel.kernel_code) break;
    if (event.kernel || event.is_only_in_kernel()) {
      return fail("the event '{}' is in the kernel, and {}", event.name,
                  host::explain_denial(host::Permissions::current(), host::PerfAccess::kernel_code, EACCES));
    }
  }
  if (sampling.off_cpu && !kernel.kernel_code) {
    const std::string denial =
        host::explain_denial(host::Permissions::current(), host::PerfAccess::kernel_code, EACCES);
    return Failure(Error{"threads block in the kernel, and " + denial, EACCES});
  }
  if (kernel.arch == nullptr && sampling.call_graph == CallGraph::dwarf) {
    warn(fmt::format("locus cannot unwind {} stacks, so it records only leaves",
                     host::this_machine().kernel_arch));
    sampling.call_graph = CallGraph::none;
  }
  return settle_rate(sampling, warn);
}

void weigh_in_bytes(const host::EventSpec& event, events::Sample& sample) {
  if (event.bytes == host::EventSpec::Bytes::pages) sample.period *= static_cast<uint64_t>(getpagesize());
  if (event.bytes == host::EventSpec::Bytes::second_argument)
    sample.period =
        sample.arch != nullptr ? arch::system_call_arguments(*sample.arch, *sample.registers)[1] : 0;
}

// It is a Sink to see the events on their way from the decoder to the pipeline.
class PerfEngine final : public Engine, private events::Sink {
 public:
  PerfEngine(const Target& target, Sampling sampling, const KernelFeatures& kernel,
             const std::vector<int>& cpus, RingSet rings, const Warn& warn,
             std::unique_ptr<KernelWalker> walker)
      : target_(target),
        sampling_(std::move(sampling)),
        warn_(warn),
        walker_(std::move(walker)),
        rings_(std::move(rings)),
        waits_(sampling_, walker_.get(), warn),
        events_(sampling_, kernel, cpus, rings_, waits_),
        coverage_(target, events_, warn),
        chains_(sampling_, target, walker_.get(), rings_, events_, coverage_, kernel.arch, warn),
        decoder_(kernel.arch),
        before_exec_(target.command != nullptr) {}

  Result<void> open(const std::vector<int>& cpus) {
    if (walker_) LOCUS_TRY(events_.use_walker(*walker_));
    LOCUS_TRY(coverage_.open());
    if (const auto opened = target_.all ? Result<void>() : events_.add(EventSet::kWakersAnywhere, {});
        !opened)
      warn_("waits that a timer or another program ends will have no waker: " + opened.error().message);
    cpus_.emplace(cpus, events_.has_whole_cpu_events(), sampling_.is_sparse() ? kSecond : kSecond / 5);
    return {};
  }

  std::string_view name() const override { return walker_ ? "bpf" : "perf"; }
  RuleSink* rules() override { return walker_ ? &walker_->rules() : nullptr; }
  const Sampling& sampling() const override { return sampling_; }
  void announce(events::Sink& sink) override { coverage_.announce(sink); }
  bool target_is_gone() override { return coverage_.target_is_gone(); }
  bool wait(int wake_fd, uint64_t timeout_ns) override {
    // The wake-ups for the readers would wake us too.
    constexpr uint64_t kLongestWaitBesideReaders = 10 * kMillisecond;
    const bool leaves_samples = chains_.wakes_readers() && !sampling_.is_sparse();
    if (is_held_up_) timeout_ns = std::min(timeout_ns, kMillisecond);
    return rings_.wait(wake_fd, leaves_samples ? std::min(timeout_ns, kLongestWaitBesideReaders) : timeout_ns,
                       !leaves_samples);
  }
  ChainSink& chains() override { return chains_; }
  Result<void> watch_calls(int32_t pid, std::span<const RuntimeAddress> functions) override {
    events_.set_watched_functions(functions);
    return coverage_.add_to_threads(pid, EventSet::kWatchedCalls);
  }

  void start_sampling() override {
    cgroup_time_at_start_ = coverage_.cgroup_cpu_time();
    started_at_ = now_ns();
    events_.start_sampling();
    if (sampling_.off_cpu) waits_.start(coverage_.present_processes(), started_at_, before_exec_);
  }

  void drain(events::Sink& sink) override {
    sink_ = &sink;
    waits_.announce_first(chains_.followed(), sink);
    const uint64_t drained_until = now_ns();
    chains_.begin_drain();
    is_held_up_ = false;
    rings_.drain(
        [this](const RingSet::Record& record) {
          // Not sooner, or older records would undo what the pipeline then learns from /proc.
          if (record.time > gap_ended_at_) {
            gap_ended_at_ = UINT64_MAX;
            sink_->on_loss({.suspected = true});
          }
          is_held_up_ = chains_.is_awaited(record);
          if (!is_held_up_) deliver(record);
          return !is_held_up_;
        },
        [&sink] { sink.on_loss({.suspected = true}); });
    waits_.announce_long(drained_until, chains_.followed(), sink);
    coverage_.follow_escapes(now_ns());
    cover_new_cpus(false);
  }

  void stop(events::Sink& sink) override {
    events_.stop_sampling();
    waits_.stop();
    for (drain(sink); is_held_up_; drain(sink)) usleep(1000);
    waits_.announce_last(chains_.followed(), sink);
    cover_new_cpus(true);
    // The kernel tells of a loss in the ring only along with the next record, and there is none. Its own
    // count may also hold periods that a late timer has skipped, which are unsampled time and no fault of the
    // recorder.
    EventSet::Totals totals = events_.read_totals();
    if (!rings_.may_hide_lost_samples()) totals.lost_samples = lost_.samples;
    on_loss({.time = now_ns(),
             .samples = totals.lost_samples - std::min(totals.lost_samples, lost_.samples),
             .other_records = totals.lost_side_band - std::min(totals.lost_side_band, lost_.other_records)});
    final_cpu_time_ = cpu_time_from(totals);
    coverage_.close();
  }

  std::optional<CpuTime> cpu_time() override {
    if (!events_.clock_event()) return std::nullopt;
    return final_cpu_time_ ? *final_cpu_time_ : cpu_time_from(events_.read_totals());
  }

  bool is_user_only() const override { return events_.clock_is_user_only(); }

 private:
  uint64_t clock_period() const {
    return sampling_.period != 0 ? sampling_.period : kSecond / sampling_.frequency;
  }

  CpuTime cpu_time_from(const EventSet::Totals& totals) const {
    // On whole CPUs the count runs on through idle time, and no task is too short to be sampled.
    if (target_.all) return {.counted_ns = missed_ns_};
    const uint64_t lost = sampling_.events.size() == 1 && !sampling_.off_cpu
                              ? lost_.samples
                              : std::min(lost_.samples, totals.lost_clock_samples);
    CpuTime time{totals.clock_ns, (clock_samples_ + lost) * clock_period()};
    if (const auto used =
            missed_ns_ > 0 && cgroup_time_at_start_ ? coverage_.cgroup_cpu_time() : std::nullopt)
      time.counted_ns = std::max(time.counted_ns, *used - *cgroup_time_at_start_);
    return time;
  }

  void cover_new_cpus(bool at_once) {
    for (const CpuWatch::Arrival& arrival : cpus_->find_arrivals(at_once)) {
      missed_ns_ += arrival.missed_ns;
      const Result<void> covered = coverage_.cover_cpu(arrival.cpu);
      duplicates_.forget_all();
      gap_ended_at_ = now_ns();
      warn_(covered ? "a CPU came online, or the machine resumed; until locus noticed, its time was unsampled"
                    : fmt::format("CPU {} came online, and is not sampled: {}", arrival.cpu,
                                  covered.error().message));
    }
  }

  // The kernel takes a task's events off it in an exec that raises its privileges, and calls that an exit.
  bool follow_privileged(const events::Exit& exit, const std::string& program) {
    const Result<void> attached = coverage_.attach_again(exit.pid, exit.time, *sink_);
    if (attached) return true;
    sink_->on_loss({.programs = 1});
    const bool is_ours = geteuid() == 0 || attached.error().code == EMFILE;
    warn_(fmt::format(
        "the kernel took the events off {}, which is set-user-ID or set-group-ID, has file capabilities or "
        "is "
        "unreadable\n{}",
        program, is_ours ? "They could not be put back: " + attached.error().message : "Run locus as root"));
    return false;
  }

  bool is_duplicate(const RecordLayout& layout, uint64_t event_id) {
    return coverage_.may_have_duplicates() &&
           !duplicates_.accepts(record_->tid, record_->cpu_index, layout.event, event_id);
  }

  void deliver(const RingSet::Record& record) {
    const RecordLayout* layout = events_.layout_of(record.event_id);
    if (layout == nullptr) return;
    record_ = &record;
    const auto header = ByteReader(record.bytes).read<perf_event_header>();
    if (header.type == PERF_RECORD_SWITCH || header.type == PERF_RECORD_SWITCH_CPU_WIDE) {
      if (sampling_.off_cpu && (header.misc & PERF_RECORD_MISC_SWITCH_OUT) == 0)
        sink_->on_resume({{record.time, record.pid, record.tid}});
      return;
    }
    // Exits all pass, since they clear the filter, and a second one does no harm.
    const bool is_filtered =
        layout->side_band_only && header.type != PERF_RECORD_LOST && header.type != PERF_RECORD_EXIT;
    if (is_filtered && is_duplicate(*layout, record.event_id)) return;
    if (const auto decoded = decoder_.decode(record.bytes, *layout, *this); !decoded)
      warn_(decoded.error().message);
  }

  void on_sample(const events::Sample& decoded) override {
    if (before_exec_) return;  // the launched command is still a copy of locus
    events::Sample sample = decoded;
    uint64_t event_id = record_->event_id;
    const RecordLayout* layout = events_.layout_of(event_id);
    if (events_.is_from_walker(*layout)) {
      if (chains_.take_sent(decoder_.raw_data(), *record_) ||
          walker_->take_part_of_stack(decoder_.raw_data(), sample))
        return;
      if (walker_->read_wait(decoder_.raw_data(), sample)) return send_part_of_wait(sample);
      const auto overflow = walker_->read_stack(decoder_.raw_data(), sample);
      layout = overflow ? events_.layout_of(overflow->event_id) : nullptr;
      if (layout == nullptr) return;
      event_id = overflow->event_id;
      sample.event = layout->event;
      sample.period =
          (layout->sample_type & PERF_SAMPLE_PERIOD) != 0 ? overflow->period : layout->fixed_period;
    }
    if (events_.is_of_wakers(*layout)) {
      if (waits_.read_waker(decoder_.raw_data(), sample)) send_part_of_wait(sample);
      return;
    }
    if (events_.is_of_watched_calls(*layout)) {
      sample.is_watched_call = true;
      if (sample.time > started_at_ &&
          duplicates_.accepts(sample.tid, record_->cpu_index, layout->event, event_id))
        sink_->on_sample(sample);
      return;
    }
    if (sample.event < sampling_.events.size()) weigh_in_bytes(sampling_.events[sample.event], sample);
    // A duplicate event counts too, so its samples are set against the count.
    if (sample.event == events_.clock_event()) ++clock_samples_;
    sample.begins_wait = sample.event == sampling_.off_cpu_event();
    if (sample.begins_wait) waits_.note_switch(decoder_.raw_data(), sample.tid);
    sample.runtime_chain = chains_.chain_of(sample, record_->cpu_index);
    if (!is_duplicate(*layout, event_id)) sink_->on_sample(sample);
  }
  void send_part_of_wait(events::Sample& sample) {
    sample.event = sampling_.off_cpu_event();
    sample.runtime_chain = chains_.chain_of(sample, record_->cpu_index);
    if (sample.ended_wait || sample.woken_tid > 0) sink_->on_sample(sample);
  }
  void forget_code(int32_t pid, RuntimeAddress start = {}, RuntimeAddress end = RuntimeAddress(UINT64_MAX)) {
    if (walker_) walker_->on_replaced(pid, start, end);
  }
  void on_exec(const events::Exec& exec) override {
    before_exec_ = false;
    coverage_.on_exec();
    if (target_.is_family()) in_exec_[exec.pid] = exec.comm;
    forget_code(exec.pid);
    sink_->on_exec(exec);
  }
  void on_fork(const events::Fork& fork) override {
    duplicates_.forget(fork.tid);
    if (fork.pid == fork.tid) coverage_.on_process_started(fork.pid, fork.parent_pid, fork.time);
    if (fork.pid == fork.tid) forget_code(fork.pid);
    sink_->on_fork(fork);
  }
  void on_exit(const events::Exit& exit) override {
    duplicates_.forget(exit.tid);
    if (exit.pid == exit.tid) forget_code(exit.pid);
    if (const auto program = in_exec_.extract(exit.tid); program && follow_privileged(exit, program.mapped()))
      return;
    sink_->on_exit(exit);
  }
  void on_loss(const events::Loss& loss) override {
    if (loss.other_records > 0) in_exec_.clear();
    lost_.samples += loss.samples;
    lost_.other_records += loss.other_records;
    sink_->on_loss(loss);
  }
  void on_map(const events::Map& map) override {
    in_exec_.erase(map.pid);
    forget_code(map.pid, map.start, map.start + map.length);
    sink_->on_map(map);
  }
  void on_rename(const events::Rename& rename) override { sink_->on_rename(rename); }
  void on_kernel_code(const events::KernelCode& code) override { sink_->on_kernel_code(code); }

  Target target_;
  Sampling sampling_;
  Warn warn_;
  std::unique_ptr<KernelWalker> walker_;
  RingSet rings_;
  WaitSource waits_;
  EventSet events_;
  Coverage coverage_;
  SampleChains chains_;
  std::optional<CpuWatch> cpus_;
  RecordDecoder decoder_;
  DuplicateFilter duplicates_;
  events::Sink* sink_ = nullptr;
  bool before_exec_;
  bool is_held_up_ = false;  // by a sample whose chain is still being read
  // The record that the decoder is at.
  const RingSet::Record* record_ = nullptr;
  // Those that have called exec and mapped nothing since, with the new name.
  absl::flat_hash_map<int32_t, std::string> in_exec_;
  std::optional<uint64_t> cgroup_time_at_start_;
  uint64_t missed_ns_ = 0;              // on CPUs without events
  uint64_t gap_ended_at_ = UINT64_MAX;  // when such a CPU got them, until the records reach that time
  uint64_t started_at_ = UINT64_MAX;
  uint64_t clock_samples_ = 0;
  events::Loss lost_;
  std::optional<CpuTime> final_cpu_time_;
};

}  // namespace

Result<std::unique_ptr<Engine>> make_perf_engine(const Target& target, Sampling sampling, const Warn& warn,
                                                 std::unique_ptr<KernelWalker> walker) {
  LOCUS_ASSIGN(const KernelFeatures kernel, KernelFeatures::probe());
  LOCUS_TRY(settle_sampling(sampling, kernel, warn));
  const std::vector<int> cpus = host::online_cpus();
  LOCUS_ASSIGN(RingSet rings, RingSet::create(cpus, sampling,
                                              walker && !sampling.off_cpu ? 2 * KernelWalker::kShortCopy
                                                                          : sampling.stack_size));
  if (sampling.call_graph == CallGraph::dwarf && rings.plan().stack_size < sampling.stack_size) {
    sampling.stack_size = rings.plan().stack_size;
    warn(
        fmt::format("little memory may be locked, so only {} of each stack is copied\n"
                    "Raise 'ulimit -l', or: sudo sysctl kernel.perf_event_mlock_kb=4096",
                    format_size(sampling.stack_size)));
  }
  auto engine = std::make_unique<PerfEngine>(target, std::move(sampling), kernel, cpus, std::move(rings),
                                             warn, std::move(walker));
  LOCUS_TRY(engine->open(cpus));
  return engine;
}

}  // namespace locus::capture
