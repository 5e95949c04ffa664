#include "capture/perf/event_attributes.h"

#include <linux/hw_breakpoint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "host/machine.h"
#include "host/permissions.h"

namespace locus::capture {
namespace {

constexpr uint64_t kFormatLost = 1U << 4U;  // PERF_FORMAT_LOST, which older headers lack

perf_event_attr dummy_attributes() {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_DUMMY;
  attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
  attr.sample_id_all = 1;
  attr.exclude_kernel = 1;
  attr.exclude_hv = 1;
  // The clock of jitdump files, and one that is the same on all CPUs.
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  return attr;
}

bool is_denial(int code) { return code == EACCES || code == EPERM || code == ENOSYS; }

}  // namespace

Result<UniqueFd> open_event(perf_event_attr attr, Scope scope, int cpu, int leader) {
  const bool in_cgroup = scope.cgroup_fd >= 0;
  const unsigned long flags = PERF_FLAG_FD_CLOEXEC | (in_cgroup ? PERF_FLAG_PID_CGROUP : 0);
  UniqueFd event(static_cast<int>(
      syscall(SYS_perf_event_open, &attr, in_cgroup ? scope.cgroup_fd : scope.tid, cpu, leader, flags)));
  if (!event) return fail_errno("perf_event_open failed");
  return event;
}

Result<UniqueFd> open_core_event(const perf_event_attr& attr, const host::CoreType* core_type, Scope scope,
                                 int cpu, int leader) {
  if (core_type == nullptr) return open_event(attr, scope, cpu, leader);
  perf_event_attr of_core = attr;
  host::select_core_type(*core_type, of_core);
  auto event = open_event(of_core, scope, cpu, leader);
  // ARM's PMUs take no type in the config before Linux 6.6, and are chosen by the CPU.
  return event || cpu < 0 ? std::move(event) : open_event(attr, scope, cpu, leader);
}

Result<KernelFeatures> KernelFeatures::probe() {
  const auto try_with = [](auto change) {
    perf_event_attr attr = dummy_attributes();
    attr.disabled = 1;
    change(attr);
    return open_event(attr, {.tid = 0}, -1);
  };
  if (const auto plain = try_with([](perf_event_attr&) {}); !plain) {
    const int code = plain.error().code;
    if (!is_denial(code)) return Failure(plain.error());
    return Failure(Error{
        host::explain_denial(host::Permissions::current(), host::PerfAccess::own_user_code, code), code});
  }
  return KernelFeatures{
      .arch = arch::from_name(host::this_machine().kernel_arch),
      .kernel_code = try_with([](perf_event_attr& attr) { attr.exclude_kernel = 0; }).has_value(),
      .lost_counts = try_with([](perf_event_attr& attr) { attr.read_format = kFormatLost; }).has_value(),
      .ksymbols = try_with([](perf_event_attr& attr) { attr.ksymbol = 1; }).has_value(),
      .removal_at_exec = try_with([](perf_event_attr& attr) { attr.remove_on_exec = 1; }).has_value()};
}

perf_event_attr sampling_attributes(const host::EventSpec& event, const Sampling& sampling,
                                    const KernelFeatures& kernel) {
  perf_event_attr attr = dummy_attributes();
  host::select_event(event, kernel.kernel_code, attr);
  attr.precise_ip = event.precision & 3U;
  attr.disabled = 1;
  attr.read_format = kernel.lost_counts ? kFormatLost : 0;
  attr.exclude_idle = event.is_clock() && !sampling.include_idle;

  attr.sample_type |= PERF_SAMPLE_IP;
  if (event.period != 0 || sampling.period != 0) {
    // Asked for the period too, a software event would sample every occurrence.
    attr.sample_period = event.period != 0 ? event.period : sampling.period;
  } else {
    attr.freq = 1;
    attr.sample_freq = sampling.frequency;
    attr.sample_type |= PERF_SAMPLE_PERIOD;
  }

  if (sampling.call_graph == CallGraph::fp) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  if (sampling.call_graph == CallGraph::dwarf) {
    // The chain of frame pointers is the only way from Go's system stack to its goroutine.
    attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CALLCHAIN;
    attr.sample_regs_user = arch::perf_register_mask(*kernel.arch);
    attr.sample_stack_user = sampling.stack_size;
  }
  // Newer kernels deny a chain with kernel frames to those who may not sample the kernel.
  attr.exclude_callchain_kernel = attr.exclude_kernel;
  return attr;
}

perf_event_attr switch_attributes(const Sampling& sampling, const KernelFeatures& kernel) {
  Sampling every_one = sampling;
  every_one.period = 1;
  perf_event_attr attr =
      sampling_attributes({"", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES}, every_one, kernel);
  attr.context_switch = 1;
  return attr;
}

perf_event_attr tracepoint_attributes(uint64_t id, const Sampling& sampling, const KernelFeatures& kernel) {
  perf_event_attr attr = switch_attributes(sampling, kernel);
  attr.type = PERF_TYPE_TRACEPOINT;
  attr.config = id;
  attr.context_switch = 0;
  attr.sample_type |= PERF_SAMPLE_RAW;
  return attr;
}

perf_event_attr breakpoint_attributes(const Sampling& sampling, const KernelFeatures& kernel) {
  const bool is_x86 = kernel.arch == nullptr || !kernel.arch->has_link_register;
  perf_event_attr attr = sampling_attributes({.type = PERF_TYPE_BREAKPOINT,
                                              .user = true,
                                              .config2 = is_x86 ? sizeof(long) : 4,
                                              .breakpoint_type = HW_BREAKPOINT_X,
                                              .period = 1},
                                             sampling, kernel);
  attr.sample_type &= ~uint64_t{PERF_SAMPLE_CALLCHAIN};
  attr.disabled = 0;
  // In another program the address means something else.
  attr.remove_on_exec = kernel.removal_at_exec;
  return attr;
}

perf_event_attr switch_record_attributes() {
  perf_event_attr attr = dummy_attributes();
  attr.context_switch = 1;
  return attr;
}

perf_event_attr program_output_attributes(const KernelFeatures& kernel) {
  perf_event_attr attr = dummy_attributes();
  attr.config = PERF_COUNT_SW_BPF_OUTPUT;
  attr.sample_period = 1;
  attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
  attr.exclude_kernel = 0;
  attr.exclude_callchain_user = 1;
  attr.read_format = kernel.lost_counts ? kFormatLost : 0;
  return attr;
}

perf_event_attr copying_output_attributes(const Sampling& sampling, const KernelFeatures& kernel) {
  perf_event_attr attr = tracepoint_attributes(PERF_COUNT_SW_BPF_OUTPUT, sampling, kernel);
  attr.type = PERF_TYPE_SOFTWARE;
  attr.disabled = 0;
  return attr;
}

perf_event_attr side_band_attributes(const KernelFeatures& kernel) {
  perf_event_attr attr = dummy_attributes();
  attr.mmap = 1;
  attr.mmap2 = 1;
  attr.comm = 1;
  attr.comm_exec = 1;
  attr.task = 1;
  attr.ksymbol = kernel.ksymbols && kernel.kernel_code;
  attr.read_format = kernel.lost_counts ? kFormatLost : 0;
  return attr;
}

perf_event_attr sentinel_attributes() {
  perf_event_attr attr = dummy_attributes();
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
  return attr;
}

perf_event_attr ring_owner_attributes(uint32_t watermark) {
  perf_event_attr attr = dummy_attributes();
  attr.disabled = 1;
  attr.watermark = 1;
  attr.wakeup_watermark = watermark;
  return attr;
}

Error explain_open_failure(const Error& error, const host::EventSpec& event, Scope scope) {
  const auto explained = [&](std::string message) { return Error{std::move(message), error.code}; };
  if (is_denial(error.code)) {
    const host::PerfAccess wanted = !scope.is_task() ? host::PerfAccess::whole_cpus
                                    : event.kernel   ? host::PerfAccess::kernel_code
                                                     : host::PerfAccess::own_user_code;
    return explained(host::explain_denial(host::Permissions::current(), wanted, error.code));
  }
  if (error.code == EMFILE || error.code == ENFILE) {
    return explained(
        "too many open files: each thread needs two for each CPU\n"
        "Raise RLIMIT_NOFILE (ulimit -Hn), or record the process's cgroup with --cgroup");
  }
  if (event.type == PERF_TYPE_BREAKPOINT) {
    return explained(
        fmt::format("cannot set the breakpoint '{}': {}\nA CPU has only a few, each for 1, 2, 4 or 8 aligned "
                    "bytes, and x86 has none for reads alone",
                    event.name, error.message));
  }
  if (event.is_generic_hardware()) {
    return explained(fmt::format(
        "this machine cannot sample the event '{}' ({})\n"
        "Virtual machines often have no hardware counters. cpu-clock, the default, works everywhere",
        event.name, error.message));
  }
  return explained(fmt::format(
      "cannot open the event '{}': {}\n'locus events' lists this machine's; some can only be counted, with "
      "'locus stat'",
      event.name, error.message));
}

}  // namespace locus::capture
