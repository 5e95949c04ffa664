#include "query/summary.h"

#include "query/dispatch.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/text.h"

namespace locus::query {
namespace {

using profile::kNone;

// By stack: the image of its outermost frame that the unwinder has reached, which a script's is not.
std::vector<profile::ImageId> find_root_images(const profile::Profile& profile) {
  std::vector<profile::ImageId> images;
  images.reserve(profile.stacks.size());
  std::vector<bool> has_native_frame;
  for (const profile::StackNode& node : profile.stacks) {
    const profile::Location& location = profile.locations[node.location];
    const bool is_known = node.caller != kNone && has_native_frame[node.caller];
    images.push_back(is_known ? images[node.caller] : location.image);
    has_native_frame.push_back(is_known || !is_script_frame(profile, location));
  }
  return images;
}

bool has_symbol(const profile::Profile& profile, const profile::Location& location) {
  return location.frame_count > 0 &&
         !profile.functions[profile.frames_of(location).front().function].synthetic;
}

// The samples of one event that have the same trouble.
struct Trouble {
  Amount amount;
  const profile::Sample* example = nullptr;

  void add(const profile::Sample& sample) {
    amount += amount_of(sample);
    if (example == nullptr) example = &sample;
  }
};

bool outweighs(const Amount& a, const Amount& b) {
  return std::tie(a.weight, a.samples) > std::tie(b.weight, b.samples);
}

void add_recordings(const std::vector<profile::Recording>& recordings, Summary& summary) {
  absl::flat_hash_set<std::string_view> notes;
  for (const profile::Recording& recording : recordings) {
    add_counters(summary.counters, recording.counters);
    summary.is_user_only = summary.is_user_only || recording.is_user_only;
    summary.finished = summary.finished && recording.finished;
    for (const std::string& note : recording.notes) {
      if (notes.insert(note).second) summary.notes.push_back(note);
    }
  }
}

Quality pool(const std::vector<EventSummary>& events) {
  Quality pooled;
  std::map<std::tuple<StackEnd, std::string_view, std::string_view>, size_t> index;
  for (const EventSummary& event : events) {
    for (size_t end = 0; end < pooled.stacks.size(); ++end) pooled.stacks[end] += event.quality.stacks[end];
    pooled.unnamed += event.quality.unnamed;
    for (const StackProblem& problem : event.quality.problems) {
      const auto [entry, is_new] =
          index.try_emplace({problem.end, problem.image, problem.advice.cause}, pooled.problems.size());
      if (is_new) pooled.problems.push_back({problem.end, problem.image, problem.advice});
      pooled.problems[entry->second].amount += problem.amount;
    }
  }
  std::stable_sort(pooled.problems.begin(), pooled.problems.end(),
                   [](const auto& a, const auto& b) { return a.amount.samples > b.amount.samples; });
  return pooled;
}

}  // namespace

Amount Quality::with_user_stack() const {
  Amount sum;
  for (size_t end = 0; end < stacks.size(); ++end) {
    if (static_cast<StackEnd>(end) != StackEnd::kernel_only) sum += stacks[end];
  }
  return sum;
}

Summarizer::EventTally& Summarizer::tally_of(const Metric& metric, const profile::Profile& part) {
  const auto [entry, is_new] = event_by_name_.try_emplace(metric.name, events_.size());
  if (is_new)
    events_.push_back({{{metric.name, metric.unit, metric.is_interval}, part.events[metric.events.front()]}});
  EventSummary& summary = events_[entry->second].summary;
  for (const profile::EventId id : metric.events) {
    if (summary.event && sampling_of(*summary.event) != sampling_of(part.events[id])) summary.event.reset();
  }
  return events_[entry->second];
}

void Summarizer::add(const profile::Profile& part) {
  const MetricTable table = find_metrics(part);
  const std::vector<profile::ImageId> root_images = find_root_images(part);
  std::vector<Quality> qualities(table.metrics.size());
  absl::flat_hash_map<std::tuple<uint32_t, StackEnd, CutCause, profile::ImageId>, Trouble> broken;
  absl::flat_hash_map<std::pair<uint32_t, profile::ImageId>, Trouble> unnamed;
  for (const profile::Sample& sample : part.samples) {
    const uint32_t metric = table.of_event[sample.event];
    qualities[metric].stacks[static_cast<size_t>(sample.end)] += amount_of(sample);
    const profile::Location* leaf =
        sample.stack == kNone ? nullptr : &part.locations[part.stacks[sample.stack].location];
    if (leaf == nullptr || !has_symbol(part, *leaf))
      unnamed[{metric, leaf ? leaf->image : kNone}].add(sample);
    if (sample.end == StackEnd::complete || sample.end == StackEnd::kernel_only) continue;
    const bool has_culprit = sample.end == StackEnd::no_unwind_info || sample.end == StackEnd::bad_frame;
    broken[{metric, sample.end, sample.cut, has_culprit && leaf ? root_images[sample.stack] : kNone}].add(
        sample);
  }

  for (size_t metric = 0; metric < table.metrics.size(); ++metric) {
    EventSummary& summary = tally_of(table.metrics[metric], part).summary;
    summary.metric.amount += table.metrics[metric].amount;
    for (size_t end = 0; end < kStackEndNames.size(); ++end)
      summary.quality.stacks[end] += qualities[metric].stacks[end];
  }
  const auto image_of = [&](profile::ImageId id) { return id == kNone ? nullptr : &part.images[id]; };
  const auto path_of = [&](profile::ImageId id) { return id == kNone ? "" : part.images[id].path; };
  for (const auto& [key, trouble] : broken) {
    const auto [metric, end, cut, image] = key;
    const Advice advice = explain_stack_end(end, cut, image_of(image),
                                            part.recordings[recording_of(part, trouble.example->thread)]);
    auto& problems = tally_of(table.metrics[metric], part).problems;
    problems.try_emplace({end, path_of(image), advice.cause}, StackProblem{end, path_of(image), advice})
        .first->second.amount += trouble.amount;
  }
  for (const auto& [key, trouble] : unnamed) {
    const auto [metric, image] = key;
    auto& by_path = tally_of(table.metrics[metric], part).unnamed;
    by_path
        .try_emplace(path_of(image),
                     UnnamedCode{path_of(image), image == kNone ? "" : part.images[image].build_id,
                                 remedy_for_names(image_of(image))})
        .first->second.amount += trouble.amount;
  }
  count_tasks(part);
}

void Summarizer::count_tasks(const profile::Profile& part) {
  ++part_count_;
  std::vector<uint8_t> sampled(part.threads.size());
  for (const profile::Sample& sample : part.samples) sampled[sample.thread] = 1;
  for (size_t id = 0; id < sampled.size(); ++id) {
    if (sampled[id] == 0) continue;
    const profile::Thread& thread = part.threads[id];
    const profile::Process& process = part.processes[thread.process];
    const std::string& series = part.recordings[process.recording].series;
    const std::string identity =
        joins_parts_ && !series.empty()
            ? fmt::format("{} {} {} {}", series, process.pid, process.start_ns, process.name)
            : fmt::format("{} {}", part_count_, thread.process);
    processes_.insert(std::hash<std::string>()(identity));
    threads_.insert(std::hash<std::string>()(fmt::format("{} {}", thread.tid, identity)));
  }
}

Summary Summarizer::finish(const std::vector<profile::Recording>& recordings) const {
  Summary summary{.processes = processes_.size(), .threads = threads_.size()};
  add_recordings(recordings, summary);
  for (const EventTally& tally : events_) {
    EventSummary& event = summary.events.emplace_back(tally.summary);
    Quality& quality = event.quality;
    for (const auto& [key, problem] : tally.problems) quality.problems.push_back(problem);
    std::stable_sort(quality.problems.begin(), quality.problems.end(),
                     [](const auto& a, const auto& b) { return outweighs(a.amount, b.amount); });
    for (const auto& [path, code] : tally.unnamed) {
      quality.unnamed += code.amount;
      if (outweighs(code.amount, quality.most_unnamed.amount)) quality.most_unnamed = code;
    }
    summary.samples += event.metric.amount.samples;
    if (event.metric.amount.weight != UINT64_MAX) continue;
    summary.notes.push_back(
        fmt::format("the periods of {} add up to more than 64 bits hold, so its weights and shares are wrong",
                    event.metric.name));
  }
  summary.pooled = pool(summary.events);
  return summary;
}

void add_counters(profile::Counters& sum, const profile::Counters& more) {
  sum.lost += more.lost;
  sum.lost_records += more.lost_records;
  sum.throttles += more.throttles;
  sum.outside += more.outside;
  sum.unsampled_ns += more.unsampled_ns;
  sum.unread_scripts += more.unread_scripts;
  sum.lost_frees += more.lost_frees;
  sum.closed_programs += more.closed_programs;
  sum.unwound_in_kernel += more.unwound_in_kernel;
  sum.exited_tasks += more.exited_tasks;
  sum.duration_ns += more.duration_ns;
}

Summary summarize(const profile::Profile& profile) {
  Summarizer summarizer;
  summarizer.add(profile);
  return summarizer.finish(profile.recordings);
}

}  // namespace locus::query
