// What was recorded, and how far it can be trusted. It is made of profiles that come one at a time, and
// refers to none of them.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <map>

#include "query/diagnosis.h"
#include "query/filter.h"
#include "query/metric.h"

namespace locus::query {

// Stacks that are not whole, for one reason.
struct StackProblem {
  StackEnd end = StackEnd::not_unwound;
  std::string image;  // the path of the image where they stop, if that is to blame
  Advice advice;
  Amount amount;
};

// Samples whose leaf has no symbol, in one image.
struct UnnamedCode {
  std::string image;  // empty for addresses in no mapping
  std::string build_id;
  std::string remedy;
  Amount amount;
};

// How good the stacks and names of some samples are.
struct Quality {
  std::array<Amount, kStackEndNames.size()> stacks{};
  std::vector<StackProblem> problems;  // the largest first
  Amount unnamed;
  UnnamedCode most_unnamed;

  const Amount& ending(StackEnd end) const { return stacks[static_cast<size_t>(end)]; }
  // The samples that could have had a whole stack.
  Amount with_user_stack() const;
};

struct EventSummary {
  Metric metric;                        // with no event IDs
  std::optional<profile::Event> event;  // unless it was recorded at several rates
  Quality quality;
};

struct Summary {
  uint64_t samples = 0;
  std::vector<EventSummary> events;
  // Of all events together. Weights of different events do not add up, so only its samples mean anything.
  Quality pooled;
  profile::Counters counters;  // over all recordings
  bool finished = true;
  bool is_user_only = false;  // some recording was
  // With samples.
  uint64_t processes = 0;
  uint64_t threads = 0;
  Filtered filtered;
  std::vector<std::string> notes;
};

class Summarizer {
 public:
  // With `joins_parts`, a process that several parts of a rotating recording have counts once.
  explicit Summarizer(bool joins_parts = false) : joins_parts_(joins_parts) {}

  void add(const profile::Profile& part);
  // `recordings` are those of all parts, joined or not.
  Summary finish(const std::vector<profile::Recording>& recordings) const;

 private:
  struct EventTally {
    EventSummary summary;
    std::map<std::tuple<StackEnd, std::string, std::string>, StackProblem> problems;
    std::map<std::string, UnnamedCode> unnamed;
  };

  EventTally& tally_of(const Metric& metric, const profile::Profile& part);
  void count_tasks(const profile::Profile& part);

  bool joins_parts_;
  std::vector<EventTally> events_;
  std::map<std::string, size_t> event_by_name_;
  uint64_t part_count_ = 0;
  // Hashes, since a week of recording has millions.
  absl::flat_hash_set<uint64_t> processes_;
  absl::flat_hash_set<uint64_t> threads_;
};

void add_counters(profile::Counters& sum, const profile::Counters& more);
Summary summarize(const profile::Profile& profile);

}  // namespace locus::query
