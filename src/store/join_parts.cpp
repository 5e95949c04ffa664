#include "store/join_parts.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>

#include "base/wall_clock.h"
#include "query/summary.h"

namespace locus::store {
namespace {

using profile::kForever;
using profile::Profile;
using profile::Recording;

uint64_t end_of(const Recording& part) { return part.begin_ns + part.counters.duration_ns; }

// `parts` are in order of time.
Recording join_recordings(const std::vector<const Recording*>& parts) {
  constexpr size_t kMostSeamsNoted = 5;
  Recording whole = *parts.front();
  size_t seams = 0;
  for (size_t i = 1; i < parts.size(); ++i) {
    const Recording& part = *parts[i];
    query::add_counters(whole.counters, part.counters);
    whole.finished = whole.finished && part.finished;
    whole.notes.insert(whole.notes.end(), part.notes.begin(), part.notes.end());
    const uint64_t previous_end = end_of(*parts[i - 1]);
    if (previous_end == part.begin_ns || ++seams > kMostSeamsNoted) continue;
    const std::string from = format_local_time(part.start_unix_ns + std::min(previous_end, part.begin_ns));
    const std::string to = format_local_time(part.start_unix_ns + std::max(previous_end, part.begin_ns));
    whole.notes.push_back(previous_end < part.begin_ns
                              ? fmt::format("no file covers {} to {}", from, to)
                              : fmt::format("two files cover {} to {}, so that time counts twice", from, to));
  }
  return whole;
}

class Joiner {
 public:
  Joiner(Profile& profile, std::span<query::CallerTotal> callers)
      : profile_(profile), callers_(callers), parts_(std::exchange(profile.recordings, {})) {}

  void join(uint64_t time_zero) {
    join_series();
    join_processes_and_mappings();
    join_threads();
    share_time_zero(time_zero);
  }

 private:
  void join_series() {
    std::map<std::string_view, uint32_t> ids;
    std::vector<std::vector<const Recording*>> members;
    for (const Recording& part : parts_) {
      auto id = static_cast<uint32_t>(members.size());
      if (!part.series.empty()) id = ids.try_emplace(part.series, id).first->second;
      if (id == members.size()) members.emplace_back();
      members[id].push_back(&part);
      recording_ids_.push_back(id);
    }
    for (std::vector<const Recording*>& parts : members) {
      std::stable_sort(parts.begin(), parts.end(),
                       [](const Recording* a, const Recording* b) { return a->begin_ns < b->begin_ns; });
      profile_.recordings.push_back(join_recordings(parts));
      recording_ends_.push_back(end_of(*parts.back()));
    }
  }

  void join_processes_and_mappings() {
    const std::vector<profile::Process> old = std::exchange(profile_.processes, {});
    absl::flat_hash_map<std::tuple<uint32_t, int32_t, uint64_t, std::string_view>, uint32_t> known;
    for (const profile::Process& process : old) {
      const uint32_t recording = recording_ids_[process.recording];
      auto id = static_cast<uint32_t>(profile_.processes.size());
      if (!parts_[process.recording].series.empty())
        id = known.try_emplace({recording, process.pid, process.start_ns, process.name}, id).first->second;
      if (id == profile_.processes.size()) profile_.processes.emplace_back(process).recording = recording;
      profile_.processes[id].end_ns = std::min(profile_.processes[id].end_ns, process.end_ns);
      if (process.mapping_set == profile::kNone) profile_.processes[id].mapping_set = profile::kNone;
      process_ids_.push_back(id);
    }

    absl::flat_hash_map<std::tuple<uint32_t, uint64_t, uint64_t, uint64_t>, size_t> mappings;
    for (profile::Mapping mapping : std::exchange(profile_.mappings, {})) {
      const uint32_t part = old[mapping.process].recording;
      mapping.process = process_ids_[mapping.process];
      // A part in which its process has no sample does not tell of its end.
      if (mapping.end_ns == kForever && end_of(parts_[part]) < recording_ends_[recording_ids_[part]])
        mapping.end_ns = end_of(parts_[part]);
      const auto [entry, is_new] = mappings.try_emplace(
          {mapping.process, mapping.start.value, mapping.length, mapping.start_ns}, profile_.mappings.size());
      if (is_new || parts_[part].series.empty()) {
        profile_.mappings.push_back(mapping);
      } else {
        uint64_t& end = profile_.mappings[entry->second].end_ns;
        end = std::max(end, mapping.end_ns);
      }
    }
  }

  void join_threads() {
    absl::flat_hash_map<std::tuple<uint32_t, int32_t, std::string, std::string>, uint32_t> known;
    std::vector<uint32_t> ids;
    for (profile::Thread& thread : std::exchange(profile_.threads, {})) {
      thread.process = process_ids_[thread.process];
      const auto [entry, is_new] =
          known.try_emplace({thread.process, thread.tid, thread.comm, thread.name}, profile_.threads.size());
      if (is_new) profile_.threads.push_back(std::move(thread));
      ids.push_back(entry->second);
    }
    for (profile::Sample& sample : profile_.samples) sample.thread = ids[sample.thread];
    for (profile::SampleDetails& details : profile_.details) {
      if (details.second_thread != profile::kNone) details.second_thread = ids[details.second_thread];
    }
    for (query::CallerTotal& caller : callers_) caller.thread = ids[caller.thread];
  }

  void share_time_zero(uint64_t zero) {
    for (const Recording& recording : profile_.recordings) {
      if (!recording.series.empty()) zero = std::min(zero, recording.start_unix_ns);
    }
    std::vector<uint64_t> shifts;
    for (Recording& recording : profile_.recordings) {
      shifts.push_back(recording.series.empty() ? 0 : recording.start_unix_ns - zero);
      recording.start_unix_ns -= shifts.back();
      recording.begin_ns += shifts.back();
    }
    const auto shift = [&](profile::ProcessId process, uint64_t& time) {
      if (time != kForever) time += shifts[profile_.processes[process].recording];
    };
    for (profile::ProcessId id = 0; id < profile_.processes.size(); ++id) {
      shift(id, profile_.processes[id].start_ns);
      shift(id, profile_.processes[id].end_ns);
    }
    for (profile::Mapping& mapping : profile_.mappings) {
      shift(mapping.process, mapping.start_ns);
      shift(mapping.process, mapping.end_ns);
    }
    for (profile::Sample& sample : profile_.samples)
      shift(profile_.threads[sample.thread].process, sample.time_ns);
  }

  Profile& profile_;
  std::span<query::CallerTotal> callers_;
  const std::vector<Recording> parts_;
  std::vector<uint32_t> recording_ids_;   // by part
  std::vector<uint64_t> recording_ends_;  // by new ID
  std::vector<uint32_t> process_ids_;     // by old ID
};

}  // namespace

void join_parts(Profile& merged, std::span<query::CallerTotal> callers, uint64_t time_zero) {
  const auto is_part = [](const Recording& recording) { return !recording.series.empty(); };
  const auto starts_late = [&](const Recording& each) {
    return is_part(each) && each.start_unix_ns > time_zero;
  };
  if (std::ranges::count_if(merged.recordings, is_part) > 1 ||
      std::ranges::any_of(merged.recordings, starts_late))
    Joiner(merged, callers).join(time_zero);
}

}  // namespace locus::store
