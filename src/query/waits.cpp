#include "query/waits.h"

#include <absl/container/flat_hash_map.h>

#include <array>

#include "base/clock.h"
#include "profile/format.h"
#include "query/metric.h"
#include "query/wait_stacks.h"

namespace locus::query {
namespace {

using profile::WaitReason;
using profile::WakerKind;

void read_attributes(const profile::Profile& profile, const profile::SampleDetails& details,
                     profile::Wait& wait) {
  for (const profile::Attribute& attribute : profile.attributes_of(details)) {
    const std::string& key = profile.strings[attribute.key];
    if (key == profile::kLengthKey)
      wait.length_ns = std::clamp<uint64_t>(attribute.number, 1, std::max<uint64_t>(wait.length_ns, 1));
    if (key == profile::kRunnableKey) wait.runnable_ns = attribute.number;
    if (key == profile::kFutexKey) wait.object = attribute.number;
    if (key == profile::kSymbolKey && attribute.text != profile::kNone) wait.object_name = attribute.text;
    if (key == profile::kFirstKey) wait.is_first = true;
  }
}

// A JVM's monitors and Python's GIL are waited for in timed pieces. Whoever ends the last has held up all.
class TimedPieces {
 public:
  explicit TimedPieces(profile::Profile& profile) : profile_(profile) {}

  void add(const profile::Sample& sample, profile::SampleDetails& details, profile::Wait& wait) {
    // The pieces in between may have been too short to be kept.
    constexpr uint64_t kLongestGap = 10 * kMillisecond;
    if (wait.reason == WaitReason::cpu) return;
    Run& run = runs_[sample.thread];
    if (wait.reason != WaitReason::lock || sample.stack != run.stack ||
        sample.time_ns > run.end_ns + kLongestGap)
      run.pieces.clear();
    if (wait.reason != WaitReason::lock) return;
    if (wait.waker == WakerKind::timer) {
      run.stack = sample.stack;
      run.end_ns = sample.time_ns + wait.length_ns;
      run.pieces.push_back(sample.details);
      return;
    }
    for (const profile::DetailsId id : std::exchange(run.pieces, {})) {
      profile::SampleDetails& piece = profile_.details[id];
      if (!piece.wait) continue;
      piece.second_stack = details.second_stack;
      piece.second_thread = details.second_thread;
      piece.wait->waker = wait.waker;
      piece.wait->waker_call = wait.waker_call;
      piece.wait->is_continued = true;
    }
  }

 private:
  struct Run {
    profile::StackId stack = profile::kNone;
    uint64_t end_ns = 0;
    std::vector<profile::DetailsId> pieces;
  };

  profile::Profile& profile_;
  absl::flat_hash_map<profile::ThreadId, Run> runs_;
};

}  // namespace

std::string_view name_of(WaitReason reason) {
  constexpr std::array<std::string_view, 11> kNames = {
      "cpu", "lock", "condition", "sleep", "disk", "network", "pipe", "poll", "child", "page_fault", "other"};
  return kNames[static_cast<size_t>(reason)];
}

std::string_view name_of(WakerKind kind) {
  constexpr std::array<std::string_view, 6> kNames = {"unknown",   "thread", "timer",
                                                      "interrupt", "kernel", "outside"};
  return kNames[static_cast<size_t>(kind)];
}

void explain_waits(profile::Profile& profile) {
  std::vector<bool> is_of_waits;
  for (const profile::Event& event : profile.events)
    is_of_waits.push_back(event.is_interval && event.name == profile::kWaitEvent);
  if (std::ranges::count(is_of_waits, true) == 0) return;
  WaitStacks stacks(profile);
  TimedPieces pieces(profile);
  for (profile::Sample& sample : profile.samples) {
    if (!is_of_waits[sample.event]) continue;
    profile::SampleDetails details =
        sample.details == profile::kNone ? profile::SampleDetails() : profile.details[sample.details];
    const WaitStacks::Waiter waiter = stacks.judge_waiter(sample.stack);
    const WaitStacks::Waker waker =
        stacks.judge_waker(details.second_stack, details.second_thread != profile::kNone);
    profile::Wait wait{.reason = waiter.reason,
                       .waker = waker.kind,
                       .length_ns = sample.period,
                       .call = waiter.call,
                       .waker_call = waker.call};
    read_attributes(profile, details, wait);
    if (wait.is_first || (wait.runnable_ns >= wait.length_ns && details.second_stack == profile::kNone &&
                          waiter.reason == WaitReason::other))
      wait.reason = WaitReason::cpu;
    if (wait.reason == WaitReason::cpu || wait.runnable_ns > wait.length_ns)
      wait.runnable_ns = wait.length_ns;
    if (!waiter.owns_futex) wait.object = wait.object_name = 0;
    if (waiter.lock_name != 0) wait.object_name = waiter.lock_name;
    sample.stack = waiter.stack;
    details.second_stack = waker.stack;
    if (waker.kind != WakerKind::thread) details.second_thread = profile::kNone;
    sample.details = static_cast<profile::DetailsId>(profile.details.size());
    profile::SampleDetails& added = profile.details.emplace_back(details);
    pieces.add(sample, added, added.wait.emplace(wait));
  }
}

bool has_waits(const profile::Profile& profile) {
  return std::ranges::any_of(
      profile.samples, [&](const profile::Sample& sample) { return wait_of(profile, sample) != nullptr; });
}

Result<void> keep_waits(profile::Profile& profile, bool only_locks) {
  std::erase_if(profile.samples,
                [&](const profile::Sample& sample) { return !profile.events[sample.event].is_interval; });
  if (profile.samples.empty()) return fail("there are no waits to group\nRecord with --wall");
  std::erase_if(profile.samples, [&](const profile::Sample& sample) {
    const profile::Wait* wait = wait_of(profile, sample);
    return only_locks && (wait == nullptr || wait->reason != WaitReason::lock);
  });
  return {};
}

}  // namespace locus::query
