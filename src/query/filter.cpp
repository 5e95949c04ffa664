#include "query/filter.h"

#include <absl/container/flat_hash_map.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"
#include "query/labels.h"
#include "query/metric.h"
#include "query/symbols.h"

namespace locus::query {
namespace {

using profile::kNone;
using profile::Profile;
using profile::Sample;

bool any_matches(const std::vector<std::string>& patterns, std::string_view name) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return pattern == name || fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0;
  });
}

bool is_among(const std::vector<int64_t>& numbers, int64_t number) {
  return std::find(numbers.begin(), numbers.end(), number) != numbers.end();
}

// Keeps the samples whose property is accepted. `property_of` gives a small number, such as a thread's
// ID, so that each is judged once.
template <typename PropertyOf>
Result<void> keep(Profile& profile, std::string_view what, PropertyOf property_of,
                  const std::function<bool(uint32_t)>& accepts,
                  const std::function<std::string(uint32_t)>& label_of) {
  struct Verdict {
    bool accepted = false;
    uint64_t samples = 0;
  };
  absl::flat_hash_map<uint32_t, Verdict> verdicts;
  std::erase_if(profile.samples, [&](const Sample& sample) {
    const uint32_t property = property_of(sample);
    Verdict& verdict = verdicts[property];
    if (verdict.samples++ == 0) verdict.accepted = accepts(property);
    return !verdict.accepted;
  });
  if (!profile.samples.empty()) return {};

  absl::flat_hash_map<std::string, uint64_t> by_name;
  for (const auto& [property, verdict] : verdicts) by_name[label_of(property)] += verdict.samples;
  std::vector<std::pair<uint64_t, std::string>> ranked;
  for (const auto& [name, samples] : by_name) ranked.emplace_back(samples, name.empty() ? "(none)" : name);
  std::sort(ranked.rbegin(), ranked.rend());
  constexpr size_t kListed = 8;
  std::string list;
  for (size_t i = 0; i < std::min(ranked.size(), kListed); ++i)
    list += (i ? ", " : "") + printable(ranked[i].second);
  return fail("no sample matches the {} filter; there are samples for: {}{}", what, list,
              ranked.size() > kListed ? ", ..." : "");
}

Result<void> keep_tasks(Profile& profile, const Filter& filter) {
  using Thread = profile::Thread;
  using Process = profile::Process;
  const auto by_thread = [&](std::string_view what, auto accepts, auto label_of) {
    const auto on_thread = [&](auto function) {
      return [&profile, function](uint32_t id) {
        return function(profile.threads[id], profile.processes[profile.threads[id].process]);
      };
    };
    return keep(
        profile, what, [](const Sample& sample) { return sample.thread; }, on_thread(accepts),
        on_thread(label_of));
  };
  if (!filter.pids.empty()) {
    LOCUS_TRY(by_thread(
        "PID", [&](const Thread&, const Process& process) { return is_among(filter.pids, process.pid); },
        [](const Thread&, const Process& process) {
          return fmt::format("{} ({})", process.pid, process.name);
        }));
  }
  if (!filter.tids.empty()) {
    LOCUS_TRY(by_thread(
        "thread", [&](const Thread& thread, const Process&) { return is_among(filter.tids, thread.tid); },
        [](const Thread& thread, const Process&) {
          return fmt::format("{} ({})", thread.tid, thread.comm);
        }));
  }
  if (!filter.comms.empty()) {
    const auto accepts = [&](const Thread& thread, const Process& process) {
      return any_matches(filter.comms, thread.comm) || any_matches(filter.comms, process.name) ||
             (!thread.name.empty() && any_matches(filter.comms, thread.name));
    };
    LOCUS_TRY(by_thread("name", accepts, [](const Thread& thread, const Process&) { return thread.comm; }));
  }
  if (filter.containers.empty()) return {};
  const auto accepts = [&](const Thread&, const Process& process) {
    const auto is_start = [&](const std::string& start) { return process.container.starts_with(start); };
    return !process.container.empty() &&
           (any_matches(filter.containers, process.container) ||
            std::any_of(filter.containers.begin(), filter.containers.end(), is_start));
  };
  return by_thread("container", accepts,
                   [](const Thread&, const Process& process) { return process.container; });
}

Result<void> keep_label(Profile& profile, const std::string& key, const std::vector<std::string>& values) {
  const auto accepts = [&](uint32_t id) {
    return any_matches(values, label_value(profile.recordings[id], key));
  };
  return keep(
      profile, "label", [&](const Sample& sample) { return recording_of(profile, sample.thread); }, accepts,
      [&](uint32_t id) { return describe_labels(profile.recordings[id]); });
}

Result<void> keep_events(Profile& profile, const std::vector<std::string>& names) {
  const MetricTable table = find_metrics(profile);
  const auto label_of = [&](uint32_t event) { return table.metrics[table.of_event[event]].name; };
  // An ordinary user's "cpu-clock" may have been recorded as "cpu-clock:u".
  const auto is_exact = [&](const Metric& metric) { return any_matches(names, metric.name); };
  const bool exact = std::any_of(table.metrics.begin(), table.metrics.end(), is_exact);
  const auto accepts = [&](uint32_t event) {
    const std::string name = label_of(event);
    return any_matches(names, exact ? name : name.substr(0, name.rfind(':')));
  };
  return keep(
      profile, "event", [](const Sample& sample) { return sample.event; }, accepts, label_of);
}

Result<void> keep_images(Profile& profile, const std::vector<std::string>& names) {
  const auto image_of = [&](const Sample& sample) {
    return sample.stack == kNone ? kNone : profile.locations[profile.stacks[sample.stack].location].image;
  };
  const auto label_of = [&](uint32_t image) {
    return std::string(image == kNone ? "[unknown]" : short_image_name(profile.images[image].path));
  };
  const auto accepts = [&](uint32_t image) {
    if (any_matches(names, label_of(image))) return true;
    return image != kNone && (any_matches(names, profile.images[image].path) ||
                              any_matches(names, profile.images[image].build_id));
  };
  return keep(profile, "image", image_of, accepts, label_of);
}

Result<void> keep_functions(Profile& profile, const std::vector<std::string>& names) {
  const Symbols symbols(profile);
  std::vector<bool> wanted(symbols.size());
  for (const std::string& name : names) {
    LOCUS_ASSIGN(const std::vector<SymbolId> found, symbols.find(name));
    for (const SymbolId id : found) wanted[id] = true;
  }
  std::vector<bool> passes;
  for (const profile::StackNode& node : profile.stacks) {
    const std::span<const SymbolId> here = symbols.at(node.location);
    passes.push_back((node.caller != kNone && passes[node.caller]) ||
                     std::any_of(here.begin(), here.end(), [&](SymbolId id) { return wanted[id]; }));
  }
  std::erase_if(profile.samples,
                [&](const Sample& sample) { return sample.stack == kNone || !passes[sample.stack]; });
  if (profile.samples.empty()) return fail("'{}' is in no stack that the other filters leave", names.front());
  return {};
}

Result<void> keep_time(Profile& profile, uint64_t from_ns, uint64_t to_ns) {
  uint64_t first = profile::kForever;
  uint64_t last = 0;
  std::erase_if(profile.samples, [&](const Sample& sample) {
    first = std::min(first, sample.time_ns);
    last = std::max(last, sample.time_ns);
    return sample.time_ns < from_ns || sample.time_ns >= to_ns;
  });
  if (!profile.samples.empty()) return {};
  return fail("no sample matches the time filter; there are samples from {} to {}", format_duration(first),
              format_duration(last));
}

}  // namespace

Result<void> apply_filter(Profile& profile, const Filter& filter) {
  if (profile.samples.empty()) return {};
  if (!filter.events.empty()) LOCUS_TRY(keep_events(profile, filter.events));
  for (const auto& [key, values] : filter.labels) LOCUS_TRY(keep_label(profile, key, values));
  LOCUS_TRY(keep_tasks(profile, filter));
  if (!filter.cpus.empty()) {
    LOCUS_TRY(keep(
        profile, "CPU", [](const Sample& sample) { return sample.cpu; },
        [&](uint32_t cpu) { return is_among(filter.cpus, cpu); },
        [](uint32_t cpu) { return cpu == kNone ? "" : std::to_string(cpu); }));
  }
  if (filter.from_ns > 0 || filter.to_ns != profile::kForever)
    LOCUS_TRY(keep_time(profile, filter.from_ns, filter.to_ns));
  if (!filter.images.empty()) LOCUS_TRY(keep_images(profile, filter.images));
  if (!filter.functions.empty()) LOCUS_TRY(keep_functions(profile, filter.functions));
  return {};
}

void drop_inlined_frames(Profile& profile) {
  for (profile::Location& location : profile.locations) {
    if (location.frame_count <= 1) continue;
    location.first_frame += location.frame_count - 1;
    location.frame_count = 1;
  }
}

}  // namespace locus::query
