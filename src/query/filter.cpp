#include "query/filter.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/text.h"
#include "query/commands.h"
#include "query/heap.h"
#include "query/labels.h"
#include "query/metric.h"
#include "query/symbols.h"

namespace locus::query {
namespace {

using profile::kNone;
using profile::Profile;
using profile::Sample;

bool any_matches(const std::vector<std::string>& patterns, std::string_view name) {
  return std::ranges::any_of(patterns,
                             [&](const std::string& pattern) { return matches_glob(pattern, name); });
}

// As a report shows it: whole, with fewer arguments, or with a part cut out.
bool has_title(const std::vector<std::string>& patterns, const profile::Process& process,
               const Commands& commands) {
  if (process.command.empty()) return false;
  const std::array titles = {command_line(process), commands.shorten(process), process.command[0]};
  return std::ranges::any_of(titles, [&](const std::string& title) {
    const std::string shown = printable(trim(title));
    return any_matches(patterns, shown) || std::ranges::any_of(patterns, [&](const std::string& each) {
             return matches_elided(each, shown);
           });
  });
}

bool is_among(const std::vector<int64_t>& numbers, int64_t number) {
  return std::find(numbers.begin(), numbers.end(), number) != numbers.end();
}

constexpr std::string_view kTime = "time";

std::string list_largest(const std::map<std::string, uint64_t>& samples_by_name) {
  std::vector<std::pair<uint64_t, std::string>> ranked;
  ranked.reserve(samples_by_name.size());
  for (const auto& [name, samples] : samples_by_name)
    ranked.emplace_back(samples, name.empty() ? "(none)" : name);
  std::sort(ranked.rbegin(), ranked.rend());
  constexpr size_t kListed = 8;
  std::string list;
  for (size_t i = 0; i < std::min(ranked.size(), kListed); ++i)
    list += (i ? ", " : "") + printable(ranked[i].second);
  return list + (ranked.size() > kListed ? ", ..." : "");
}

// A time of the filter on the clock of a recording that starts `shift_ns` later.
uint64_t shifted(uint64_t time_ns, uint64_t shift_ns) {
  return time_ns == profile::kForever ? time_ns : time_ns - std::min(time_ns, shift_ns);
}

}  // namespace

SampleFilter::SampleFilter(Filter filter, Shape shape)
    : filter_(std::move(filter)), operations_(filter_.operations, shape) {}

SampleFilter::Outcome& SampleFilter::next_outcome(std::string_view what) {
  if (next_outcome_ == outcomes_.size()) outcomes_.push_back({std::string(what)});
  return outcomes_[next_outcome_++];
}

// Keeps the samples whose property is accepted. `property_of` gives a small number, such as a thread's
// ID, so that each is judged once.
template <typename PropertyOf>
void SampleFilter::keep(Profile& part, std::string_view what, PropertyOf property_of,
                        const std::function<bool(uint32_t)>& accepts,
                        const std::function<std::string(uint32_t)>& label_of) {
  constexpr size_t kMostOffers = 10'000;
  struct Verdict {
    bool accepted = false;
    uint64_t samples = 0;
  };
  Outcome& outcome = next_outcome(what);
  outcome.seen += part.samples.size();
  absl::flat_hash_map<uint32_t, Verdict> verdicts;
  std::erase_if(part.samples, [&](const Sample& sample) {
    const uint32_t property = property_of(sample);
    const auto [entry, is_new] = verdicts.try_emplace(property);
    if (is_new) entry->second.accepted = accepts(property);
    ++entry->second.samples;
    return !entry->second.accepted;
  });
  outcome.kept += part.samples.size();
  if (outcome.kept > 0 || outcome.offers.size() > kMostOffers) return;
  for (const auto& [property, verdict] : verdicts) outcome.offers[label_of(property)] += verdict.samples;
}

void SampleFilter::keep_tasks(Profile& part) {
  using Thread = profile::Thread;
  using Process = profile::Process;
  const auto by_thread = [&](std::string_view what, auto accepts, auto label_of) {
    const auto on_thread = [&](auto function) {
      return [&part, function](uint32_t id) {
        return function(part.threads[id], part.processes[part.threads[id].process]);
      };
    };
    keep(
        part, what, [](const Sample& sample) { return sample.thread; }, on_thread(accepts),
        on_thread(label_of));
  };
  if (!filter_.pids.empty()) {
    by_thread(
        "PID", [&](const Thread&, const Process& process) { return is_among(filter_.pids, process.pid); },
        [](const Thread&, const Process& process) {
          return fmt::format("{} ({})", process.pid, process.name);
        });
  }
  if (!filter_.tids.empty()) {
    by_thread(
        "thread", [&](const Thread& thread, const Process&) { return is_among(filter_.tids, thread.tid); },
        [](const Thread& thread, const Process&) { return fmt::format("{} ({})", thread.tid, thread.comm); });
  }
  if (!filter_.comms.empty()) {
    const Commands commands(part);
    const auto accepts = [&](const Thread& thread, const Process& process) {
      return any_matches(filter_.comms, thread.comm) || any_matches(filter_.comms, process.name) ||
             (!thread.name.empty() && any_matches(filter_.comms, thread.name)) ||
             has_title(filter_.comms, process, commands);
    };
    by_thread("name", accepts, [](const Thread& thread, const Process&) { return thread.comm; });
  }
  if (filter_.containers.empty()) return;
  const auto accepts = [&](const Thread&, const Process& process) {
    const auto is_start = [&](const std::string& start) { return process.container.starts_with(start); };
    return !process.container.empty() &&
           (any_matches(filter_.containers, process.container) ||
            std::any_of(filter_.containers.begin(), filter_.containers.end(), is_start));
  };
  by_thread("container", accepts, [](const Thread&, const Process& process) { return process.container; });
}

void SampleFilter::keep_labels(Profile& part) {
  if (!filter_.hosts.empty()) {
    keep(
        part, "host", [&](const Sample& sample) { return recording_of(part, sample.thread); },
        [&](uint32_t id) { return any_matches(filter_.hosts, part.recordings[id].host); },
        [&](uint32_t id) { return part.recordings[id].host; });
  }
  for (const auto& label : filter_.labels) {
    keep(
        part, "label", [&](const Sample& sample) { return recording_of(part, sample.thread); },
        [&](uint32_t id) { return any_matches(label.second, label_value(part.recordings[id], label.first)); },
        [&](uint32_t id) { return describe_labels(part.recordings[id]); });
  }
}

// A thread that is asked for by its name or its work is never taken for idle.
void SampleFilter::add_wall(Profile& part) {
  const bool keeps_idle = filter_.keeps_idle_threads || !filter_.tids.empty() || !filter_.comms.empty() ||
                          filter_.operations.asks_for_functions();
  idle_threads_ += add_wall_event(part, keeps_idle, filter_.pids);
}

// An ordinary user's "cpu-clock" may have been recorded as "cpu-clock:u". That passes unless some profile
// has the exact name.
void SampleFilter::keep_events(Profile& part) {
  const MetricTable table = find_metrics(part);
  const auto label_of = [&](uint32_t event) { return table.metrics[table.of_event[event]].name; };
  const auto is_exact = [&](const Metric& metric) { return any_matches(filter_.events, metric.name); };
  if (std::any_of(table.metrics.begin(), table.metrics.end(), is_exact)) has_exact_event_ = true;
  has_live_blocks_ |= std::ranges::any_of(table.metrics, [&](const Metric& metric) {
    return is_of_live_blocks(metric.name) && is_exact(metric);
  });
  if (has_exact_event_ && kept_inexact_event_) needs_restart_ = true;
  const auto accepts = [&](uint32_t event) {
    const std::string name = label_of(event);
    return any_matches(filter_.events, has_exact_event_ ? name : name.substr(0, name.rfind(':')));
  };
  keep(
      part, "event", [](const Sample& sample) { return sample.event; }, accepts, label_of);
  if (!has_exact_event_ && !part.samples.empty()) kept_inexact_event_ = true;
}

void SampleFilter::keep_images(Profile& part) {
  const auto image_of = [&](const Sample& sample) {
    return sample.stack == kNone ? kNone : part.locations[part.stacks[sample.stack].location].image;
  };
  const auto label_of = [&](uint32_t image) {
    return std::string(image == kNone ? "[unknown]" : short_image_name(part.images[image].path));
  };
  const auto accepts = [&](uint32_t image) {
    if (any_matches(filter_.images, label_of(image))) return true;
    return image != kNone && (any_matches(filter_.images, part.images[image].path) ||
                              any_matches(filter_.images, part.images[image].build_id));
  };
  keep(part, "image", image_of, accepts, label_of);
}

void SampleFilter::keep_time(Profile& part, std::span<const uint64_t> shifts) {
  Outcome& outcome = next_outcome(kTime);
  outcome.seen += part.samples.size();
  keep_samples(part, [&](Sample& sample) {
    const uint64_t shift = shifts.empty() ? 0 : shifts[recording_of(part, sample.thread)];
    first_ns_ = std::min(first_ns_, sample.time_ns + shift);
    last_ns_ = std::max(last_ns_, end_of(part, sample) + shift);
    return clip(part, sample, shifted(filter_.from_ns, shift), shifted(filter_.to_ns, shift));
  });
  outcome.kept += part.samples.size();
}

void SampleFilter::apply(Profile& part, std::span<const uint64_t> shifts) {
  next_outcome_ = 0;
  if (std::ranges::count(filter_.events, kWallEvent) > 0) add_wall(part);
  if (!filter_.events.empty()) keep_events(part);
  keep_labels(part);
  keep_tasks(part);
  if (!filter_.cpus.empty()) {
    keep(
        part, "CPU", [](const Sample& sample) { return sample.cpu; },
        [&](uint32_t cpu) { return is_among(filter_.cpus, cpu); },
        [](uint32_t cpu) { return cpu == kNone ? "" : std::to_string(cpu); });
  }
  if (filter_.has_time_range()) keep_time(part, shifts);
  if (!filter_.images.empty()) keep_images(part);
  operations_.apply(part);
}

bool SampleFilter::may_pass(const profile::Recording& recording, uint64_t end_ns, uint64_t shift_ns) const {
  if (!filter_.hosts.empty() && !any_matches(filter_.hosts, recording.host)) return false;
  for (const auto& [key, values] : filter_.labels) {
    if (!any_matches(values, label_value(recording, key))) return false;
  }
  return recording.begin_ns < shifted(filter_.to_ns, shift_ns) && end_ns > shifted(filter_.from_ns, shift_ns);
}

void SampleFilter::restart() {
  outcomes_.clear();
  operations_.restart();
  idle_threads_ = {};
  kept_inexact_event_ = false;
  needs_restart_ = false;
}

Result<void> SampleFilter::check_outcomes() const {
  if (!has_live_blocks_ && !filter_.events.empty() &&
      std::ranges::all_of(filter_.events, is_of_live_blocks)) {
    return fail(
        "no frees were seen, so nothing is known of what is live or leaks\n"
        "Launch a dynamically linked native program under 'locus record --alloc'; 'locus info' has this "
        "recording's notes");
  }
  for (const Outcome& outcome : outcomes_) {
    if (outcome.seen == 0) break;
    if (outcome.kept > 0) continue;
    if (has_live_blocks_ && (outcome.what == "event" || outcome.what == kTime)) break;
    if (outcome.what == "event" && std::ranges::count(filter_.events, kWallEvent) > 0)
      return fail("wall time needs waits, and this profile has none\nRecord with --wall");
    if (outcome.what == kTime) {
      return fail("no sample matches the time filter; there are samples from {} to {}",
                  format_duration(first_ns_), format_duration(last_ns_));
    }
    return fail("no sample matches the {} filter; there are samples for: {}", outcome.what,
                list_largest(outcome.offers));
  }
  return {};
}

Result<Filtered> SampleFilter::finish() const {
  LOCUS_TRY(check_outcomes());
  LOCUS_TRY(operations_.check());
  return Filtered{idle_threads_, operations_.matches()};
}

Result<Filtered> apply_filter(Profile& profile, const Filter& filter, const Shape& shape) {
  SampleFilter sample_filter(filter, shape);
  sample_filter.apply(profile);
  return sample_filter.finish();
}

}  // namespace locus::query
