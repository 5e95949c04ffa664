#include "query/summary.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "base/text.h"
#include "query/symbols.h"

namespace locus::query {
namespace {

using profile::ImageKind;
using profile::kNone;

constexpr uint32_t kLargestStackCopy = 65528;

struct Advice {
  std::string cause;
  std::string remedy;
};

Advice explain_truncated(const profile::Recording& recording) {
  if (recording.call_graph == "lbr")
    return {"deeper than the CPU's branch record", "record with --call-graph dwarf"};
  if (recording.call_graph == "fp") {
    return {"deeper than the limit on frames",
            "raise kernel.perf_event_max_stack, or record with --call-graph dwarf"};
  }
  if (recording.stack_size == 0)
    return {"deeper than the limit on frames", "their inner frames are still right"};
  if (recording.stack_size >= kLargestStackCopy) {
    return {"the kernel's copy of the stack ended, at its limit of 64 KiB or at an untouched page",
            recording.engine == "perf" ? "record as root for the bpf engine, or with --engine ptrace"
                                       : "their inner frames are still right"};
  }
  return {
      fmt::format("deeper than the {} bytes of stack that were copied", with_commas(recording.stack_size)),
      recording.engine == "perf.data" ? "run perf record with --call-graph dwarf,65528"
                                      : "record with a larger --stack-size, up to 64K"};
}

Advice explain_stop(StackEnd end, const profile::Image* image, const profile::Recording& recording) {
  if (image == nullptr) {
    return {"they stop at an address in no known mapping",
            recording.counters.lost_records > 0
                ? "mapping events were lost: record at a lower rate (-F)"
                : "look for a stack switch or assembly code in their last frames"};
  }
  const std::string_view name = short_image_name(image->path);
  if (recording.call_graph == "fp") {
    return {fmt::format("the chain of frame pointers ends in {}", name),
            "build with -fno-omit-frame-pointer, or record with --call-graph dwarf"};
  }
  if (image->kind == ImageKind::anon) {
    return {fmt::format("they stop in generated code, {}", name),
            "have its runtime keep frame pointers, or write a jitdump with unwind records"};
  }
  if (!image->problem.empty()) {
    return {fmt::format("{} could not be read ({})", name, image->problem),
            recording.engine == "perf.data" ? "give the recorded machine's files with --sysroot"
                                            : "record as a user who may read it"};
  }
  if (end == StackEnd::bad_frame) {
    return {fmt::format("a frame of {} leads to no valid caller", name),
            "it may switch stacks, or have assembly code with wrong unwind directives"};
  }
  const std::string& arch = image->arch.empty() ? recording.arch : image->arch;
  const bool is_arm32 = arch.starts_with("arm") && arch != "arm64";
  return {fmt::format("{} has no unwind information there", name),
          fmt::format("build it with {}, or install its debug file",
                      is_arm32 ? "-funwind-tables" : "-fasynchronous-unwind-tables")};
}

Advice explain(const profile::Profile& profile, const StackProblem& problem,
               const profile::Recording& recording) {
  if (problem.end == StackEnd::truncated) return explain_truncated(recording);
  if (problem.end != StackEnd::not_unwound) {
    return explain_stop(problem.end, problem.image == kNone ? nullptr : &profile.images[problem.image],
                        recording);
  }
  if (recording.call_graph == "dwarf") {
    return {"they came with no registers or stack to unwind", "their leaf frames are still right"};
  }
  return {fmt::format("the recording's call graph is '{}'", recording.call_graph),
          "record with --call-graph dwarf"};
}

void find_stack_problems(const profile::Profile& profile, Summary& summary) {
  std::vector<profile::ImageId> root_image;
  root_image.reserve(profile.stacks.size());
  for (const profile::StackNode& node : profile.stacks) {
    root_image.push_back(node.caller == kNone ? profile.locations[node.location].image
                                              : root_image[node.caller]);
  }
  absl::flat_hash_map<std::pair<StackEnd, profile::ImageId>, size_t> index;
  std::vector<StackProblem>& problems = summary.stack_problems;
  for (const profile::Sample& sample : profile.samples) {
    if (sample.end == StackEnd::complete || sample.end == StackEnd::kernel_only) continue;
    const bool has_culprit = sample.end == StackEnd::no_unwind_info || sample.end == StackEnd::bad_frame;
    const profile::ImageId image = has_culprit && sample.stack != kNone ? root_image[sample.stack] : kNone;
    const auto [entry, is_new] = index.try_emplace({sample.end, image}, problems.size());
    if (is_new) {
      StackProblem& problem = problems.emplace_back(StackProblem{sample.end, image});
      Advice advice = explain(profile, problem, profile.recordings[recording_of(profile, sample.thread)]);
      problem.cause = std::move(advice.cause);
      problem.remedy = std::move(advice.remedy);
    }
    ++problems[entry->second].samples;
  }
  std::stable_sort(problems.begin(), problems.end(), [](auto& a, auto& b) { return a.samples > b.samples; });
}

void count_unnamed(const profile::Profile& profile, const std::vector<uint64_t>& by_stack, Summary& summary) {
  std::vector<uint64_t> by_image(profile.images.size() + 1);  // the first is for no image
  for (size_t stack = 0; stack < by_stack.size(); ++stack) {
    if (by_stack[stack] == 0) continue;
    const profile::Location& leaf = profile.locations[profile.stacks[stack].location];
    if (leaf.frame_count > 0 && !profile.functions[profile.frames_of(leaf).front().function].synthetic)
      continue;
    by_image[leaf.image == kNone ? 0 : leaf.image + 1] += by_stack[stack];
    summary.unnamed += by_stack[stack];
  }
  const auto most = std::max_element(by_image.begin(), by_image.end()) - by_image.begin();
  summary.most_unnamed = static_cast<profile::ImageId>(most - 1);
}

void add_recordings(const profile::Profile& profile, Summary& summary) {
  absl::flat_hash_set<std::string_view> notes;
  for (const profile::Recording& recording : profile.recordings) {
    add_counters(summary.counters, recording.counters);
    summary.finished = summary.finished && recording.finished;
    for (const std::string& note : recording.notes) {
      if (notes.insert(note).second) summary.notes.push_back(note);
    }
  }
}

}  // namespace

void add_counters(profile::Counters& sum, const profile::Counters& more) {
  sum.lost += more.lost;
  sum.lost_records += more.lost_records;
  sum.throttles += more.throttles;
  sum.outside += more.outside;
  sum.unsampled_ns += more.unsampled_ns;
  sum.unwound_in_kernel += more.unwound_in_kernel;
  sum.duration_ns += more.duration_ns;
}

Summary summarize(const profile::Profile& profile) {
  Summary summary{profile.samples.size(), find_metrics(profile).metrics};
  add_recordings(profile, summary);
  for (const Metric& metric : summary.metrics) {
    if (metric.amount.weight != UINT64_MAX) continue;
    summary.notes.push_back(
        fmt::format("the periods of {} add up to more than 64 bits hold, so its weights and shares are wrong",
                    metric.name));
  }
  std::vector<uint64_t> by_stack(profile.stacks.size());
  std::vector<uint8_t> sampled(profile.threads.size());
  for (const profile::Sample& sample : profile.samples) {
    ++summary.stacks[static_cast<size_t>(sample.end)];
    ++(sample.stack == kNone ? summary.unnamed : by_stack[sample.stack]);
    sampled[sample.thread] = 1;
  }
  absl::flat_hash_set<profile::ProcessId> processes;
  absl::flat_hash_set<std::pair<profile::ProcessId, int32_t>> threads;
  for (size_t id = 0; id < sampled.size(); ++id) {
    if (sampled[id] == 0) continue;
    processes.insert(profile.threads[id].process);
    threads.emplace(profile.threads[id].process, profile.threads[id].tid);
  }
  summary.processes = processes.size();
  summary.threads = threads.size();
  count_unnamed(profile, by_stack, summary);
  if (summary.count(StackEnd::complete) < summary.with_user_stack()) find_stack_problems(profile, summary);
  return summary;
}

std::string remedy_for_names(const profile::Profile& profile, profile::ImageId image) {
  if (image == kNone) return "their addresses are in no known mapping";
  const profile::Image& found = profile.images[image];
  if (found.kind == ImageKind::anon) return "have its runtime write a perf map or a jitdump";
  if (found.kind == ImageKind::kernel || found.kind == ImageKind::module) {
    return "record as root, or with kernel.kptr_restrict=0";
  }
  if (!found.problem.empty()) return "it could not be read; give a copy of its file system with --sysroot";
  return "give its debug file with --debug-dir, or record with DEBUGINFOD_URLS set";
}

}  // namespace locus::query
