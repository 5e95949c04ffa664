// The mappings of one traced process. Nothing reports their changes, so they are checked for each
// sample while its thread stands still: the code on that thread's stack cannot go meanwhile.
//
// The kernel walks all mappings to list those of code. Where there are so many that this is slow, it is done
// only now and then, and a sample checks just the mappings that its registers and stack point into.
#pragma once

#include <optional>
#include <vector>

#include "base/file.h"
#include "capture/ptrace/event_queue.h"
#include "process/proc_fs.h"

namespace locus::capture {

class Mappings {
 public:
  struct Area {
    RuntimeAddress start;
    RuntimeAddress end;
  };

  // A child starts with what has been sent for its parent.
  void inherit(const Mappings& parent);
  // Sends what has changed. Returns false if the process's mappings are closed to us.
  bool update(const events::Origin& origin, EventQueue& queue);
  // False also where the kernel cannot tell at once.
  bool is_surely_unchanged() { return queries_ && !skips_checks() && matches_queries(); }
  // After update(): sends what has changed of the code that this stack may lead to.
  void update_for(const OwnedSample& copy, unsigned word_size, Bytes stack, EventQueue& queue);
  // Valid after update().
  std::optional<Area> area_at(RuntimeAddress address) const;

 private:
  bool is_unchanged(const events::Origin& origin);
  bool matches_queries();
  bool skips_checks() const;
  void note_cost_since(uint64_t begun);
  bool read_again(const events::Origin& origin, EventQueue& queue);
  void send_changes(const std::vector<process::MapsEntry>& code, const events::Origin& origin,
                    EventQueue& queue) const;

  // As sent, in rising order. Children share it.
  std::shared_ptr<const std::vector<process::MapsEntry>> code_ =
      std::make_shared<std::vector<process::MapsEntry>>();
  uint64_t check_cost_ = 0;
  uint64_t next_check_ = 0;
  UniqueFd queries_;  // /proc/PID/maps, if the kernel answers PROCMAP_QUERY on it
  // Without queries: all areas, and the process's page faults when they were read.
  std::vector<Area> areas_;
  std::optional<uint64_t> faults_;
};

}  // namespace locus::capture
