// Changes address spaces: by mapping events, and by /proc for what the kernel does not report, which
// is munmap, mremap, and whatever it lost.
#pragma once

#include "record/tracking/observer.h"
#include "record/tracking/options.h"

namespace locus::record {

class Mapper {
 public:
  Mapper(ImageCache& images, TrackingObserver& observer, const TrackingOptions& options, Warn warn);

  void map(TrackedProcess& process, const events::Map& map);
  // Gives a child its parent's mappings. Many are shared, since most children call exec at once.
  void inherit(TrackedProcess& child, TrackedProcess& parent, uint64_t time);
  // Gives such a child mappings of its own, and with that its own regions of generated code.
  void stop_sharing(TrackedProcess& process);
  // Tells a new GeneratedCode of the files that are mapped already.
  static void replay_files(TrackedProcess& process);

  void on_records_lost() { ++losses_; }
  uint64_t losses() const { return losses_; }
  // Before a sample is placed: brings the process's mappings up to the sample's time.
  void catch_up(TrackedProcess& process, const events::Origin& origin);
  // Looks in /proc for an address that no known mapping holds. Code keeps its image and offset.
  CodeMapping* find_missing(TrackedProcess& process, const events::Origin& origin, RuntimeAddress address,
                            bool is_leaf);

  // False while rereads have used up their share of the CPU.
  bool may_reread() const;
  std::optional<MapsSnapshot> take_snapshot(TrackedProcess& process, int32_t tid);
  // By the time that /proc is read, the PID may run another program, or belong to another process.
  static bool shows_same_program(TrackedProcess& process, const MapsSnapshot& snapshot);
  void apply(TrackedProcess& process, const MapsSnapshot& snapshot, const events::Origin& origin);

 private:
  void place(TrackedProcess& process, const events::Map& map) { place(process, map, map.time); }
  void place(TrackedProcess& process, const events::Map& map, uint64_t since);
  void follow_interpreter(TrackedProcess& process, const CodeMapping& mapping);
  void retry_awaited_files(TrackedProcess& process, const events::Origin& origin);
  void place_generated(TrackedProcess& process, RuntimeAddress start, RuntimeAddress end, uint64_t time);
  void insert(TrackedProcess& process, CodeMapping mapping);
  void erase(TrackedProcess& process, RuntimeAddress start, RuntimeAddress end, uint64_t time);

  ImageCache& images_;
  TrackingObserver& observer_;
  capture::ChainSink* chains_;
  Warn warn_;
  bool live_;
  uint64_t check_interval_;
  uint64_t losses_ = 0;
  // Rereads are paid for out of a budget, which is back at zero by this time.
  uint64_t in_debt_until_ = 0;
};

}  // namespace locus::record
