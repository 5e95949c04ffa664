#include "query/critical_path.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "query/waits.h"
#include "query/weight.h"

namespace locus::query {
namespace {

using profile::Sample;
using profile::WaitReason;

struct PathEnd {
  int32_t tid = 0;
  uint64_t time_ns = 0;
};

// What is left to walk of one thread, in order of time. A TID lasts through execs and renames.
struct ThreadHistory {
  std::vector<Sample> waits;
  std::vector<Sample> work;
  profile::ThreadId first = profile::kNone;
};

uint64_t end_of_sample(const profile::Profile& profile, const Sample& sample) {
  const profile::Wait* wait = wait_of(profile, sample);
  return sample.time_ns + (wait != nullptr ? std::min(sample.period, wait->length_ns) : sample.period);
}

// The command's last thread, or else the last of those that the filter names, or else the busiest.
Result<PathEnd> find_end(profile::Profile& profile, const Filter& filter) {
  const std::vector<Sample> all = profile.samples;
  const Filter chosen{.pids = filter.pids,
                      .tids = filter.tids,
                      .comms = filter.comms,
                      .containers = filter.containers,
                      .from_ns = filter.from_ns,
                      .to_ns = filter.to_ns};
  LOCUS_TRY(apply_filter(profile, chosen));
  const std::vector<Sample> candidates = std::exchange(profile.samples, all);
  absl::flat_hash_set<int32_t> pids;
  for (const Sample& sample : candidates)
    pids.insert(profile.processes[profile.threads[sample.thread].process].pid);
  struct Score {
    bool is_end_of_command = false;
    uint64_t work_ns = 0;
    uint64_t end_ns = 0;
    bool is_main = false;
  };
  absl::flat_hash_map<int32_t, Score> scores;
  absl::flat_hash_set<int32_t> running_on;
  for (const profile::Process& process : profile.processes) {
    if (process.end_ns == profile::kForever) running_on.insert(process.pid);
  }
  for (const Sample& sample : candidates) {
    const profile::Thread& thread = profile.threads[sample.thread];
    const profile::Process& process = profile.processes[thread.process];
    Score& score = scores[thread.tid];
    score.is_main = thread.tid == process.pid;
    score.is_end_of_command =
        score.is_main && !pids.contains(process.parent_pid) && !running_on.contains(process.pid);
    score.end_ns = std::max(score.end_ns, end_of_sample(profile, sample));
    if (wait_of(profile, sample) == nullptr) score.work_ns += sample.period;
  }
  const auto rank = [](const auto& entry) {
    const Score& score = entry.second;
    return std::tuple(score.is_end_of_command, score.is_end_of_command ? score.end_ns : score.work_ns,
                      score.is_main, entry.first);
  };
  if (scores.empty()) return fail("there are no samples to find a path in");
  const auto best = std::ranges::max_element(scores, {}, rank);
  return PathEnd{best->first, best->second.end_ns};
}

class PathWalker {
 public:
  PathWalker(profile::Profile& profile, uint64_t from_ns) : profile_(profile), from_ns_(from_ns) {
    for (const Sample& sample : std::exchange(profile.samples, {})) {
      ThreadHistory& history = histories_[profile.threads[sample.thread].tid];
      (wait_of(profile, sample) != nullptr ? history.waits : history.work).push_back(sample);
      history.first = std::min(history.first, sample.thread);
    }
    for (auto& [tid, history] : histories_) {
      std::ranges::stable_sort(history.waits, {}, &Sample::time_ns);
      std::ranges::stable_sort(history.work, {}, &Sample::time_ns);
    }
    for (const profile::Process& process : profile.processes) {
      if (process.end_ns != profile::kForever)
        children_[process.parent_pid].emplace(process.end_ns, process.pid);
    }
  }

  std::vector<PathStep> walk(PathEnd at) {
    while (at.time_ns > from_ns_ && histories_.contains(at.tid)) at = step_back(at);
    std::vector<PathStep> steps;
    for (auto& [tid, share] : shares_) {
      const auto main =
          std::ranges::max_element(share.reasons, {}, [](const auto& entry) { return entry.second; });
      if (main != share.reasons.end()) share.step.main_reason = name_of(main->first);
      steps.push_back(share.step);
    }
    std::ranges::sort(steps, {}, [](const PathStep& step) { return std::pair(step.first_ns, step.thread); });
    std::ranges::stable_sort(profile_.samples, {}, &Sample::time_ns);
    return steps;
  }

 private:
  struct Share {
    PathStep step;
    std::map<WaitReason, uint64_t> reasons;
  };

  // Each call uses up a wait or a whole thread, so the walk ends whatever the profile claims.
  PathEnd step_back(PathEnd at) {
    ThreadHistory& history = histories_[at.tid];
    while (!history.waits.empty() && history.waits.back().time_ns >= at.time_ns) history.waits.pop_back();
    if (history.waits.empty()) return leave_thread(at);
    const Sample sample = history.waits.back();
    history.waits.pop_back();
    const profile::SampleDetails details = profile_.details[sample.details];
    const profile::Wait wait = *wait_of(profile_, sample);
    const uint64_t end_ns = end_of_sample(profile_, sample);
    add_work(history, sample.thread, end_ns, at.time_ns);
    const uint64_t until = std::min(end_ns, at.time_ns);
    const uint64_t woken =
        std::clamp(end_ns - std::min(end_ns, wait.runnable_ns.value_or(0)), sample.time_ns, until);
    add_wait(sample, WaitReason::cpu, woken, until);
    const int32_t waker =
        wait.waker == profile::WakerKind::thread ? profile_.threads[details.second_thread].tid : 0;
    if (waker > 0 && histories_.contains(waker)) return {waker, woken};
    if (const auto child =
            wait.reason == WaitReason::child ? child_that_ended(sample, woken) : std::nullopt) {
      add_wait(sample, wait.reason, child->time_ns, woken);
      return *child;
    }
    add_wait(sample, wait.reason, sample.time_ns, woken);
    return {at.tid, sample.time_ns};
  }

  // Where no wake-ups were recorded.
  std::optional<PathEnd> child_that_ended(const Sample& wait, uint64_t until) {
    const auto& ends = children_[profile_.processes[profile_.threads[wait.thread].process].pid];
    auto last = ends.upper_bound(until);
    if (last == ends.begin() || (--last)->first <= wait.time_ns || !histories_.contains(last->second))
      return std::nullopt;
    return PathEnd{last->second, last->first};
  }

  // Its first wait names its parent only on the bpf engine.
  PathEnd leave_thread(PathEnd at) {
    ThreadHistory history = std::move(histories_.extract(at.tid).mapped());
    const profile::Process& process = profile_.processes[profile_.threads[history.first].process];
    const bool is_main = at.tid == process.pid;
    const uint64_t start_ns = std::min(at.time_ns, is_main                ? process.start_ns
                                                   : history.work.empty() ? at.time_ns
                                                                          : history.work[0].time_ns);
    add_work(history, history.first, start_ns, at.time_ns);
    return {is_main ? process.parent_pid : process.pid, start_ns};
  }

  Share& share_of(profile::ThreadId thread, uint64_t begin_ns) {
    Share& share = shares_[profile_.threads[thread].tid];
    share.step.thread = std::max(share.step.thread, thread);
    share.step.first_ns = begin_ns;
    return share;
  }

  void add_work(ThreadHistory& history, profile::ThreadId thread, uint64_t begin_ns, uint64_t end_ns) {
    begin_ns = std::max(begin_ns, from_ns_);
    if (begin_ns >= end_ns) return;
    share_of(thread, begin_ns).step.running_ns += end_ns - begin_ns;
    // A sample of the clock was taken at the end of its interval.
    for (; !history.work.empty() && end_of_sample(profile_, history.work.back()) > begin_ns;
         history.work.pop_back()) {
      if (end_of_sample(profile_, history.work.back()) > end_ns) continue;
      profile_.samples.push_back(history.work.back());
      share_of(history.work.back().thread, begin_ns);
    }
  }

  void add_wait(Sample sample, WaitReason reason, uint64_t begin_ns, uint64_t end_ns) {
    if (!clip(profile_, sample, std::max(begin_ns, from_ns_), end_ns) || sample.period == 0) return;
    profile::SampleDetails details = profile_.details[sample.details];
    profile::Wait part = *wait_of(profile_, sample);
    part.reason = reason;
    part.length_ns = sample.period;
    part.runnable_ns = reason == WaitReason::cpu ? sample.period : 0;
    part.is_continued = false;
    details.wait = part;
    sample.details = static_cast<profile::DetailsId>(profile_.details.size());
    profile_.details.push_back(details);
    profile_.samples.push_back(sample);
    Share& share = share_of(sample.thread, sample.time_ns);
    share.step.waiting_ns += sample.period;
    share.reasons[reason] += sample.period;
  }

  profile::Profile& profile_;
  uint64_t from_ns_;
  absl::flat_hash_map<int32_t, ThreadHistory> histories_;
  absl::flat_hash_map<int32_t, std::map<uint64_t, int32_t>> children_;  // by parent, and then by their ends
  absl::flat_hash_map<int32_t, Share> shares_;
};

}  // namespace

Result<std::vector<PathStep>> keep_critical_path(profile::Profile& profile, const Filter& filter) {
  if (profile.recordings.size() > 1)
    return fail("a critical path lies within one recording, and there are {}", profile.recordings.size());
  if (!has_waits(profile))
    return fail("a critical path needs waits, and this profile has none\nRecord with --wall");
  LOCUS_TRY(apply_filter(profile, {.events = {std::string(kWallEvent)}, .keeps_idle_threads = true}));
  LOCUS_ASSIGN(const PathEnd end, find_end(profile, filter));
  return PathWalker(profile, std::max(filter.from_ns, profile.recordings[0].begin_ns)).walk(end);
}

}  // namespace locus::query
