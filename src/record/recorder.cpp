#include "record/recorder.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/huge_pages.h"
#include "base/output_file.h"
#include "capture/heap/heap_engine.h"
#include "capture/ptrace/ptrace_engine.h"
#include "elf/debug_dirs.h"
#include "host/machine.h"
#include "process/cgroups.h"
#include "process/proc_fs.h"
#include "profile/format.h"
#include "record/engines.h"
#include "record/files/file_series.h"
#include "record/files/output_name.h"
#include "record/growth.h"
#include "record/running_command.h"
#include "record/stop_signals.h"
#include "record/unsampled_time.h"

namespace locus::record {
namespace {

// How long samples may wait. Each wake-up finds cold caches, so larger batches cost less. Sparse samples do
// not wait at all.
constexpr uint64_t kLongestWaitWhenPolling = 10 * kMillisecond;
constexpr uint64_t kLongestWait = 50 * kMillisecond;
constexpr uint64_t kProgressInterval = 200 * kMillisecond;
constexpr uint64_t kFlushInterval = 900 * kMillisecond;
// Ctrl-C reaches the command too, and its status should be passed on if it ends of that.
constexpr uint64_t kGraceAfterStop = 500 * kMillisecond;

bool is_command_the_target(const RecordOptions& options) {
  return options.pids.empty() && options.cgroup.empty() && options.container.empty() && !options.all;
}

profile::Event describe_event(const host::EventSpec& event, const capture::Sampling& sampling) {
  if (event.bytes != host::EventSpec::Bytes::none) return {.name = event.name, .unit = profile::Unit::bytes};
  if (event.period != 0) return {event.name, event.period};
  return {event.name, sampling.period, sampling.frequency,
          event.is_clock() ? profile::Unit::nanoseconds : profile::Unit::count};
}

ProfileHead describe_recording(const RecordOptions& options, const capture::Engine& engine) {
  const host::Machine machine = host::this_machine();
  const arch::Arch* kernel_arch = arch::from_name(machine.kernel_arch);
  const capture::Sampling& sampling = engine.sampling();
  ProfileHead head{
      {.engine = std::string(engine.name()),
       .recorder_version = LOCUS_VERSION,
       .host = machine.name,
       .kernel_release = machine.kernel_release,
       .arch = kernel_arch == nullptr ? machine.kernel_arch : std::string(kernel_arch->name),
       .target = describe_target(options),
       .call_graph = std::string(capture::kCallGraphNames[static_cast<size_t>(sampling.call_graph)]),
       .stack_size = sampling.call_graph == capture::CallGraph::dwarf ? sampling.stack_size : 0,
       .cpus = static_cast<uint32_t>(host::online_cpus().size()),
       .start_unix_ns = now_ns(CLOCK_REALTIME),
       .labels = options.labels,
       .is_user_only = engine.is_user_only()}};
  for (const host::EventSpec& event : sampling.events) {
    head.events.push_back(describe_event(event, sampling));
  }
  if (sampling.off_cpu)
    head.events.push_back({.name = std::string(profile::kWaitEvent),
                           .period = 1,
                           .unit = profile::Unit::nanoseconds,
                           .is_interval = true});
  return head;
}

class Recorder {
 public:
  Recorder(const RecordOptions& options, StopSignals signals)
      : options_(options), signals_(std::move(signals)) {}

  Result<RecordOutcome> run() {
    if (!options_.command.empty()) {
      // The command's own output must not land in the profile.
      const int output = is_standard_output(options_.output) ? STDERR_FILENO : STDOUT_FILENO;
      if (options_.sampling.alloc_mean != 0 && is_command_the_target(options_)) {
        LOCUS_ASSIGN(preload_, capture::Preload::create(options_.sampling.alloc_mean));
      }
      LOCUS_ASSIGN(command_, process::LaunchedCommand::prepare(
                                 options_.command, signals_.original_mask(), output,
                                 preload_ ? preload_->environment() : std::vector<std::string>()));
      signals_.set_command(command_->pid());
    }
    LOCUS_ASSIGN(outcome_.path, expand_output_path(options_.output, command_ ? command_->pid() : getpid()));
    std::optional<OutputFile> file;
    if (options_.rotate_ns) {
      LOCUS_ASSIGN(series_, FileSeries::prepare(outcome_.path, *options_.rotate_ns, options_.keep));
    } else if (options_.output_fd < 0) {
      LOCUS_ASSIGN(file, OutputFile::prepare(outcome_.path, OutputFile::Use::recording, 0600));
    }
    LOCUS_TRY(
        set_up(file ? file->take_descriptor() : UniqueFd(fcntl(options_.output_fd, F_DUPFD_CLOEXEC, 0))));
    engine_->announce(*pipeline_);
    if (options_.delay_ns == 0) start_sampling();
    if (command_) {
      if (const auto started = engine_->launch(*command_); !started) {
        return RecordOutcome{.command_status = command_->status(), .launch_error = started.error()};
      }
    }
    Result<void> placed = file ? file->put_in_place() : series_ ? series_->put_in_place() : Result<void>();
    return conclude(placed.and_then([this] { return sample_until_done(); }));
  }

 private:
  // Before the pipeline is there, warnings wait for it.
  void warn(const std::string& message) {
    if (pipeline_) return pipeline_->note(message);
    early_warnings_.push_back(message);
  }

  Result<void> set_up(UniqueFd file) {
    elf::index_debug_dirs(options_.debug_dirs);
    const Warn warner = [this](const std::string& message) { warn(message); };
    LOCUS_ASSIGN(const capture::Target target, resolve_target(options_, command_ ? &*command_ : nullptr));
    LOCUS_ASSIGN(kernel_, KernelSpace::create(
                              {.vmlinux = options_.vmlinux, .debug_dirs = options_.debug_dirs}, warner));
    capture::Sampling sampling = options_.sampling;
    const bool is_preloaded = preload_ != nullptr;
    if (sampling.alloc_mean != 0 && !is_preloaded)
      LOCUS_TRY(add_growth_events(options_.engine, target, sampling, warner));
    LOCUS_ASSIGN(engine_, open_engine(options_.engine, target, sampling, warner));
    if (is_preloaded) engine_ = capture::with_allocations(std::move(engine_), std::move(preload_));
    is_family_ = target.is_family();
    is_sampled_from_launch_ = target.command != nullptr && options_.delay_ns == 0;
    engine_takes_child_signal_ = engine_->name() == capture::kPtraceEngineName;
    if (engine_takes_child_signal_) signals_.leave_child_signal();
    is_sparse_ = engine_->sampling().is_sparse() && engine_->name() != capture::kPtraceEngineName;

    if (!is_sparse_ && !series_) put_heap_on_huge_pages();

    ProfileHead head = describe_recording(options_, *engine_);
    head.recording.notes = early_warnings_;
    std::optional<HeapOptions> heap;
    if (sampling.alloc_mean != 0) {
      heap = {sampling.alloc_mean, static_cast<uint16_t>(head.events.size()), is_preloaded};
      std::ranges::copy(heap_events(*heap), std::back_inserter(head.events));
    }
    for (const profile::Event& event : head.events) outcome_.event_names.push_back(event.name);
    start_time_ = now_ns();
    profile::Writer* writer = nullptr;
    if (series_) {
      LOCUS_ASSIGN(writer, series_->begin(std::move(head), start_time_));
    } else {
      writer = &writer_.emplace(std::move(file), outcome_.path);
      head.write_to(*writer);
    }
    pipeline_ = Pipeline::create(
        *writer, *kernel_,
        {.tracking = {.launched_pid = command_ ? command_->pid() : 0,
                      .launched_command = options_.command,
                      .is_sparse = is_sparse_,
                      .chains = engine_->sampling().call_graph == capture::CallGraph::dwarf
                                    ? &engine_->chains()
                                    : nullptr,
                      .watcher_of_calls = heap ? engine_.get() : nullptr},
         .debug_dirs = options_.debug_dirs,
         .start_time = start_time_,
         .keep_idle = options_.sampling.include_idle,
         .sees_other_namespaces = (target.all || !target.cgroup.empty()) && host::in_child_pid_namespace(),
         .embed = options_.embed,
         .wall = options_.sampling.wall,
         .heap = heap,
         .series = series_.get(),
         .rules = engine_->rules(),
         .warn = options_.warn});
    for (const std::string& message : early_warnings_) warn(message);
    // So that a busy target cannot starve the rings' reader. Only this thread, and only if allowed.
    constexpr int kReaderNiceness = -10;
    if (getpriority(PRIO_PROCESS, 0) == 0) setpriority(PRIO_PROCESS, 0, kReaderNiceness);
    // A disk that is full already should stop us before the command runs.
    return writer->flush();
  }

  void start_sampling() {
    engine_->start_sampling();
    if (is_family_) unsampled_.begin(pipeline_->running_processes());
    sampling_ = true;
    const uint64_t now = now_ns();
    if (options_.duration_ns) deadline_ = std::min(deadline_, now + *options_.duration_ns);
    if (series_) series_->schedule(now, deadline_);
  }

  void count_unsampled_time() {
    if (const auto cpu_time = engine_->cpu_time()) {
      pipeline_->counters().unsampled_ns =
          unsampled_.total(*cpu_time, is_sampled_from_launch_ ? command_->cpu_time_ns() : 0);
    }
  }

  // Returns whether the command has ended.
  bool take_signals() {
    const StopSignals::Received received = signals_.read();
    if (received.stop)
      deadline_ = std::min(deadline_, now_ns() + (command_ && !stop_asked_ ? kGraceAfterStop : 0));
    stop_asked_ |= received.stop;
    outcome_.was_terminated |= received.terminate;
    return received.child && command_ && command_->reap(false);
  }

  Result<void> sample_until_done() {
    const uint64_t sampling_time = now_ns() + options_.delay_ns;
    uint64_t next_flush = now_ns() + kFlushInterval;
    uint64_t next_progress = 0;
    for (uint64_t now = now_ns(); now < deadline_; now = now_ns()) {
      if (!sampling_ && now >= sampling_time) start_sampling();
      if (unsampled_.is_due(now)) unsampled_.update(pipeline_->running_processes(), *engine_);
      if (now >= next_flush) {
        next_flush = now + kFlushInterval;
        pipeline_->counters().duration_ns = now - start_time_;
        count_unsampled_time();
        LOCUS_TRY(pipeline_->flush());
      }
      if (now >= next_progress) {
        next_progress = now + kProgressInterval;
        options_.on_progress(pipeline_->tally(), now - start_time_);
        if (options_.should_stop && options_.should_stop()) break;
        if (!command_ && engine_->target_is_gone()) {
          options_.warn("every process that was being recorded has exited");
          break;
        }
      }
      const uint64_t next_step = std::min(deadline_, sampling_ ? deadline_ : sampling_time);
      const uint64_t longest_wait = pipeline_->is_busy()                    ? 0
                                    : is_sparse_                            ? kProgressInterval
                                    : pipeline_->wants_samples_at_once(now) ? kMillisecond
                                    : pipeline_->wants_samples_soon(now)    ? kLongestWaitWhenPolling
                                                                            : kLongestWait;
      const bool signalled =
          engine_->wait(signals_.fd(), std::min(longest_wait, next_step - std::min(next_step, now)));
      engine_->drain(*pipeline_);
      pipeline_->advance(now);
      if (signalled && take_signals()) break;
      if (engine_takes_child_signal_ && command_ && command_->reap(false)) break;
    }
    return {};
  }

  Result<RecordOutcome> conclude(Result<void> written) {
    pipeline_->counters().duration_ns = now_ns() - start_time_;
    unsampled_.update(pipeline_->running_processes(), *engine_);
    engine_->stop(*pipeline_);
    count_unsampled_time();
    if (written) written = pipeline_->finish();
    if (!written) return give_up(written.error());
    outcome_.tally = pipeline_->tally();
    outcome_.file_size = series_ ? series_->bytes_written() : writer_->bytes_written();
    if (series_) outcome_.file_count = series_->file_count();
    if (command_) outcome_.take_state_of(*command_);
    return outcome_;
  }

  Failure give_up(const Error& error) {
    if (command_ && !command_->reap(false) && (!stop_asked_ || getpid() == 1)) {
      options_.warn(fmt::format("{}\nRecording has stopped; the command runs on", error.message));
      std::ignore = wait_for_command(command_->pid(), !command_->has_terminal_input());
    }
    if (error.code == kStalled || error.code == EPIPE) return Failure(error);
    return fail(
        "{}\nWhat was recorded before that can be read. Free some space, or name another place with -o FILE",
        error.message);
  }

  const RecordOptions& options_;
  StopSignals signals_;
  std::unique_ptr<capture::Preload> preload_;  // until the engine takes it
  std::optional<process::LaunchedCommand> command_;
  std::vector<std::string> early_warnings_;
  std::unique_ptr<KernelSpace> kernel_;
  // One of these two is set.
  std::optional<profile::Writer> writer_;
  std::unique_ptr<FileSeries> series_;
  std::unique_ptr<capture::Engine> engine_;
  std::unique_ptr<Pipeline> pipeline_;  // it calls the engine until its end
  RecordOutcome outcome_;
  UnsampledTime unsampled_;
  uint64_t start_time_ = 0;
  uint64_t deadline_ = UINT64_MAX;
  bool engine_takes_child_signal_ = false;
  bool is_family_ = false;
  bool is_sampled_from_launch_ = false;
  bool is_sparse_ = false;
  bool sampling_ = false;
  bool stop_asked_ = false;
};

}  // namespace

void RecordOutcome::take_state_of(process::LaunchedCommand& command) {
  has_terminal_input = command.has_terminal_input();
  if (command.reap(false)) {
    command_status = command.status();
  } else {
    running_pid = command.pid();
  }
}

std::string describe_target(const RecordOptions& options) {
  if (options.all) return "all CPUs";
  if (!options.container.empty()) return "container " + options.container;
  if (!options.cgroup.empty()) return "cgroup " + options.cgroup;
  std::string text = options.pids.empty() ? "" : "PID";
  for (const int32_t pid : options.pids) text += fmt::format(" {}", pid);
  if (!options.pids.empty()) return text;
  for (const std::string& word : options.command) text += (text.empty() ? "" : " ") + word;
  return text;
}

Result<capture::Target> resolve_target(const RecordOptions& options, process::LaunchedCommand* command) {
  capture::Target target{.pids = options.pids,
                         .cgroup = options.cgroup,
                         .all = options.all,
                         .in_child_cgroup = options.in_child_cgroup};
  if (!options.container.empty()) {
    LOCUS_ASSIGN(target.cgroup, process::find_container_cgroup(options.container));
  }
  if (is_command_the_target(options)) target.command = command;
  const bool changes_files = std::ranges::any_of(options.sampling.events, &host::EventSpec::changes_files);
  if (changes_files && (!target.cgroup.empty() || target.in_child_cgroup))
    return fail(
        "a probe on a cgroup would be set in every process of the machine that maps its file\nGive a command "
        "or -p PID");
  return target;
}

Result<RecordOutcome> record(const RecordOptions& options) {
  if (!host::proc_is_ours()) {
    return fail(
        "/proc is missing, or shows another PID namespace than ours\n"
        "Mount it, as with 'unshare --mount-proc' or 'mount -t proc proc /proc'");
  }
  LOCUS_ASSIGN(StopSignals signals, StopSignals::take_over());
  return Recorder(options, std::move(signals)).run();
}

}  // namespace locus::record
