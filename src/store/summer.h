// Adds up profiles that come one at a time, so that memory follows the variety of their samples and not
// their number. The result is a profile whose samples each stand for many. It has no times, mappings,
// attributes or embedded code, and one thread stands for all those that the reader does not tell apart.
#pragma once

#include "query/rows.h"
#include "store/code_merger.h"

namespace locus::store {

// What a reader needs to see.
struct Sums {
  enum class Stacks : uint8_t {
    whole,
    // For flat rows, which need each frame's total but not the order of frames. Stacks stay whole while
    // there is room. After that only their leaves are kept, with a query::CallerTotal for each caller.
    totals,
    leaves,
  };

  std::vector<query::Key> keys;
  Stacks stacks = Stacks::whole;
  bool by_recording = false;
  bool by_thread_number = false;  // the PID, TID and name, which may be the same in several recordings
  bool by_period = false;         // to within an eighth, for the variance of a sum
  size_t room = 500'000;          // stack nodes and sums, for Stacks::totals
};

class Summer {
 public:
  explicit Summer(Sums sums);
  Summer(const Summer&) = delete;
  Summer& operator=(const Summer&) = delete;

  Result<void> add(const profile::Profile& part);
  profile::Profile take() { return std::move(summed_); }
  std::vector<query::CallerTotal> take_callers() { return std::move(callers_); }

 private:
  // The samples of a class are added up by stack.
  struct SampleClass {
    profile::ThreadId thread = 0;
    uint32_t cpu = profile::kNone;
    uint16_t event = 0;
  };

  bool has(query::Key key) const;
  std::string task_key(const profile::Profile& part, profile::ThreadId thread) const;
  IdMap add_threads(const profile::Profile& part, const IdMap& events);
  void add_sample(uint32_t sample_class, profile::StackId stack, const profile::Sample& sample,
                  const profile::Block* block);

  Sums sums_;
  profile::Profile summed_;
  CodeMerger code_;
  absl::flat_hash_map<std::string, profile::ThreadId> threads_;
  std::vector<SampleClass> classes_;
  absl::flat_hash_map<std::tuple<profile::ThreadId, uint32_t, uint16_t>, uint32_t> class_ids_;
  // By class, stack and rounded period.
  absl::flat_hash_map<std::tuple<uint32_t, profile::StackId, uint32_t>, uint32_t> sample_ids_;
  std::vector<query::CallerTotal> callers_;
  // By class, location and frame.
  absl::flat_hash_map<std::tuple<uint32_t, profile::LocationId, uint32_t>, uint32_t> caller_ids_;
};

}  // namespace locus::store
