#include "record/engines.h"

#include "capture/bpf/bpf_engine.h"
#include "capture/perf/event_attributes.h"
#include "capture/perf/perf_engine.h"
#include "capture/ptrace/ptrace_engine.h"
#include "host/machine.h"

namespace locus::record {
namespace {

using OpenedEngine = Result<std::unique_ptr<capture::Engine>>;

// As opposed to a fault in the request, or a lack of memory to lock.
bool are_perf_events_denied(const Error& error, const capture::Sampling& sampling) {
  const bool is_refusal = error.code == EACCES || error.code == EPERM || error.code == ENOSYS;
  return is_refusal && (sampling.off_cpu || !capture::KernelFeatures::probe());
}

// The target can notice ptrace, so a running process is never traced unasked.
OpenedEngine fall_back_on_ptrace(const Error& denial, const capture::Target& target,
                                 const capture::Sampling& sampling, const Warn& warn) {
  if (!target.pids.empty())
    return fail("{}\nOr attach as a debugger does, with --engine ptrace", denial.message);
  if (target.command == nullptr) return Failure(denial);
  OpenedEngine engine = capture::make_ptrace_engine(target, sampling, warn);
  if (!engine) {
    const std::string& reason = engine.error().message;
    return fail("{}\nptrace cannot stand in: {}", denial.message, reason.substr(0, reason.find('\n')));
  }
  warn(fmt::format("using the ptrace engine, which the command can notice and which has no kernel frames: {}",
                   denial.message));
  return engine;
}

}  // namespace

OpenedEngine open_engine(const std::string& name, const capture::Target& target,
                         const capture::Sampling& sampling, const Warn& warn) {
  // A CPU has two rings, and a few events besides the sampled ones.
  const size_t for_events =
      name == capture::kPtraceEngineName ? 0 : host::online_cpus().size() * (sampling.events.size() + 7);
  LOCUS_TRY(host::raise_descriptor_limit(for_events));
  if (name == capture::kPtraceEngineName) return capture::make_ptrace_engine(target, sampling, warn);
  if (name != "perf") {
    OpenedEngine engine = capture::make_bpf_engine(target, sampling, warn);
    if (engine || name == "bpf") return engine;
  }
  OpenedEngine engine = capture::make_perf_engine(target, sampling, warn);
  if (engine || name != "auto" || !are_perf_events_denied(engine.error(), sampling)) return engine;
  return fall_back_on_ptrace(engine.error(), target, sampling, warn);
}

}  // namespace locus::record
