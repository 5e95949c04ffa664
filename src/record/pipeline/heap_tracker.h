// Stores allocations and frees, and each process's resident size.
//
// Each sampled block gets a number, which its frees repeat. A new part of a rotating recording begins with
// the blocks that are still live, so that it can be read alone.
#pragma once

#include <absl/container/btree_map.h>

#include "record/pipeline/profile_rows.h"
#include "record/tracking/process_table.h"

namespace locus::record {

struct HeapOptions {
  uint64_t mean = 0;
  // The events alloc, free, held and rss follow each other from here.
  uint16_t first_event = 0;
  // Every program is expected to have the library.
  bool is_preloaded = false;
};

std::vector<profile::Event> heap_events(const HeapOptions& options);

class HeapTracker {
 public:
  HeapTracker(const HeapOptions& options, ProcessTable& processes, ProfileRows& rows, Warn warn)
      : options_(options), processes_(processes), rows_(rows), warn_(std::move(warn)) {}

  // The same sample with its weight, or none if it is not to be stored. Call it before the stack is unwound.
  std::optional<events::Sample> admit(const events::Sample& sample);
  // Returns the sample to store. `frames` are needed only if the recording rotates.
  profile::Sample on_allocation(const events::Sample& sample, profile::Sample placed, TrackedProcess& process,
                                std::vector<KeptFrame> frames);
  void on_release(const events::Release& release);
  void on_watched(const events::Origin& origin);
  void on_program_ended(int32_t pid);
  void on_exec(const events::Exec& exec);

  void measure_resident_sizes(uint64_t time);
  void carry_over(uint64_t boundary);
  void finish();

 private:
  enum Event : uint8_t { kAlloc, kFree, kHeld, kRss };
  struct Block {
    uint64_t number = 0;
    uint64_t size = 0;
    uint64_t length = 0;     // what is left of a mapping
    profile::Sample sample;  // its period is what is left too
    int32_t tid = 0;
    std::vector<KeptFrame> frames;
  };
  struct Heap {
    absl::flat_hash_map<uint64_t, Block> blocks;
    absl::btree_map<uint64_t, Block> mappings;
    std::optional<std::string> unwatched_program;
    bool is_seen_whole = false;
    int64_t bytes_until_sample = 0;  // of a JVM
    uint64_t resident = 0;
  };

  uint16_t event(Event which) const { return static_cast<uint16_t>(options_.first_event + which); }
  profile::DetailsId describe(const Block& block);
  void store_point(Event which, TrackedProcess& process, uint64_t time_ns, uint64_t bytes);
  void store_free(const Block& block, uint64_t bytes, uint64_t time);
  void unmap(Heap& heap, uint64_t start, uint64_t length, uint64_t time);
  void carry_over(Block& block, TrackedProcess& process);

  HeapOptions options_;
  ProcessTable& processes_;
  ProfileRows& rows_;
  Warn warn_;
  absl::flat_hash_map<int32_t, Heap> heaps_;  // by PID
  std::string type_;                          // of the sample in hand
  uint64_t next_number_ = 1;
  uint64_t next_measurement_ = 0;
  uint64_t part_begin_ = 0;
};

}  // namespace locus::record
