// What was recorded, and how far it can be trusted.
#pragma once

#include <array>

#include "query/metric.h"

namespace locus::query {

// Stacks that are not whole, for one reason.
struct StackProblem {
  StackEnd end = StackEnd::not_unwound;
  profile::ImageId image = profile::kNone;  // where they stop, if that is to blame
  uint64_t samples = 0;
  std::string cause;
  std::string remedy;
};

struct Summary {
  uint64_t samples = 0;
  std::vector<Metric> metrics;
  profile::Counters counters;  // over all recordings
  bool finished = true;
  // With samples.
  uint64_t processes = 0;
  uint64_t threads = 0;
  std::array<uint64_t, kStackEndNames.size()> stacks{};
  std::vector<StackProblem> stack_problems;  // the most frequent first
  // Samples whose leaf has no symbol, and the image that has the most of them.
  uint64_t unnamed = 0;
  profile::ImageId most_unnamed = profile::kNone;
  std::vector<std::string> notes;

  uint64_t count(StackEnd end) const { return stacks[static_cast<size_t>(end)]; }
  // The samples that could have had a whole stack.
  uint64_t with_user_stack() const { return samples - count(StackEnd::kernel_only); }
};

void add_counters(profile::Counters& sum, const profile::Counters& more);
Summary summarize(const profile::Profile& profile);

// How to get names for the code of an image, which may be none.
std::string remedy_for_names(const profile::Profile& profile, profile::ImageId image);

}  // namespace locus::query
