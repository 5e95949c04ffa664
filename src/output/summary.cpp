#include "output/summary.h"

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "elf/debian_package.h"
#include "output/layout.h"
#include "query/heap.h"
#include "query/labels.h"
#include "query/symbols.h"

namespace locus::output {
namespace {

using profile::Profile;
using query::Summary;

std::string describe_sampling(const profile::Event& event) {
  if (event.frequency != 0) return fmt::format(" at {} Hz", with_commas(event.frequency));
  if (event.period == 0 || event.is_interval) return "";
  if (event.unit == profile::Unit::bytes) return " every " + format_memory(event.period);
  return fmt::format(" every {}{}", with_commas(event.period),
                     event.unit == profile::Unit::count ? "" : " ns");
}

uint64_t size_of(const query::Amount& amount, const query::EventSummary& event) {
  return event.metric.weigh(amount, query::Weighting::period);
}

// Writes the summary as labelled paragraphs.
class SummaryText {
 public:
  SummaryText(const Profile& profile, const Summary& summary, size_t width, Sink& out)
      : profile_(profile), summary_(summary), width_(width), out_(out) {}

  void write(bool in_full) {
    if (profile_.is_summed_by_server()) {
      line("Recorded", profile_.recordings.front().target);
    } else if (in_full || profile_.recordings.size() == 1) {
      for (const profile::Recording& each : profile_.recordings) recording(each, in_full);
    } else {
      line("Recorded", fmt::format("{} recordings, the first of {}", profile_.recordings.size(),
                                   profile_.recordings.front().target));
    }
    samples();
    losses();
    for (const query::EventSummary& event : summary_.events) stacks(event, in_full);
    for (const query::EventSummary& event : summary_.events) names(event, in_full);
    if (summary_.filtered.idle.time_ns > 0) line("Idle", describe_idle_threads(summary_.filtered.idle));
    for (const query::Match& match : summary_.filtered.matches) line("Matched", describe_match(match));
    for (const std::string& note : summary_.notes) {
      std::string_view label = "Note";
      for (const std::string_view part : split(note, '\n')) line(std::exchange(label, ""), std::string(part));
    }
  }

 private:
  void line(std::string_view label, const std::string& text) {
    const bool continues = label.empty() || label == last_label_;
    write_wrapped(out_, fmt::format("{:<10}", continues ? "" : label), printable(text), width_);
    if (label != "Note" && label != "Recorded" && !label.empty()) last_label_ = label;
  }

  // With one event there is no need to name it.
  std::string prefix_of(const query::EventSummary& event) const {
    return summary_.events.size() > 1 ? event.metric.name + ": " : "";
  }

  void recording(const profile::Recording& recording, bool in_full) {
    std::string how = format_duration(recording.counters.duration_ns);
    if (!recording.host.empty()) how += " on " + recording.host;
    const size_t room = std::clamp<size_t>(width_, 60, 200) - 13;
    const std::string target = printable(recording.target.empty() ? "an unknown target" : recording.target);
    line("Recorded",
         fmt::format("{} ({})",
                     in_full ? target : elide(target, std::max(room - std::min(room, how.size()), room / 2)),
                     how));
    if (recording.start_unix_ns != 0 && (in_full || !recording.series.empty()))
      line("", "started " + format_local_time(recording.start_unix_ns + recording.begin_ns));
    if (!recording.labels.empty()) line("", "labels " + query::describe_labels(recording));
    if (!in_full) return;
    line("", fmt::format("Linux {}, {}, {}", recording.kernel_release, recording.arch,
                         count_of(recording.cpus, "CPU", "CPUs")));
    line("", fmt::format("locus {}, engine {}, call graph {}", recording.recorder_version, recording.engine,
                         recording.call_graph));
  }

  void samples() {
    for (const query::EventSummary& event : summary_.events) {
      const query::Metric& metric = event.metric;
      std::string text = fmt::format("{} of {}", with_commas(metric.amount.samples), metric.name);
      if (event.event) text += describe_sampling(*event.event);
      if (metric.amount.samples > 0) {
        text += fmt::format(" = {}{}", format_weight(metric, metric.amount.weight),
                            metric.unit == profile::Unit::count ? " events" : "");
      }
      if (summary_.events.size() == 1 && summary_.samples > 0) text += ", " + tasks();
      line("Samples", text);
    }
    if (summary_.events.size() > 1 && summary_.samples > 0) line("Samples", tasks());
    if (summary_.samples == 0) line("Samples", "the profile is empty" + std::string(why_empty()));
  }

  std::string_view why_empty() const {
    const profile::Counters& counters = summary_.counters;
    if (counters.lost + counters.outside + counters.closed_programs > 0 ||
        counters.unsampled_ns > 10 * kMillisecond)
      return "";
    return clock() != nullptr
               ? ": its target hardly ran. Record for longer, or at a higher rate (-F)"
               : ": its events hardly occurred. Record for longer, or with a shorter period (-c)";
  }

  const query::EventSummary* clock() const {
    const auto found = std::find_if(summary_.events.begin(), summary_.events.end(),
                                    [](const query::EventSummary& event) { return event.metric.is_clock(); });
    return found == summary_.events.end() ? nullptr : &*found;
  }

  std::string why_unsampled() const {
    const query::EventSummary* event = clock();
    // Every task leaves part of a period unsampled, which needs no remedy.
    if (event == nullptr || summary_.counters.unsampled_ns <= event->metric.amount.weight / 50) return "";
    const query::Amount& sampled = event->metric.amount;
    uint64_t period = sampled.weight / std::max<uint64_t>(sampled.samples, 1);
    if (event->event)
      period = event->event->frequency != 0 ? kSecond / event->event->frequency : event->event->period;
    std::string text;
    for (const query::Advice& advice :
         query::explain_unsampled(summary_.counters, period, summary_.is_user_only))
      text += fmt::format("{} {}; {}", text.empty() ? ":" : ". Also,", advice.cause, advice.remedy);
    return text;
  }

  std::string tasks() const {
    if (profile_.is_summed_by_server()) return "summed by the minute";
    return fmt::format("in {} of {}", count_of(summary_.threads, "thread", "threads"),
                       count_of(summary_.processes, "process", "processes"));
  }

  void losses() {
    const profile::Counters& counters = summary_.counters;
    const auto report = [&](const std::string& text) { line("Losses", text); };
    if (counters.lost > 0) {
      report(fmt::format(
          "{} lost ({}) while the recorder fell behind: use a lower rate (-F) or a smaller --stack-size",
          count_of(counters.lost, "sample", "samples"),
          format_share(counters.lost, counters.lost + summary_.samples)));
    }
    if (counters.lost_records > 0) {
      report(count_of(counters.lost_records, "mapping or process event", "mapping or process events") +
             " lost: some code may have no name");
    }
    if (counters.lost_frees > 0)
      report(count_of(counters.lost_frees, "free", "frees") + " lost: those blocks look live");
    if (counters.unsampled_ns > 0)
      report(
          fmt::format("{} of CPU time unsampled{}", format_duration(counters.unsampled_ns), why_unsampled()));
    if (counters.throttles > 0) {
      report(fmt::format("the kernel paused sampling {}: use a lower rate (-F)",
                         count_of(counters.throttles, "time", "times")));
    }
    if (counters.outside > 0) {
      report(count_of(counters.outside, "sample", "samples") +
             " of tasks outside the recorder's PID namespace: record on the host to see them");
    }
    if (counters.unread_scripts > 0) {
      // A few are always caught in the middle of a call, or before their interpreter is known.
      const bool are_many = counters.unread_scripts > summary_.samples / 20;
      report(fmt::format("script frames not read in {}{}",
                         count_of(counters.unread_scripts, "sample", "samples"),
                         are_many ? ": they had over 1,024, or their threads ran on too soon (record as "
                                    "root, or with --engine ptrace)"
                                  : ""));
    }
    if (!summary_.finished) report("the recorder did not close the file, so its end may be missing");
    if (last_label_ != "Losses") report("none");
  }

  void stacks(const query::EventSummary& event, bool in_full) {
    if (event.metric.amount.samples == 0 || (!in_full && query::is_of_live_blocks(event.metric.name))) return;
    const query::Quality& quality = event.quality;
    const uint64_t possible = size_of(quality.with_user_stack(), event);
    const uint64_t kernel_only = quality.ending(StackEnd::kernel_only).samples;
    std::string text =
        possible > 0 ? format_share(size_of(quality.ending(StackEnd::complete), event), possible) + " whole"
                     : "";
    if (kernel_only > 0) {
      text += fmt::format("{}{} with only a kernel stack", possible > 0 ? ", besides " : "",
                          count_of(kernel_only, "sample", "samples"));
    }
    line("Stacks", prefix_of(event) + text);
    const size_t most = in_full ? 20 : 3;
    size_t shown = 0;
    uint64_t rest = 0;
    for (const query::StackProblem& problem : quality.problems) {
      const uint64_t size = size_of(problem.amount, event);
      if (shown == most || (!in_full && shown > 0 && size < possible / 200)) {
        rest += size;
        continue;
      }
      ++shown;
      line("", fmt::format("{} {}: {}{}{}", format_share(size, possible), name_of(problem.end),
                           problem.advice.cause, problem.advice.remedy.empty() ? "" : "; ",
                           problem.advice.remedy));
    }
    if (rest > 0) {
      line("", fmt::format("{} for other reasons, which 'locus info{}' lists", format_share(rest, possible),
                           in_full ? " --format json" : ""));
    }
  }

  void names(const query::EventSummary& event, bool in_full) {
    const uint64_t unnamed = size_of(event.quality.unnamed, event);
    const uint64_t all = size_of(event.metric.amount, event);
    if (unnamed == 0 || (!in_full && unnamed < all / 20)) return;
    const query::UnnamedCode& most = event.quality.most_unnamed;
    const std::optional<std::string> package = elf::find_debian_debug_package(most.image, most.build_id);
    line("Names",
         fmt::format("{}{} of samples are in code with no symbol, most in {}: {}", prefix_of(event),
                     format_share(unnamed, all),
                     most.image.empty() ? "[unknown]" : query::short_image_name(most.image),
                     package ? fmt::format("install {} and record again, or read with --sysroot /", *package)
                             : most.remedy));
  }

  const Profile& profile_;
  const Summary& summary_;
  size_t width_;
  Sink& out_;
  std::string_view last_label_;  // of a paragraph that may have several lines
};

void write_counters(const profile::Counters& counters, bool finished, JsonWriter& json) {
  json.key("lost").number(counters.lost).key("lost_records").number(counters.lost_records);
  json.key("throttles").number(counters.throttles).key("outside").number(counters.outside);
  json.key("unsampled_ns").number(counters.unsampled_ns).key("duration_ns").number(counters.duration_ns);
  json.key("unread_scripts").number(counters.unread_scripts).key("lost_frees").number(counters.lost_frees);
  json.key("unwound_in_kernel").number(counters.unwound_in_kernel).key("finished").boolean(finished);
}

void write_stack_ends(std::string_view key, const query::Quality& quality, uint64_t query::Amount::*figure,
                      JsonWriter& json) {
  json.key(key).begin_object();
  for (size_t end = 0; end < kStackEndNames.size(); ++end)
    json.key(kStackEndNames[end]).number(quality.stacks[end].*figure);
  json.end_object();
}

void write_stack_problems(const query::Quality& quality, bool with_weights, JsonWriter& json) {
  json.key("stack_problems").begin_array();
  for (const query::StackProblem& problem : quality.problems) {
    json.begin_object().key("stack").text(name_of(problem.end)).key("samples").number(problem.amount.samples);
    if (with_weights) json.key("weight").number(problem.amount.weight);
    json.key("image").text_or_null(problem.image);
    json.key("cause").text(problem.advice.cause).key("remedy").text(problem.advice.remedy).end_object();
  }
  json.end_array();
}

void write_event(const query::EventSummary& event, JsonWriter& json) {
  const query::Metric& metric = event.metric;
  const query::Quality& quality = event.quality;
  const auto write_percent = [&](std::string_view key, const query::Amount& part,
                                 const query::Amount& whole) {
    const auto all = static_cast<double>(size_of(whole, event));
    json.key(key).raw(all > 0 ? fmt::format("{:.4f}", 100 * static_cast<double>(size_of(part, event)) / all)
                              : "null");
  };
  json.begin_object().key("name").text(metric.name);
  json.key("sampling").text_or_null(event.event ? query::sampling_of(*event.event) : "");
  json.key("unit").text(query::name_of(metric.unit)).key("interval").boolean(metric.is_interval);
  json.key("samples").number(metric.amount.samples).key("weight").number(metric.amount.weight);
  write_percent("whole_percent", quality.ending(StackEnd::complete), quality.with_user_stack());
  write_percent("unnamed_percent", quality.unnamed, metric.amount);
  json.key("unnamed").number(quality.unnamed.samples).key("unnamed_weight").number(quality.unnamed.weight);
  write_stack_ends("stacks", quality, &query::Amount::samples, json);
  write_stack_ends("stack_weights", quality, &query::Amount::weight, json);
  write_stack_problems(quality, true, json);
  json.end_object();
}

void write_recording(const profile::Recording& recording, JsonWriter& json) {
  json.begin_object().key("engine").text(recording.engine).key("target").text_or_null(recording.target);
  json.key("host").text_or_null(recording.host).key("kernel").text_or_null(recording.kernel_release);
  json.key("arch").text_or_null(recording.arch).key("cpus").number(recording.cpus);
  json.key("recorder_version").text_or_null(recording.recorder_version);
  json.key("call_graph").text_or_null(recording.call_graph).key("stack_size").number(recording.stack_size);
  json.key("start_unix_ns")
      .raw(recording.start_unix_ns != 0 ? std::to_string(recording.start_unix_ns) : "null");
  json.key("begin_ns").number(recording.begin_ns).key("series").text_or_null(recording.series);
  json.key("part").raw(recording.series.empty() ? "null" : std::to_string(recording.part));
  json.key("labels").raw(json_labels(recording));
  write_counters(recording.counters, recording.finished, json);
  json.end_object();
}

void write_process(const profile::Process& process, uint64_t samples, JsonWriter& json) {
  const auto pid_or_null = [](int32_t pid) { return pid != 0 ? std::to_string(pid) : "null"; };
  json.begin_object().key("recording").number(process.recording).key("pid").number(process.pid);
  json.key("ns_pid")
      .raw(pid_or_null(process.inner_pid))
      .key("parent_pid")
      .raw(pid_or_null(process.parent_pid));
  json.key("name").text_or_null(process.name).key("command").texts(process.command);
  json.key("cgroup").text_or_null(process.cgroup).key("container").text_or_null(process.container);
  json.key("start_ns").number(process.start_ns);
  json.key("end_ns").raw(process.end_ns != profile::kForever ? std::to_string(process.end_ns) : "null");
  json.key("samples").number(samples).end_object();
}

std::vector<uint64_t> leaf_samples_by_image(const Profile& profile) {
  std::vector<uint64_t> counts(profile.images.size());
  for (const profile::Sample& sample : profile.samples) {
    if (sample.stack == profile::kNone) continue;
    const profile::ImageId image = profile.locations[profile.stacks[sample.stack].location].image;
    if (image != profile::kNone) counts[image] += sample.count;
  }
  return counts;
}

}  // namespace

std::string json_labels(const profile::Recording& recording) {
  std::string members;
  for (const profile::Label& label : recording.labels)
    members +=
        fmt::format("{}{}:{}", members.empty() ? "" : ",", json_string(label.key), json_string(label.value));
  return "{" + members + "}";
}

std::string format_weight(const query::Metric& metric, uint64_t weight) {
  if (metric.unit == profile::Unit::bytes) return format_memory(weight);
  return metric.is_time() ? format_duration(weight) : with_commas(weight);
}

void write_summary(const Profile& profile, const Summary& summary, size_t width, Sink& out) {
  SummaryText(profile, summary, width, out).write(false);
}

void write_summary_members(const Profile& profile, const Summary& summary, JsonWriter& json) {
  json.key("format_version")
      .number(profile.format_version)
      .key("engine")
      .text(profile.recordings.front().engine);
  json.key("labels").raw(json_labels({.labels = query::common_labels(profile)}));
  json.key("samples").number(summary.samples).key("unnamed").number(summary.pooled.unnamed.samples);
  write_counters(summary.counters, summary.finished, json);
  write_stack_ends("stacks", summary.pooled, &query::Amount::samples, json);
  write_stack_problems(summary.pooled, false, json);
  json.key("idle_threads")
      .number(summary.filtered.idle.count)
      .key("idle_ns")
      .number(summary.filtered.idle.time_ns);
  write_matches(summary.filtered.matches, json);
  json.key("events").begin_array();
  for (const query::EventSummary& event : summary.events) write_event(event, json);
  json.end_array().key("notes").texts(summary.notes).key("recordings").begin_array();
  for (const profile::Recording& recording : profile.recordings) write_recording(recording, json);
  json.end_array();
}

std::string describe_idle_threads(const query::IdleThreads& idle) {
  return fmt::format("left out {} for work ({}); --idle-threads includes {}",
                     idle.count == 0
                         ? "the threads that only wait"
                         : count_of(idle.count, "thread that only waits", "threads that only wait"),
                     format_duration(idle.time_ns), idle.count == 1 ? "it" : "them");
}

std::string describe_match(const query::Match& match) {
  constexpr size_t kShown = 3;
  constexpr size_t kWidth = 100;
  std::string names = match.count == 0   ? "no function"
                      : match.count == 1 ? ""
                                         : with_commas(match.count) + " functions: ";
  for (size_t i = 0; i < std::min(match.count, kShown); ++i)
    names += (i > 0 ? ", " : "") + shorten_function(printable(match.names[i]), kWidth);
  return fmt::format("{} {}: {}{}", match.flag, elide(printable(match.pattern), kWidth), names,
                     match.count > kShown ? ", ..." : "");
}

void write_matches(const std::vector<query::Match>& matches, JsonWriter& json) {
  json.key("matches").begin_array();
  for (const query::Match& match : matches) {
    json.begin_object().key("flag").text(match.flag).key("pattern").text(match.pattern);
    json.key("count").number(match.count).key("functions").texts(match.names).end_object();
  }
  json.end_array();
}

void write_info_text(const Profile& profile, const Summary& summary, size_t width, Sink& out) {
  SummaryText(profile, summary, width, out).write(true);
  const std::vector<uint64_t> counts = leaf_samples_by_image(profile);
  std::vector<size_t> sampled;
  for (size_t id = 0; id < counts.size(); ++id) {
    if (counts[id] > 0) sampled.push_back(id);
  }
  if (sampled.empty()) return;
  std::stable_sort(sampled.begin(), sampled.end(), [&](size_t a, size_t b) { return counts[a] > counts[b]; });
  TextTable table;
  table.add_column("Samples", TextTable::Style::number);
  table.add_column("Build ID", TextTable::Style::number);
  table.add_column("Image", TextTable::Style::text);
  for (const size_t id : sampled) {
    const profile::Image& image = profile.images[id];
    table.add_row({with_commas(counts[id]), image.build_id.empty() ? "-" : image.build_id,
                   image.problem.empty() ? image.path : fmt::format("{} ({})", image.path, image.problem)});
  }
  out.write("\n");
  table.write(out, width);
}

void write_info_json(const Profile& profile, const Summary& summary, Sink& out) {
  constexpr std::array<std::string_view, 5> kImageKinds = {"file", "vdso", "anon", "kernel", "module"};
  JsonWriter json(out);
  write_summary_members(profile, summary, json.begin_object());
  json.key("images").begin_array();
  const std::vector<uint64_t> by_image = leaf_samples_by_image(profile);
  for (size_t id = 0; id < by_image.size(); ++id) {
    const profile::Image& image = profile.images[id];
    json.begin_object()
        .key("path")
        .text(image.path)
        .key("kind")
        .text(kImageKinds[static_cast<size_t>(image.kind)]);
    json.key("build_id").text_or_null(image.build_id).key("arch").text_or_null(image.arch);
    json.key("problem").text_or_null(image.problem).key("samples").number(by_image[id]).end_object();
  }
  json.end_array().key("processes").begin_array();
  std::vector<uint64_t> by_process(profile.processes.size());
  for (const profile::Sample& sample : profile.samples)
    by_process[profile.threads[sample.thread].process] += sample.count;
  for (size_t id = 0; id < by_process.size(); ++id)
    write_process(profile.processes[id], by_process[id], json);
  json.end_array().end_object();
  out.write("\n");
}

}  // namespace locus::output
