// Joins the beginning of each wait, its waker and its end into one stored sample.
#pragma once

#include "record/pipeline/profile_rows.h"
#include "record/tracking/process_table.h"

namespace locus::record {

// `placed` is always the event as a row of the profile.
class WaitTracker {
 public:
  using OnStored = std::function<void(const profile::Sample&)>;
  WaitTracker(ProcessTable& processes, ProfileRows& rows, bool stores_futexes, OnStored on_stored)
      : processes_(processes),
        rows_(rows),
        stores_futexes_(stores_futexes),
        on_stored_(std::move(on_stored)) {}

  // `frames` are needed only if the recording rotates.
  void begin(const events::Sample& sample, const profile::Sample& placed, TrackedProcess& process,
             size_t script_frames, std::vector<KeptFrame> frames);
  // An outsider has no thread.
  void on_waker(const events::Sample& sample, const profile::Sample& placed);
  void on_ended(const events::Sample& sample, const profile::Sample& placed, TrackedProcess& process,
                size_t script_frames);
  // A thread that runs is no longer waiting, even if its switch event was lost.
  void on_running(const events::Sample& sample);
  void end(const events::Origin& thread);

  // Before a flush, so that they survive if the recorder is killed.
  void store_open();
  // At the end of a part or of the recording.
  void store_until(uint64_t time_ns);
  // The rest of each wait belongs to the new part.
  void carry_over(uint64_t boundary);

 private:
  struct Waker {
    uint64_t time = 0;
    profile::StackId stack = profile::kNone;
    profile::ThreadId thread = profile::kNone;
  };
  struct Wait {
    profile::Sample sample;
    int32_t pid = 0;
    bool is_announced_late = false;
    size_t script_frames = 0;
    std::vector<profile::NamedAttribute> attributes;
    std::vector<KeptFrame> frames;
    // Set once it is in the file as an open interval, which it is if it lasts until a flush.
    std::optional<uint32_t> interval;
  };

  std::vector<profile::NamedAttribute> describe_futex(const events::Sample& sample,
                                                      TrackedProcess& process) const;
  std::optional<Waker> take_waker(int32_t tid, uint64_t not_before);
  profile::Sample with_details(const Wait& wait, const std::optional<Waker>& waker);
  // One with no period is withdrawn.
  void store(Wait& wait, uint64_t period, const std::optional<Waker>& waker = {});
  bool carry_over(int32_t tid, Wait& wait, uint64_t boundary);

  ProcessTable& processes_;
  ProfileRows& rows_;
  bool stores_futexes_;
  OnStored on_stored_;
  // Both by the TID that waits.
  absl::flat_hash_map<int32_t, Wait> waits_;
  absl::flat_hash_map<int32_t, Waker> wakers_;
};

}  // namespace locus::record
