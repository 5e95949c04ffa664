#include "output/summary.h"

#include <algorithm>

#include "base/text.h"
#include "base/wall_clock.h"
#include "output/layout.h"
#include "query/labels.h"
#include "query/symbols.h"

namespace locus::output {
namespace {

using profile::Profile;
using query::Summary;

std::string describe_sampling(const profile::Event& event) {
  if (event.frequency != 0) return fmt::format(" at {} Hz", with_commas(event.frequency));
  if (event.period == 0) return "";
  return fmt::format(" every {}{}", with_commas(event.period),
                     event.unit == profile::Unit::nanoseconds ? " ns" : "");
}

// Writes the summary as labelled paragraphs.
class SummaryText {
 public:
  SummaryText(const Profile& profile, const Summary& summary, size_t width, Sink& out)
      : profile_(profile), summary_(summary), width_(width), out_(out) {}

  void write(bool in_full) {
    if (in_full || profile_.recordings.size() == 1) {
      for (const profile::Recording& each : profile_.recordings) recording(each, in_full);
    } else {
      line("Recorded", fmt::format("{} recordings, the first of {}", profile_.recordings.size(),
                                   profile_.recordings.front().target));
    }
    samples();
    losses();
    stacks(in_full);
    names(in_full);
    for (const std::string& note : summary_.notes) line("Note", note);
  }

 private:
  void line(std::string_view label, const std::string& text) {
    write_wrapped(out_, fmt::format("{:<10}", label), printable(text), width_);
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
    std::string_view label = "Samples";
    for (const query::Metric& metric : summary_.metrics) {
      std::string text = fmt::format("{} of {}", with_commas(metric.amount.samples), metric.name);
      if (metric.events.size() == 1) text += describe_sampling(profile_.events[metric.events.front()]);
      if (metric.amount.samples > 0) {
        text += fmt::format(" = {}{}", format_weight(metric, metric.amount.weight),
                            metric.is_time() ? "" : " events");
      }
      if (summary_.metrics.size() == 1 && summary_.samples > 0) text += ", " + tasks();
      line(std::exchange(label, ""), text);
    }
    if (summary_.metrics.size() > 1 && summary_.samples > 0) line("", tasks());
    if (summary_.samples == 0) {
      line(label, "the profile is empty: its target hardly ran. Record for longer, or at a higher rate (-F)");
    }
  }

  std::string tasks() const {
    return fmt::format("in {} of {}", count_of(summary_.threads, "thread", "threads"),
                       count_of(summary_.processes, "process", "processes"));
  }

  uint64_t sampled_ns() const {
    uint64_t longest = 0;
    for (const query::Metric& metric : summary_.metrics) {
      if (metric.is_time()) longest = std::max(longest, metric.amount.weight);
    }
    return longest;
  }

  void losses() {
    const profile::Counters& counters = summary_.counters;
    std::string_view label = "Losses";
    const auto report = [&](const std::string& text) { line(std::exchange(label, ""), text); };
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
    if (counters.unsampled_ns > 0) {
      // Every task leaves part of a period unsampled, which needs no remedy.
      const bool matters = counters.unsampled_ns > sampled_ns() / 50;
      report(fmt::format("{} of CPU time unsampled{}", format_duration(counters.unsampled_ns),
                         matters ? ": tasks that live under a period are seen only where locus may make a "
                                   "cgroup, as root may; a higher rate (-F) helps too"
                                 : ""));
    }
    if (counters.throttles > 0) {
      report(fmt::format("the kernel paused sampling {}: use a lower rate (-F)",
                         count_of(counters.throttles, "time", "times")));
    }
    if (counters.outside > 0) {
      report(count_of(counters.outside, "sample", "samples") +
             " of tasks outside the recorder's PID namespace: record on the host to see them");
    }
    if (!summary_.finished) report("the recorder did not close the file, so its end may be missing");
    if (!label.empty()) report("none");
  }

  void stacks(bool in_full) {
    if (summary_.samples == 0) return;
    const uint64_t possible = summary_.with_user_stack();
    const uint64_t kernel_only = summary_.count(StackEnd::kernel_only);
    std::string text =
        possible > 0 ? format_share(summary_.count(StackEnd::complete), possible) + " whole" : "";
    if (kernel_only > 0) {
      text += fmt::format("{}{} with only a kernel stack", possible > 0 ? ", besides " : "",
                          count_of(kernel_only, "sample", "samples"));
    }
    line("Stacks", text);
    const size_t most = in_full ? 20 : 3;
    size_t shown = 0;
    uint64_t rest = 0;
    for (const query::StackProblem& problem : summary_.stack_problems) {
      if (shown == most || (!in_full && shown > 0 && problem.samples * 200 < possible)) {
        rest += problem.samples;
        continue;
      }
      ++shown;
      line("", fmt::format("{} {}: {}; {}", format_share(problem.samples, possible), name_of(problem.end),
                           problem.cause, problem.remedy));
    }
    if (rest > 0) {
      line("", fmt::format("{} for other reasons, which 'locus info{}' lists", format_share(rest, possible),
                           in_full ? " --format json" : ""));
    }
  }

  void names(bool in_full) {
    if (summary_.unnamed == 0 || (!in_full && summary_.unnamed * 20 < summary_.samples)) return;
    const profile::ImageId image = summary_.most_unnamed;
    line("Names", fmt::format("{} of samples are in code with no symbol, most in {}: {}",
                              format_share(summary_.unnamed, summary_.samples),
                              image == profile::kNone ? "[unknown]"
                                                      : query::short_image_name(profile_.images[image].path),
                              query::remedy_for_names(profile_, image)));
  }

  const Profile& profile_;
  const Summary& summary_;
  size_t width_;
  Sink& out_;
};

void write_counters(const profile::Counters& counters, bool finished, JsonWriter& json) {
  json.key("lost").number(counters.lost).key("lost_records").number(counters.lost_records);
  json.key("throttles").number(counters.throttles).key("outside").number(counters.outside);
  json.key("unsampled_ns").number(counters.unsampled_ns).key("duration_ns").number(counters.duration_ns);
  json.key("unwound_in_kernel").number(counters.unwound_in_kernel).key("finished").boolean(finished);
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
    if (image != profile::kNone) ++counts[image];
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
  json.key("samples").number(summary.samples).key("unnamed").number(summary.unnamed);
  write_counters(summary.counters, summary.finished, json);
  json.key("stacks").begin_object();
  for (size_t end = 0; end < kStackEndNames.size(); ++end)
    json.key(kStackEndNames[end]).number(summary.stacks[end]);
  json.end_object().key("stack_problems").begin_array();
  for (const query::StackProblem& problem : summary.stack_problems) {
    json.begin_object().key("stack").text(name_of(problem.end)).key("samples").number(problem.samples);
    json.key("image").text_or_null(problem.image == profile::kNone ? "" : profile.images[problem.image].path);
    json.key("cause").text(problem.cause).key("remedy").text(problem.remedy).end_object();
  }
  json.end_array().key("events").begin_array();
  for (const query::Metric& metric : summary.metrics) {
    const bool has_one_rate = metric.events.size() == 1;
    json.begin_object().key("name").text(metric.name);
    json.key("sampling")
        .text_or_null(has_one_rate ? query::sampling_of(profile.events[metric.events.front()]) : "");
    json.key("unit").text(metric.is_time() ? "nanoseconds" : "count");
    json.key("samples").number(metric.amount.samples).key("weight").number(metric.amount.weight).end_object();
  }
  json.end_array().key("notes").texts(summary.notes).key("recordings").begin_array();
  for (const profile::Recording& recording : profile.recordings) write_recording(recording, json);
  json.end_array();
}

void write_info_text(const Profile& profile, size_t width, Sink& out) {
  const Summary summary = query::summarize(profile);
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

void write_info_json(const Profile& profile, Sink& out) {
  constexpr std::array<std::string_view, 5> kImageKinds = {"file", "vdso", "anon", "kernel", "module"};
  JsonWriter json(out);
  write_summary_members(profile, query::summarize(profile), json.begin_object());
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
  for (const profile::Sample& sample : profile.samples) ++by_process[profile.threads[sample.thread].process];
  for (size_t id = 0; id < by_process.size(); ++id)
    write_process(profile.processes[id], by_process[id], json);
  json.end_array().end_object();
  out.write("\n");
}

}  // namespace locus::output
