#include "record/pipeline/pipeline.h"

#include "base/clock.h"
#include "record/files/file_series.h"
#include "record/pipeline/open_parts.h"
#include "record/pipeline/stack_builder.h"
#include "record/pipeline/wait_tracker.h"

namespace locus::record {
namespace {

// Generated code must be read before it is replaced. A new program, or a stack that was too deep to copy,
// has rules to load.
constexpr uint64_t kQuickPollingAfterGeneratedCode = 10 * kSecond;
constexpr uint64_t kQuickPollingForRules = 200 * kMillisecond;
constexpr uint64_t kPollingForNewScripts = 20 * kMillisecond;

class WritingPipeline final : public Pipeline {
 public:
  WritingPipeline(profile::Writer& writer, KernelSpace& kernel, PipelineOptions options)
      : options_(std::move(options)),
        kernel_(kernel),
        naming_(std::chrono::milliseconds(options_.tracking.is_sparse ? 500 : 100)),
        parts_(options_.series, naming_, options_.warn),
        images_(options_.tracking.live ? nullptr : options_.images, roots_, options_.debug_dirs,
                options_.tracking.is_sparse && options_.series != nullptr, noter()),
        rows_(writer, options_.start_time, naming_),
        mapper_(images_, rows_, options_.tracking, noter()),
        processes_(options_.tracking, rows_, mapper_, roots_, noter()),
        stacks_(processes_, mapper_, kernel, rows_, options_),
        waits_(processes_, rows_, options_.wall, [this](const profile::Sample& wait) { count(wait); }) {
    parts_.switch_to(writer, {}, make_embedder());
    if (options_.heap) heap_.emplace(*options_.heap, processes_, rows_, noter());
  }
  // Its work may still refer to our members.
  ~WritingPipeline() override { naming_.finish(); }

  void on_sample(const events::Sample& sample) override {
    if (sample.woken_tid != 0 &&
        (sample.is_outsider || sample.pid <= 0 || processes_.find(sample.pid) == nullptr)) {
      stacks_.build_kernel_part(sample);
      return waits_.on_waker(
          sample, {.stack = rows_.writer().intern_stack(stacks_.locations()), .thread = profile::kNone});
    }
    if (!admits(sample)) {
      if (options_.sees_other_namespaces) ++tally_.counters.outside;
      return;
    }
    if (!sample.allocation && !sample.is_watched_call) return place(sample);
    if (const auto weighed = heap_ ? heap_->admit(sample) : std::nullopt) place(*weighed);
  }

  void on_resume(const events::Resume& resume) override {
    rotate_if_due(resume.time);
    waits_.end(resume);
  }

  void on_map(const events::Map& map) override {
    if (admits(map)) processes_.on_map(map);
  }
  void on_fork(const events::Fork& fork) override {
    if (admits(fork)) processes_.on_fork(fork);
  }
  void on_exec(const events::Exec& exec) override {
    poll_quickly_until(exec.time + kQuickPollingForRules);
    if (!admits(exec)) return;
    processes_.on_exec(exec);
    if (heap_) heap_->on_exec(exec);
  }
  void on_rename(const events::Rename& rename) override {
    if (admits(rename)) processes_.on_rename(rename);
  }
  void on_exit(const events::Exit& exit) override {
    if (admits(exit)) {
      processes_.on_exit(exit);
      ++tally_.counters.exited_tasks;
      const TrackedProcess* process = heap_ ? processes_.find(exit.pid) : nullptr;
      if (heap_ && (process == nullptr || process->ended_at)) heap_->on_program_ended(exit.pid);
    }
    waits_.end(exit);
  }
  void on_release(const events::Release& release) override {
    if (admits(release) && heap_) heap_->on_release(release);
  }
  void on_heap_watched(const events::HeapWatched& watched) override {
    if (admits(watched) && heap_) heap_->on_watched(watched);
  }
  void on_kernel_code(const events::KernelCode& code) override { kernel_.on_kernel_code(code); }

  void on_loss(const events::Loss& loss) override {
    tally_.counters.lost += loss.samples;
    tally_.counters.lost_records += loss.other_records;
    tally_.counters.throttles += loss.throttles;
    tally_.counters.lost_frees += loss.frees;
    if (loss.frees > 0)
      note(
          "some frees were lost while the recorder stood still, and look like leaks in live and peak\n'locus "
          "info' has their number");
    tally_.counters.closed_programs += loss.programs;
    if (loss.other_records > 0 || loss.suspected) mapper_.on_records_lost();
  }

  void note(const std::string& message) override { parts_.note(message); }

  profile::Counters& counters() override { return tally_.counters; }
  Tally tally() const override { return tally_; }
  std::vector<int32_t> running_processes() const override { return processes_.pids(); }
  bool wants_samples_soon(uint64_t time) const override { return time < quick_polling_until_; }

  bool wants_samples_at_once(uint64_t time) const override { return time < new_code_until_; }
  bool is_busy() const override { return stacks_.has_rules_to_load() || processes_.has_names_to_read(); }

  void advance(uint64_t time) override {
    stacks_.load_rules_ahead();
    rotate_if_due(time);
    if (heap_) heap_->measure_resident_sizes(time);
    processes_.read_names();
    if (!processes_.needs_earlier_part()) parts_.finish_earlier();
  }

  Result<void> flush() override {
    // While nothing happens there are no events to move the time on, but files must still be let go.
    const uint64_t time =
        options_.tracking.live ? std::max(latest_time_, now_ns() - kSecond / 10) : latest_time_;
    processes_.forget_ended(options_.tracking.live && latest_time_ != time_at_last_flush_ ? latest_time_
                                                                                          : time);
    time_at_last_flush_ = latest_time_;
    processes_.refresh(time);
    images_.release_idle(time, rows_.part());
    waits_.store_open();
    return parts_.flush(counters_until_now());
  }

  Result<void> finish() override {
    waits_.store_until(tally_.counters.duration_ns);
    if (heap_) heap_->finish();
    processes_.finish();
    naming_.finish();
    return parts_.finish(counters_until_now());
  }

 private:
  Warn noter() {
    return [this](const std::string& message) { note(message); };
  }

  void place(const events::Sample& sample) {
    TrackedProcess& process = processes_.on_sample(sample);
    TrackedThread& thread = processes_.thread_of(process, sample.tid);
    if (process.id == profile::kNone && options_.tracking.launched_pid != 0) add_ancestors(process);

    std::vector<KeptFrame> kept;
    const StackEnd end = stacks_.build(
        sample, process,
        (sample.begins_wait || (sample.allocation && sample.allocation->address != 0)) && options_.series
            ? &kept
            : nullptr);
    if (end == StackEnd::truncated) poll_quickly_until(sample.time + kQuickPollingForRules);
    if (stacks_.lacks_script_frames()) ++tally_.counters.unread_scripts;
    if (process.script && process.script->reader().is_meeting_new_code())
      new_code_until_ = sample.time + kPollingForNewScripts;
    if (process.generated || process.script) {
      poll_quickly_until(sample.time + kQuickPollingAfterGeneratedCode);
      std::string_view name = process.script ? process.script->reader().thread_name(sample) : "";
      if (name.empty() && process.generated) name = process.generated->thread_name(sample);
      if (!name.empty() && name != thread.runtime_name)
        thread = {thread.comm, std::string(name), profile::kNone, thread.ended};
    }
    // The kernel may commit a sample a moment after a later one of another CPU, which began this part.
    const profile::Sample placed{.time_ns = std::max(rows_.relative(sample.time), parts_.begin_ns()),
                                 .period = sample.period,
                                 .stack = rows_.writer().intern_stack(stacks_.locations()),
                                 .thread = rows_.thread(process, sample.tid, thread),
                                 .cpu = sample.cpu,
                                 .event = static_cast<uint16_t>(sample.event),
                                 .end = end,
                                 .cut = stacks_.cut_cause()};
    if (sample.woken_tid != 0) return waits_.on_waker(sample, placed);
    if (options_.embed) embed(sample, process);
    if (heap_ && sample.allocation)
      return store(heap_->on_allocation(sample, placed, process, std::move(kept)));
    if (sample.chain_is_complete || (sample.stack_is_excerpt && end == StackEnd::complete))
      ++tally_.counters.unwound_in_kernel;
    if (sample.ended_wait) return waits_.on_ended(sample, placed, process, stacks_.script_frame_count());
    waits_.on_running(sample);
    if (!sample.begins_wait) return store(placed);
    // A task's last switch has no return.
    if (!thread.ended && sample.tid > 0)
      waits_.begin(sample, placed, process, stacks_.script_frame_count(), std::move(kept));
  }

  // Also moves the time on.
  bool admits(const events::Origin& origin) {
    rotate_if_due(origin.time);
    latest_time_ = std::max(latest_time_, origin.time);
    processes_.forget_ended(origin.time);
    if (origin.pid > 0 || !options_.tracking.live) return true;
    if (options_.sees_other_namespaces) return false;
    return origin.pid < 0 || options_.keep_idle;
  }

  void poll_quickly_until(uint64_t until) { quick_polling_until_ = std::max(quick_polling_until_, until); }

  // So that the tree of a command's processes has no gaps.
  void add_ancestors(const TrackedProcess& process) {
    TrackedProcess* parent = processes_.find(process.description.parent_pid);
    for (; parent != nullptr && parent->id == profile::kNone && !parent->defers_maps;
         parent = processes_.find(parent->description.parent_pid))
      rows_.add_process(*parent);
  }

  void embed(const events::Sample& sample, TrackedProcess& process) {
    if (stacks_.locations().empty()) return;
    const profile::LocationId leaf = stacks_.locations()[0];
    for (const ScriptPlace& place : stacks_.script_places())
      parts_.embedder().on_script_sample(sample, process, place, place.location == leaf);
    if (!sample.in_kernel) parts_.embedder().on_sample(sample, process, leaf);
  }

  void store(const profile::Sample& sample) {
    rows_.writer().add_sample(sample);
    count(sample);
  }

  void count(const profile::Sample& sample) {
    ++tally_.samples;
    if (sample.end == StackEnd::kernel_only || sample.end == StackEnd::not_unwound) return;
    if (sample.event >= tally_.stacks.size()) tally_.stacks.resize(sample.event + size_t{1});
    tally_.stacks[sample.event].unwound += sample.period;
    if (sample.end == StackEnd::complete) tally_.stacks[sample.event].whole += sample.period;
  }

  void rotate_if_due(uint64_t time) {
    if (options_.series == nullptr || time < options_.series->next_boundary()) return;
    const uint64_t boundary = rows_.relative(options_.series->next_boundary());
    profile::Counters so_far = tally_.counters;
    so_far.duration_ns = boundary;
    profile::Writer* writer = parts_.open_next(time, so_far);
    if (writer == nullptr) return;
    waits_.store_until(boundary);
    processes_.begin_part(*writer);
    rows_.begin_part(*writer);
    parts_.switch_to(*writer, so_far, make_embedder());
    waits_.carry_over(boundary);
    if (heap_) heap_->carry_over(boundary);
  }

  std::unique_ptr<Embedder> make_embedder() {
    if (!options_.embed) return nullptr;
    const auto run_later = [this](profile::ImageId image, FileOffset offset, Embedder::Task task) {
      rows_.request_names({.image = image, .offset = offset, .task = std::move(task)});
    };
    return std::make_unique<Embedder>(rows_.writer(), run_later, noter());
  }

  const profile::Counters& counters_until_now() {
    tally_.counters.duration_ns = std::max(tally_.counters.duration_ns, rows_.relative(latest_time_));
    return tally_.counters;
  }

  PipelineOptions options_;
  KernelSpace& kernel_;
  NamingThread naming_;
  OpenParts parts_;
  process::Roots roots_;
  ImageCache images_;
  ProfileRows rows_;
  Mapper mapper_;
  ProcessTable processes_;
  StackBuilder stacks_;
  WaitTracker waits_;
  std::optional<HeapTracker> heap_;
  Tally tally_;
  uint64_t quick_polling_until_ = options_.start_time + kQuickPollingForRules;
  uint64_t new_code_until_ = 0;
  uint64_t latest_time_ = 0;
  uint64_t time_at_last_flush_ = 0;
};

}  // namespace

std::unique_ptr<Pipeline> Pipeline::create(profile::Writer& writer, KernelSpace& kernel,
                                           PipelineOptions options) {
  return std::make_unique<WritingPipeline>(writer, kernel, std::move(options));
}

}  // namespace locus::record
