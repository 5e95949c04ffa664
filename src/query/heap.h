// Derives what is live, at the end and at the peak, from the stored allocations and frees.
#pragma once

#include <map>

#include "base/result.h"
#include "profile/model.h"

namespace locus::query {

inline constexpr std::string_view kLiveEvent = "live";
inline constexpr std::string_view kPeakEvent = "peak";

inline bool is_of_live_blocks(std::string_view event) { return event == kLiveEvent || event == kPeakEvent; }

// Null for a sample that is no allocation.
inline const profile::Block* block_of(const profile::Profile& profile, const profile::Sample& sample) {
  if (sample.details == profile::kNone) return nullptr;
  const std::optional<profile::Block>& block = profile.details[sample.details].block;
  return block ? &*block : nullptr;
}

// Empty if it is unknown.
inline std::string_view type_of(const profile::Profile& profile, const profile::Sample& sample) {
  const profile::Block* block = block_of(profile, sample);
  return profile.strings[block != nullptr ? block->type : 0];
}

// Each part of a rotating recording has its own live and peak blocks, and only one part's may count. The
// first pass over the parts finds out which; if there was a choice, a second pass must follow.
class HeapParts {
 public:
  struct Verdict {
    bool has_live = true;
    bool has_peak = true;
  };

  Verdict judge(const profile::Recording& part, uint64_t peak_bytes, bool has_begun);
  // Ends the first pass.
  bool needs_second_pass();

 private:
  struct Choice {
    uint32_t last = 0;
    uint32_t highest = 0;
    uint64_t peak_bytes = 0;
  };

  std::map<std::string, Choice> choices_;  // by series
  bool has_choice_ = false;
  bool is_second_pass_ = false;
};

struct HeapRequest {
  // For each recording, on its own clock. With none, all of the time.
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  HeapParts* parts = nullptr;
  bool keeps_rss = false;
  // `live` then has every block, with the time of its end: for a reader that chooses the moment itself.
  bool keeps_all_blocks = false;
};

bool has_heap(const profile::Profile& profile);
// Gives each allocation details with a profile::Block, adds the events `live` and `peak` where frees were
// seen, and removes the events that they were made of.
void derive_heap(profile::Profile& profile, const HeapRequest& request);

// Removes all other samples.
Result<void> keep_allocations(profile::Profile& profile);

// The sum over all processes, at each time that it changed. Call it before derive_heap().
std::vector<std::pair<uint64_t, uint64_t>> find_resident_sizes(const profile::Profile& profile);
// Removes and returns the stored frees, which a filter on stacks or events must not part from their blocks.
std::vector<profile::Sample> take_frees(profile::Profile& profile);

// How far the sum of some samples' weights may be off, 99 times in 100.
uint64_t margin_of_bytes(double variance, uint64_t mean);

}  // namespace locus::query
