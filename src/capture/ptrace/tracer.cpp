#include "capture/ptrace/tracer.h"

#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "capture/ptrace/refusals.h"
#include "capture/ptrace/seize.h"
#include "capture/scheduling.h"
#include "process/existing.h"

namespace locus::capture {
namespace {

constexpr uintptr_t kTraceOptions = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                                    PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD;
constexpr int kCallStop = SIGTRAP | 0x80;
constexpr int kStopsServedAtOnce = 64;
constexpr uint64_t kLongestWaitForStops = kSecond;
constexpr uint64_t kLongestWaitForTransfers = 200 * kMillisecond;

// Asking for it with each stop would have the kernel add up all threads of the process each time.
uint64_t cpu_time_of_children() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return process::cpu_time_ns(usage);
}

int32_t event_message(int32_t tid) {
  unsigned long message = 0;
  trace_request(PTRACE_GETEVENTMSG, tid, reinterpret_cast<uintptr_t>(&message));
  return static_cast<int32_t>(message);
}

bool is_stop_signal(int signal) {
  return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

bool is_dead(const Result<process::TaskStatus>& status) {
  return !status || status->state == 'Z' || status->state == 'X';
}

void note_first_sp(Tracee& tracee, const StoppedThread& thread) {
  tracee.first_sp = RuntimeAddress(thread.registers().values[thread.arch().sp]);
}

}  // namespace

Tracee* Tracer::find(int32_t tid) {
  const auto found = tracees_.find(tid);
  return found == tracees_.end() ? nullptr : &found->second;
}

Result<void> Tracer::attach(const Target& target) {
  if (target.command != nullptr) {
    command_pid_ = target.command->pid();
    before_exec_ = true;
    if (getpid() == 1) stops_.reap_orphans();
    earlier_children_ns_ = cpu_time_of_children();
    if (!trace_request(PTRACE_SEIZE, command_pid_, kTraceOptions))
      return Failure(explain_attach_failure(command_pid_, errno, true));
    tracees_.try_emplace(command_pid_, command_pid_, command_pid_, std::make_shared<TracedProcess>());
    return {};
  }
  std::vector<int32_t> pids;
  for (const int32_t id : target.pids) {
    const auto status = process::read_status(id);
    if (!status) return fail("there is no process {}", id);
    pids.push_back(status->tgid);
    LOCUS_TRY(attach_process(status->tgid));
  }
  // A process that is traced brings its new children along, so each round finds fewer.
  std::vector<int32_t> tried = pids;
  constexpr size_t kMostRounds = 8;
  for (size_t round = 0, known = 0; round < kMostRounds && known != tried.size(); ++round) {
    known = tried.size();
    for (const int32_t pid : process::with_descendants(pids)) {
      if (std::find(tried.begin(), tried.end(), pid) != tried.end()) continue;
      tried.push_back(pid);
      if (const auto attached = attach_process(pid); !attached) queue_.push_warning(attached.error().message);
    }
  }
  return {};
}

Result<void> Tracer::attach_process(int32_t pid) {
  const int32_t parent = process::read_status(pid).value_or(process::TaskStatus{}).parent_pid;
  std::shared_ptr<TracedProcess> shared;
  int32_t reader = 0;
  int retries_left = 8;
  for (bool has_new = true; std::exchange(has_new, false);) {
    for (const int32_t tid : process::list_threads(pid)) {
      if (const Tracee* known = find(tid); known != nullptr && !known->has_exited) continue;
      if (const int error = seize(tid, kTraceOptions,
                                  [this] {
                                    stops_.be_thorough();
                                    while (serve_stops()) continue;
                                  });
          error != 0) {
        const bool is_gone = error == ESRCH || is_dead(process::read_status(tid));
        // In an exec, the main thread's ID passes from a thread that has ended to the one that called it.
        const bool is_refused = !is_gone && tracer_of(tid) != gettid();
        if (is_refused && retries_left == 0) return Failure(explain_attach_failure(tid, error, false));
        if (retries_left > 0 && (is_refused || error == ESRCH || tid == pid)) {
          retries_left -= tid == pid || is_refused ? 1 : 0;
          has_new = true;
        }
        continue;
      }
      has_new = true;
      reader = tid;
      if (find(tid) != nullptr) {
        // The main thread was ours and has ended, and this is another, which has called exec.
        shared = begin_program(pid).process;
        continue;
      }
      const uint64_t time = now_ns();
      queue_.push([=, is_first = !shared](events::Sink& sink) {
        if (is_first) sink.on_fork({{time, pid, pid}, parent, 0, true});
        if (tid != pid) sink.on_fork({{time, pid, tid}, pid, pid, true});
        // A main thread that has ended stays in /proc.
        if (is_first && tid != pid) sink.on_exit({{time, pid, pid}});
      });
      if (const Tracee* main = find(pid)) shared = main->process;
      if (!shared) shared = std::make_shared<TracedProcess>();
      Tracee& tracee = tracees_.try_emplace(tid, pid, tid, shared).first->second;
      tracee.comm = process::read_comm(tid).value_or("");
      queue_.push_rename(tracee.at(time), tracee.comm);
    }
  }
  if (const Tracee* main = find(pid); main != nullptr && !main->has_exited) reader = pid;
  if (Tracee* tracee = find(reader)) tracee->process->mappings.update(tracee->at(now_ns()), queue_);
  return {};
}

// A new task's first stop and its parent's report of it come in either order.
Tracee* Tracer::adopt(int32_t tid, int32_t parent_tid) {
  if (Tracee* known = find(tid)) return known;
  const auto status = process::read_status(tid);
  if (is_dead(status)) return nullptr;
  const int32_t pid = status->tgid;
  const int32_t parent_pid = pid == tid ? status->parent_pid : pid;
  const Tracee* parent = find(parent_tid);
  if (parent == nullptr || parent->pid != parent_pid) parent = find(parent_pid);
  if (parent == nullptr) {
    const auto sibling = std::find_if(tracees_.begin(), tracees_.end(),
                                      [&](const auto& entry) { return entry.second.pid == parent_pid; });
    if (sibling != tracees_.end()) parent = &sibling->second;
  }

  const auto shared = parent != nullptr && pid != tid ? parent->process : std::make_shared<TracedProcess>();
  if (parent != nullptr && pid == tid) shared->mappings.inherit(parent->process->mappings);
  Tracee& tracee = tracees_.try_emplace(tid, pid, tid, shared).first->second;
  tracee.is_new = true;
  if (parent != nullptr) tracee.comm = parent->comm;
  const events::Fork fork{tracee.at(now_ns()), parent_pid, parent != nullptr ? parent->tid : parent_pid};
  queue_.push([fork](events::Sink& sink) { sink.on_fork(fork); });
  return &tracee;
}

void Tracer::run() {
  ask_for_prompt_wakeups();
  for (bool has_news = true; !must_finish_;) {
    if (!is_sampling_ && may_sample_) begin_sampling();
    if (has_news && serve_stops()) continue;
    const uint64_t timeout = calls_.time_out_calls();
    const Sampler::Pause pause = is_sampling_ ? sampler_.prepare_visit() : Sampler::Pause{now_ns() + kSecond};
    has_news = stops_.wait({std::min(timeout, pause.until), pause.spins});
    if (!has_news && pause.until <= timeout) sampler_.visit();
  }
  settle(now_ns() + kLongestWaitForTransfers);
  calls_.cut_transfers();
  settle(now_ns() + kLongestWaitForStops);
  sampler_.forget_all();
}

// A stop that was asked for may have broken a call, which must still be mended.
void Tracer::settle(uint64_t deadline) {
  while (now_ns() < deadline) {
    if (serve_stops()) continue;
    calls_.time_out_calls();
    if ((!sampler_.awaits_stops() && !calls_.is_busy()) || !stops_.wait({deadline})) return;
  }
}

void Tracer::begin_sampling() {
  is_sampling_ = true;
  for (auto& [tid, tracee] : tracees_) {
    if (!before_exec_ && !tracee.is_new && !tracee.has_exited) sampler_.watch(tracee);
  }
}

bool Tracer::serve_stops() {
  for (int served = 0; served < kStopsServedAtOnce; ++served) {
    const auto stop = stops_.next(tracees_);
    if (!stop) {
      has_tracees_ = stops_.has_tracees();
      return false;
    }
    const auto& [tid, status] = *stop;
    if (!WIFSTOPPED(status)) {
      remove(tid);
      if (tid != command_pid_ || has_command_ended_) continue;
      command_ending_ = {status, cpu_time_of_children() - earlier_children_ns_};
      has_command_ended_ = true;
      queue_.wake_reader();
    } else if (Tracee* tracee = adopt(tid, 0)) {
      on_stop(*tracee, status >> 16, WSTOPSIG(status));
    } else {
      trace_request(PTRACE_CONT, tid);
    }
  }
  return true;
}

void Tracer::on_stop(Tracee& tracee, int event, int signal) {
  const int32_t tid = tracee.tid;
  if (event == PTRACE_EVENT_STOP && !is_stop_signal(signal)) return on_trap(tracee);
  if (signal == kCallStop) return on_call_stop(tracee);
  // Any other stop takes the place of one that was asked for.
  sampler_.on_stop(tracee, nullptr);
  switch (event) {
    case 0:
      is_stop_signal(signal) ? calls_.abandon(tid) : calls_.on_signal(tracee, signal);
      trace_request(calls_.continuation(tid), tid, static_cast<uintptr_t>(signal));
      return;
    case PTRACE_EVENT_STOP:
      // Job control: it stays stopped, and traps again at SIGCONT.
      calls_.abandon(tid);
      trace_request(PTRACE_LISTEN, tid);
      return;
    case PTRACE_EVENT_EXEC:
      on_exec(tid);
      break;
    case PTRACE_EVENT_EXIT:
      on_exit(tracee);
      break;
    default:
      if (const Tracee* child = adopt(event_message(tid), tid)) stops_.expect(child->tid);
      stops_.expect(tid);
  }
  trace_request(PTRACE_CONT, tid);
}

// A stop that we asked for, a new task's first, or the notice of a SIGCONT.
void Tracer::on_trap(Tracee& tracee) {
  auto thread = StoppedThread::read(tracee.tid);
  if (thread) calls_.on_trap(tracee, *thread, tracee.asked == Tracee::Asked::wait);
  sampler_.on_stop(tracee, thread ? &*thread : nullptr);
  const bool is_first = std::exchange(tracee.is_new, false);
  if (is_first && thread && tracee.tid != tracee.pid) note_first_sp(tracee, *thread);
  if (is_first && is_sampling_) sampler_.watch(tracee);
  trace_request(calls_.continuation(tracee.tid), tracee.tid);
  if (is_sampling_ && !is_first) sampler_.on_resumed(tracee);
}

// Of a call that is being mended. The stop at its exit serves for a sample as well.
void Tracer::on_call_stop(Tracee& tracee) {
  const auto thread = calls_.is_at_exit(tracee.tid) ? StoppedThread::read(tracee.tid) : std::nullopt;
  sampler_.on_stop(tracee, thread ? &*thread : nullptr);
  calls_.on_call_stop(tracee, thread);
  trace_request(calls_.continuation(tracee.tid), tracee.tid);
}

void Tracer::on_exec(int32_t pid) {
  // Whichever thread called exec now has the main thread's ID, and the others are gone.
  if (const int32_t former_tid = event_message(pid); former_tid != pid) remove(former_tid);
  before_exec_ = false;
  Tracee& tracee = begin_program(pid);
  if (const auto thread = StoppedThread::read(pid)) note_first_sp(tracee, *thread);
  if (auto warning = explain_lost_privileges(pid)) queue_.push_warning(std::move(*warning));
  if (is_sampling_) sampler_.watch(tracee);
}

Tracee& Tracer::begin_program(int32_t pid) {
  sampler_.forget(*find(pid));
  calls_.forget(pid);
  tracees_.erase(pid);
  Tracee& tracee = tracees_.try_emplace(pid, pid, pid, std::make_shared<TracedProcess>()).first->second;
  tracee.comm = process::read_comm(pid).value_or("");
  const events::Origin origin = tracee.at(now_ns());
  queue_.push([origin, comm = tracee.comm](events::Sink& sink) {
    sink.on_resume({origin});
    sink.on_exec({origin, comm});
  });
  tracee.process->mappings.update(origin, queue_);
  // The program may be an interpreter, whose chains are read only once the pipeline has seen that.
  queue_.wake_reader();
  return tracee;
}

void Tracer::on_exit(Tracee& tracee) {
  if (tracee.has_exited) return;
  tracee.has_exited = true;
  sampler_.forget(tracee);
  calls_.forget(tracee.tid);
  queue_.push([origin = tracee.at(now_ns())](events::Sink& sink) { sink.on_exit({origin}); });
  // Its process may end next, and waiting samples of generated code need its memory.
  queue_.wake_reader();
}

void Tracer::remove(int32_t tid) {
  // SIGKILL may skip the stop before an exit.
  if (Tracee* tracee = find(tid)) on_exit(*tracee);
  tracees_.erase(tid);
}

}  // namespace locus::capture
