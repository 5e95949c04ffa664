// The recorder's side of the engine. The tracer runs on a thread of its own.
#include "capture/ptrace/ptrace_engine.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "base/clock.h"
#include "capture/ptrace/refusals.h"
#include "capture/ptrace/tracer.h"
#include "host/machine.h"

namespace locus::capture {
namespace {

// Ctrl-Z reaches locus and the command together, but the command gets its signal only through us. So
// ours stays pending for a moment, in which the command's handler can put the terminal in order.
class DelayedSuspension {
 public:
  DelayedSuspension() { mask(SIG_BLOCK); }
  DelayedSuspension(const DelayedSuspension&) = delete;
  DelayedSuspension& operator=(const DelayedSuspension&) = delete;
  ~DelayedSuspension() { mask(SIG_UNBLOCK); }

  void suspend_if_due() {
    constexpr uint64_t kDelay = 100 * kMillisecond;
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGTSTP) != 1) {
      due_ = 0;
    } else if (due_ == 0) {
      due_ = now_ns() + kDelay;
    } else if (now_ns() >= due_) {
      mask(SIG_UNBLOCK);
      mask(SIG_BLOCK);
      due_ = 0;
    }
  }

 private:
  static void mask(int how) {
    sigset_t suspend;
    sigemptyset(&suspend);
    sigaddset(&suspend, SIGTSTP);
    pthread_sigmask(how, &suspend, nullptr);
  }

  uint64_t due_ = 0;
};

class PtraceEngine final : public Engine {
 public:
  PtraceEngine(const Target& target, Sampling sampling, Warn warn)
      : target_(target), sampling_(std::move(sampling)), warn_(std::move(warn)), tracer_(sampling_, queue_) {}
  ~PtraceEngine() override { let_go(); }

  Result<void> open() {
    std::promise<Result<void>> promise;
    auto attached = promise.get_future();
    thread_ = std::thread([this, promise = std::move(promise)]() mutable {
      tracer_tid_ = gettid();
      const Result<void> result = tracer_.attach(target_);
      promise.set_value(result);
      if (result) tracer_.run();
    });
    if (target_.command != nullptr) target_.command->leave_waiting_to_engine(true);
    return attached.get();
  }

  std::string_view name() const override { return kPtraceEngineName; }
  const Sampling& sampling() const override { return sampling_; }
  ChainSink& chains() override { return queue_.followed(); }
  void announce(events::Sink& sink) override { drain(sink); }
  bool target_is_gone() override { return !tracer_.has_tracees(); }

  void start_sampling() override {
    tracer_.ask_to_sample();
    wake_tracer();
  }

  bool wait(int wake_fd, uint64_t timeout_ns) override {
    // To sleep on a signalfd would mean waking at the SIGCHLD of every sample.
    queue_.wait(timeout_ns);
    suspension_.suspend_if_due();
    pollfd wake{wake_fd, POLLIN, 0};
    return poll(&wake, 1, 0) > 0;
  }

  void drain(events::Sink& sink) override {
    pass_on_ending();
    queue_.drain(sink, warn_);
  }

  void stop(events::Sink& sink) override {
    let_go();
    drain(sink);
  }

  std::optional<CpuTime> cpu_time() override {
    return CpuTime{tracer_.sampler().cpu_time_ns(), tracer_.sampler().sampled_ns()};
  }

 private:
  bool signal_tracer(int signal) const { return syscall(SYS_tgkill, getpid(), tracer_tid_, signal) == 0; }
  void wake_tracer() const { signal_tracer(SIGCHLD); }

  void pass_on_ending() {
    if (const auto ending = tracer_.command_ending())
      target_.command->set_ended(ending->wait_status, ending->cpu_time_ns);
  }

  void let_go() {
    if (!thread_.joinable()) return;
    tracer_.ask_to_finish();
    wake_tracer();
    thread_.join();
    // The kernel detaches the tracees a little after join() returns. Until then, waiting for the
    // command could take one of its stops, and with that a signal.
    while (signal_tracer(0)) usleep(50);
    pass_on_ending();
    if (target_.command != nullptr) target_.command->leave_waiting_to_engine(false);
  }

  Target target_;
  Sampling sampling_;
  Warn warn_;
  DelayedSuspension suspension_;
  EventQueue queue_;
  Tracer tracer_;
  std::thread thread_;
  int32_t tracer_tid_ = 0;
};

}  // namespace

Result<std::unique_ptr<Engine>> make_ptrace_engine(const Target& target, Sampling sampling,
                                                   const Warn& warn) {
  if (sampling.frequency == 0 && sampling.period == 0) sampling.frequency = kDefaultFrequency;
  if (target.in_child_cgroup) return fail("the ptrace engine samples no cgroup\nLeave out --child-cgroup");
  LOCUS_TRY(check_ptrace_request(target, sampling));
  // The default is the perf engine's limit, which this one does not have.
  if (sampling.stack_size == kMaxStackSize) sampling.stack_size = 0;
  // While it is ignored, the kernel does not tell of stops.
  signal(SIGCHLD, SIG_DFL);
  const bool wants_wakers = sampling.wall;
  auto engine = std::make_unique<PtraceEngine>(target, std::move(sampling), warn);
  LOCUS_TRY(engine->open());
  if (wants_wakers) {
    warn(
        "the ptrace engine sees no wake-ups, so waits have no waker and no time in the queue, and short ones "
        "are missed\n"
        "For those, run locus as root on the bpf or perf engine");
  }
  return engine;
}

}  // namespace locus::capture
