// The processes and threads that run, from fork through exec to exit.
#pragma once

#include <deque>

#include "record/tracking/mapper.h"
#include "record/tracking/options.h"

namespace locus::record {

class ProcessTable {
 public:
  ProcessTable(const TrackingOptions& options, TrackingObserver& observer, Mapper& mapper,
               process::Roots& roots, Warn warn);

  void on_fork(const events::Fork& fork);
  void on_exec(const events::Exec& exec);
  void on_rename(const events::Rename& rename);
  void on_exit(const events::Exit& exit);
  void on_map(const events::Map& map);

  // The sample's process, brought up to the sample's time.
  TrackedProcess& on_sample(const events::Sample& sample);

  // Like process_of(), it takes on one whose start was not seen.
  TrackedThread& thread_of(TrackedProcess& process, int32_t tid);
  // Makes the process's runtimes, if it has none yet.
  GeneratedCode& generated_code(TrackedProcess& process, int32_t tid);

  // Drops what ended a while before `time`.
  void forget_ended(uint64_t time);
  // Now and then: lets runtimes catch up, and finds processes whose exit was lost.
  void refresh(uint64_t time);
  // Goes on for a moment with the runtimes that are behind.
  void read_names();
  bool has_names_to_read() const { return !behind_.empty() || !finishing_.empty(); }
  // True while some of those names are for an earlier part than the one being written.
  bool needs_earlier_part();
  // Before the pipeline goes on to the part that `writer` writes.
  void begin_part(profile::Writer& writer);
  void finish();
  TrackedProcess* find(int32_t pid);
  std::vector<int32_t> pids() const;

 private:
  // Opens the files of the mapping events that were deferred, and stops deferring.
  void apply_deferred_maps(TrackedProcess& process, int32_t tid);
  TrackedProcess& process_of(const events::Origin& origin);
  // Reads the process's command line, cgroup and so on from /proc, if that is still to do.
  void inspect(TrackedProcess& process, int32_t tid);
  TrackedProcess& recover_from_loss(TrackedProcess& process, const events::Origin& origin);
  TrackedProcess& start_process(int32_t pid, uint64_t time);
  void retire(TrackedProcess& process, uint64_t time);
  // Returns false if the time ran out first.
  bool finish_oldest(uint64_t deadline);

  const TrackingOptions& options_;
  TrackingObserver& observer_;
  Mapper& mapper_;
  process::Roots& roots_;
  Warn warn_;
  absl::flat_hash_map<int32_t, std::unique_ptr<TrackedProcess>> processes_;
  std::deque<events::Origin> ended_;
  std::deque<int32_t> behind_;  // processes whose runtimes may have more to read
  // The same of those that have ended, oldest first.
  std::deque<std::unique_ptr<GeneratedCode>> finishing_;
  bool may_need_earlier_part_ = false;
  uint64_t losses_swept_ = 0;
  bool launch_seen_ = false;
};

}  // namespace locus::record
