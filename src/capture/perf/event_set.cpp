#include "capture/perf/event_set.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace locus::capture {

EventSet::EventSet(Sampling sampling, const KernelFeatures& kernel, std::vector<int> cpus,
                   const RingSet& rings)
    : sampling_(std::move(sampling)), cpus_(std::move(cpus)), rings_(rings) {
  for (const host::EventSpec& event : sampling_.events) {
    if (event.is_clock() && !clock_event_) clock_event_ = static_cast<uint32_t>(attributes_.size());
    if (event.is_generic_hardware()) core_types_ = host::hybrid_core_types();
    attributes_.push_back(sampling_attributes(event, sampling_, kernel));
  }
  if (sampling_.off_cpu) attributes_.push_back(switch_attributes(sampling_, kernel));
  attributes_.push_back(side_band_attributes(kernel));
  attributes_.push_back(program_output_attributes(kernel));
  for (const perf_event_attr& attr : attributes_) {
    layouts_.push_back(RecordLayout::of(attr, static_cast<uint32_t>(layouts_.size())));
  }
  layouts_[side_band_layout()].side_band_only = true;
}

Result<void> EventSet::use_walker(KernelWalker& walker) {
  for (size_t cpu_index = 0; cpu_index < cpus_.size(); ++cpu_index) {
    // It counts nothing by itself: only the program writes to it.
    LOCUS_ASSIGN(OpenEvent output, open_one(walker_layout(), {}, cpu_index));
    LOCUS_TRY(walker.set_output(cpus_[cpu_index], output.fd.get()));
    open_.push_back(std::move(output));
  }
  program_ = walker.program();
  return {};
}

Result<void> EventSet::add_side_band(Scope scope) {
  return add(side_band_layout(), side_band_layout() + 1, scope);
}

Result<void> EventSet::add_samplers(Scope scope) { return add(0, side_band_layout(), scope); }

// An event of one kind of core exists only on those.
bool EventSet::runs_on_cpu(uint32_t layout, int cpu) const {
  if (layout >= sampling_.events.size()) return true;
  const std::vector<int>& cpus = sampling_.events[layout].cpus;
  return cpus.empty() || std::find(cpus.begin(), cpus.end(), cpu) != cpus.end();
}

Result<void> EventSet::add(uint32_t first_layout, uint32_t end_layout, Scope scope) {
  std::vector<OpenEvent> opened;
  for (uint32_t layout = first_layout; layout < end_layout; ++layout) {
    for (size_t cpu_index = 0; cpu_index < cpus_.size(); ++cpu_index) {
      if (!runs_on_cpu(layout, cpus_[cpu_index])) continue;
      LOCUS_ASSIGN(OpenEvent event, open_one(layout, scope, cpu_index));
      opened.push_back(std::move(event));
    }
  }
  for (OpenEvent& event : opened) {
    if (sampling_now_) ioctl(event.fd.get(), PERF_EVENT_IOC_ENABLE, 0);
    open_.push_back(std::move(event));
  }
  return {};
}

Result<EventSet::OpenEvent> EventSet::open_one(uint32_t layout, Scope scope, size_t cpu_index) {
  const bool is_side_band = layout == side_band_layout();
  const host::EventSpec spec =
      layout < sampling_.events.size()
          ? sampling_.events[layout]
          : host::EventSpec{"software", PERF_TYPE_SOFTWARE, attributes_[layout].config};
  const int cpu = cpus_[cpu_index];
  perf_event_attr attr = attributes_[layout];
  attr.inherit = scope.is_task();
  attr.config = host::config_on_cpu(spec, cpu, core_types_);
  auto event = open_event(attr, scope, cpu);
  if (!event && attr.config != attributes_[layout].config) {
    // Kernels that do not take a PMU in the config choose it by the CPU.
    attr.config = spec.config;
    event = open_event(attr, scope, cpu);
  }
  if (!event) return Failure(explain_open_failure(event.error(), spec, scope));

  const int ring = is_side_band ? rings_.side_band_ring(cpu_index) : rings_.sample_ring(cpu_index);
  uint64_t id = 0;
  if (ioctl(event->get(), PERF_EVENT_IOC_SET_OUTPUT, ring) != 0 ||
      ioctl(event->get(), PERF_EVENT_IOC_ID, &id) != 0) {
    return fail_errno("cannot connect the event '{}' to its ring", spec.name);
  }
  // An event that takes no program has its stacks copied.
  if (program_ >= 0 && layout < side_band_layout()) ioctl(event->get(), PERF_EVENT_IOC_SET_BPF, program_);
  layout_by_id_[id] = layout;
  return OpenEvent{std::move(*event), layout};
}

void EventSet::control_samplers(unsigned long request) {
  for (const OpenEvent& event : open_) {
    if (event.layout < side_band_layout()) ioctl(event.fd.get(), request, 0);
  }
}

void EventSet::start_sampling() {
  sampling_now_ = true;
  // A task that forks meanwhile can copy an event just before it is enabled. The second pass finds it.
  control_samplers(PERF_EVENT_IOC_ENABLE);
  control_samplers(PERF_EVENT_IOC_ENABLE);
}

void EventSet::stop_sampling() {
  sampling_now_ = false;
  control_samplers(PERF_EVENT_IOC_DISABLE);
}

const RecordLayout* EventSet::layout_of(uint64_t event_id) const {
  const auto found = layout_by_id_.find(event_id);
  return found == layout_by_id_.end() ? nullptr : &layouts_[found->second];
}

EventSet::Totals EventSet::read_totals() const {
  Totals totals;
  for (const OpenEvent& event : open_) {
    std::array<uint64_t, 2> values{};
    if (read(event.fd.get(), values.data(), sizeof values) <= 0) continue;
    const auto [count, lost] = values;
    (event.layout == side_band_layout() ? totals.lost_side_band : totals.lost_samples) += lost;
    if (event.layout != clock_event_) continue;
    totals.clock_ns += count;
    totals.lost_clock_samples += lost;
  }
  return totals;
}

}  // namespace locus::capture
