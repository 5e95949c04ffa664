#include "capture/perf/event_set.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

namespace locus::capture {

EventSet::EventSet(Sampling sampling, const KernelFeatures& kernel, std::vector<int> cpus, RingSet& rings,
                   const WaitSource& waits)
    : sampling_(std::move(sampling)), cpus_(std::move(cpus)), rings_(rings) {
  for (const host::EventSpec& event : sampling_.events) {
    if (event.is_clock() && !clock_event_) clock_event_ = static_cast<uint32_t>(attributes_.size());
    if (event.is_for_any_core()) core_types_ = host::hybrid_core_types();
    attributes_.push_back(sampling_attributes(event, sampling_, kernel));
  }
  for (const perf_event_attr& attr : waits.attributes(kernel)) attributes_.push_back(attr);
  side_band_layout_ = static_cast<uint32_t>(attributes_.size());
  attributes_.push_back(side_band_attributes(kernel));
  attributes_.push_back(program_output_attributes(kernel));
  attributes_.push_back(switch_record_attributes());
  attributes_.insert(attributes_.end(), 2, copying_output_attributes(sampling_, kernel));
  attributes_[short_copy_layout()].sample_stack_user =
      std::min(sampling_.stack_size, KernelWalker::kShortCopy);
  attributes_.insert(attributes_.end(), 2, breakpoint_attributes(sampling_, kernel));
  for (const perf_event_attr& attr : attributes_) {
    layouts_.push_back(RecordLayout::of(attr, static_cast<uint32_t>(layouts_.size())));
  }
  layouts_[side_band_layout()].side_band_only = true;
}

Result<void> EventSet::use_walker(KernelWalker& walker) {
  walker_ = &walker;
  return add(kWalkerOutput, {});
}

Result<void> EventSet::filter_for(int32_t pid) {
  if (walker_ == nullptr) return fail("only the bpf engine has a filter");
  LOCUS_TRY(walker_->keep_only_family_of(pid));
  is_filtered_ = true;
  return {};
}

bool EventSet::filter_for_waiters() {
  is_filtered_ = walker_ != nullptr && sampling_.wall;
  if (is_filtered_) walker_->keep_only_waiters();
  return is_filtered_;
}

void EventSet::set_watched_functions(std::span<const RuntimeAddress> functions) {
  for (size_t index = 0; index < 2; ++index)
    attributes_[copying_layout() + 1 + index].bp_addr = functions[index].value;
}

EventSet::Kind EventSet::kind_of(uint32_t layout) const {
  if (layout > copying_layout()) return kWatchedCalls;
  if (layout == walker_layout() + 1) return kSwitchRecords;
  if (layout >= side_band_layout()) return layout == side_band_layout() ? kSideBand : kWalkerOutput;
  if (layout == sampling_.off_cpu_event() + 2) return kWakersAnywhere;
  if (layout >= sampling_.events.size()) return kOtherSamplers;
  const host::EventSpec& event = sampling_.events[layout];
  // At a frequency, a software event starts with a period of 1. A tracepoint takes no program.
  const bool is_periodic = event.type == PERF_TYPE_SOFTWARE
                               ? event.is_clock() || sampling_.period > 1
                               : event.type != PERF_TYPE_TRACEPOINT && event.type != PERF_TYPE_BREAKPOINT;
  return is_periodic ? kPeriodic : kOtherSamplers;
}

bool EventSet::has_whole_cpu_events() const { return !std::ranges::all_of(open_, &OpenEvent::follows_task); }

Result<void> EventSet::renew_cpu(int cpu, const std::function<Result<void>(bool)>& cover) {
  const auto index = static_cast<size_t>(std::ranges::find(cpus_, cpu) - cpus_.begin());
  const bool is_new = index == cpus_.size();
  if (is_new) {
    LOCUS_TRY(rings_.add_cpu(cpu));
    cpus_.push_back(cpu);
    if (!core_types_.empty()) core_types_ = host::hybrid_core_types();
  }
  std::erase_if(open_, [&](const OpenEvent& event) {
    const bool is_off = event.cpu_index == index && !event.follows_task;
    if (is_off) add_to_totals(event, of_closed_events_);
    return is_off;
  });
  only_cpu_ = index;
  Result<void> covered =
      add(walker_ != nullptr ? kWalkerOutput : 0, {}).and_then([&] { return cover(is_new); });
  std::ignore = add(kWakersAnywhere, {});
  only_cpu_.reset();
  return covered;
}

// An event of one kind of core exists only on those.
bool EventSet::runs_on_cpu(uint32_t layout, int cpu) const {
  if (layout == sampling_.off_cpu_event() && sampling_.wall && walker_ != nullptr)
    return walker_->switch_program() >= 0;
  if (layout == copying_layout()) return sampling_.wall;
  if (layout >= sampling_.events.size()) return true;
  const std::vector<int>& cpus = sampling_.events[layout].cpus;
  return cpus.empty() || std::find(cpus.begin(), cpus.end(), cpu) != cpus.end();
}

Result<void> EventSet::add(unsigned kinds, Scope scope) {
  std::vector<OpenEvent> opened;
  for (size_t cpu_index = 0; cpu_index < cpus_.size(); ++cpu_index) {
    if (only_cpu_.value_or(cpu_index) != cpu_index) continue;
    std::map<uint32_t, int> leaders;  // by group
    for (uint32_t layout = 0; layout < layouts_.size(); ++layout) {
      if ((kinds & kind_of(layout)) == 0 || !runs_on_cpu(layout, cpus_[cpu_index])) continue;
      const uint32_t group = layout < sampling_.events.size() ? sampling_.events[layout].group : 0;
      LOCUS_ASSIGN(OpenEvent event,
                   open_one(layout, scope, cpu_index, leaders.contains(group) ? leaders[group] : -1));
      if (group != 0) leaders.try_emplace(group, event.fd.get());
      opened.push_back(std::move(event));
    }
  }
  for (OpenEvent& event : opened) {
    if (!signalled_.empty()) connect_signal(event);
    if (sampling_now_) ioctl(event.fd.get(), PERF_EVENT_IOC_ENABLE, 0);
    open_.push_back(std::move(event));
  }
  return {};
}

Result<EventSet::OpenEvent> EventSet::open_one(uint32_t layout, Scope scope, size_t cpu_index, int leader) {
  const bool is_side_band = layout == side_band_layout();
  const host::EventSpec spec = layout < sampling_.events.size()
                                   ? sampling_.events[layout]
                                   : host::EventSpec{layout > copying_layout() ? "AllocTracer" : "software",
                                                     attributes_[layout].type, attributes_[layout].config};
  const int cpu = cpus_[cpu_index];
  perf_event_attr attr = attributes_[layout];
  attr.inherit = scope.is_task();
  // A member runs whenever its leader does.
  if (leader >= 0) attr.disabled = 0;
  auto event = open_core_event(attr, spec.is_for_any_core() ? host::core_type_of(cpu, core_types_) : nullptr,
                               scope, cpu, leader);
  if (!event) return Failure(explain_open_failure(event.error(), spec, scope));

  if (!spec.filter.empty() && ioctl(event->get(), PERF_EVENT_IOC_SET_FILTER, spec.filter.c_str()) != 0)
    return fail_errno("the event '{}' takes no filter", spec.name);

  const int ring = is_side_band ? rings_.side_band_ring(cpu_index) : rings_.sample_ring(cpu_index);
  uint64_t id = 0;
  if (ioctl(event->get(), PERF_EVENT_IOC_SET_OUTPUT, ring) != 0 ||
      ioctl(event->get(), PERF_EVENT_IOC_ID, &id) != 0) {
    return fail_errno("cannot connect the event '{}' to its ring", spec.name);
  }
  if (kind_of(layout) == kWalkerOutput) {
    using enum KernelWalker::Output;
    LOCUS_TRY(walker_->set_output(cpu, event->get(),
                                  layout == walker_layout()    ? plain
                                  : layout == copying_layout() ? copy
                                                               : short_copy));
  }
  const bool only_notes_time = sampling_.wall && layout == sampling_.off_cpu_event();
  // An event that takes no program has its stacks copied, but then it has no filter either.
  if (walker_ != nullptr && layout < side_band_layout() &&
      ioctl(event->get(), PERF_EVENT_IOC_SET_BPF,
            only_notes_time ? walker_->switch_program() : walker_->program()) != 0 &&
      (only_notes_time || (is_filtered_ && !scope.is_task()))) {
    return fail_errno("the event '{}' takes no filter", spec.name);
  }
  const std::lock_guard lock(layouts_mutex_);
  layout_by_id_[id] = layout;
  return OpenEvent{std::move(*event), layout, cpu_index, scope.is_task()};
}

// With O_ASYNC, the kernel signals every overflow of the event and of those that inherit from it.
void EventSet::connect_signal(const OpenEvent& event) const {
  if (event.layout >= (signals_waits_ ? side_band_layout() : sampling_.events.size()) ||
      kind_of(event.layout) == kWakersAnywhere)
    return;
  const bool is_on = event.cpu_index < signalled_.size();
  if (is_on) {
    const f_owner_ex owner{F_OWNER_TID, signalled_[event.cpu_index]};
    fcntl(event.fd.get(), F_SETOWN_EX, &owner);
    fcntl(event.fd.get(), F_SETSIG, signal_);
  }
  fcntl(event.fd.get(), F_SETFL, is_on ? O_ASYNC : 0);
}

void EventSet::signal_samples(std::vector<int32_t> tids, int signal, bool for_waits) {
  signalled_ = std::move(tids);
  signal_ = signal;
  signals_waits_ |= for_waits;
  for (const OpenEvent& event : open_) connect_signal(event);
}

std::optional<RecordLayout> EventSet::copy_layout_of(uint64_t event_id) const {
  const std::lock_guard lock(layouts_mutex_);
  const RecordLayout* layout = layout_of(event_id);
  return layout == nullptr ? std::nullopt : std::optional(*layout);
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

void EventSet::add_to_totals(const OpenEvent& event, Totals& totals) const {
  std::array<uint64_t, 2> values{};
  if (read(event.fd.get(), values.data(), sizeof values) <= 0) return;
  const auto [count, lost] = values;
  (event.layout == side_band_layout() ? totals.lost_side_band : totals.lost_samples) += lost;
  if (event.layout != clock_event_) return;
  if (event.follows_task || !is_filtered_) totals.clock_ns += count;
  totals.lost_clock_samples += lost;
}

EventSet::Totals EventSet::read_totals() const {
  Totals totals = of_closed_events_;
  for (const OpenEvent& event : open_) add_to_totals(event, totals);
  return totals;
}

}  // namespace locus::capture
