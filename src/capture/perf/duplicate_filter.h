// Drops the records of a thread's second set of events.
//
// A thread that starts while locus attaches may inherit events from its parent and be attached to as
// well. Both sets then sample at the full rate, so keeping the one that is heard from first is exact.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>

namespace locus::capture {

class DuplicateFilter {
 public:
  // `event_id` is the same for an event and all that inherit from it.
  bool accepts(int32_t tid, size_t cpu_index, uint32_t event, uint64_t event_id) {
    return chosen_[tid].try_emplace(uint64_t{event} << 32U | cpu_index, event_id).first->second == event_id;
  }

  // For a TID that has ended, or begins anew.
  void forget(int32_t tid) { chosen_.erase(tid); }
  // For when events have been replaced.
  void forget_all() { chosen_.clear(); }

 private:
  absl::flat_hash_map<int32_t, absl::flat_hash_map<uint64_t, uint64_t>> chosen_;
};

}  // namespace locus::capture
