#include "query/tally.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace locus::query {

std::vector<Bucket> tally(const profile::Profile& profile, std::span<const profile::Sample> samples,
                          const Metric& metric, const KeyOfSample& key_of) {
  std::vector<uint8_t> wanted(profile.events.size());
  for (const profile::EventId event : metric.events) wanted[event] = 1;
  // Most stacks are seen in one bucket only, so each stack has a slot for the first that uses it.
  // A slot's index is the stack plus one, which makes it 0 for none.
  struct Slot {
    uint64_t key = 0;
    Amount amount;

    bool is_free() const { return amount.samples == 0 && amount.weight == 0; }
  };
  std::vector<Slot> slots(profile.stacks.size() + 1);
  absl::flat_hash_map<std::pair<uint64_t, profile::StackId>, Amount> others;
  for (const profile::Sample& sample : samples) {
    if (wanted[sample.event] == 0) continue;
    const uint64_t key = key_of(sample);
    Slot& slot = slots[static_cast<profile::StackId>(sample.stack + 1)];
    if (slot.is_free()) slot.key = key;
    (slot.key == key ? slot.amount : others[{key, sample.stack}]) += amount_of(sample);
  }

  absl::flat_hash_map<uint64_t, std::vector<StackAmount>> by_key;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!slots[i].is_free())
      by_key[slots[i].key].push_back({static_cast<profile::StackId>(i - 1), slots[i].amount});
  }
  for (const auto& [place, amount] : others) by_key[place.first].push_back({place.second, amount});
  std::vector<Bucket> buckets;
  buckets.reserve(by_key.size());
  for (auto& [key, stacks] : by_key) {
    if (!others.empty())
      std::sort(stacks.begin(), stacks.end(), [](auto& a, auto& b) { return a.stack < b.stack; });
    buckets.push_back({key, std::move(stacks)});
  }
  std::sort(buckets.begin(), buckets.end(), [](const Bucket& a, const Bucket& b) { return a.key < b.key; });
  return buckets;
}

std::vector<TrieWalker::Visit> TrieWalker::walk(const Bucket& bucket) {
  using profile::kNone;
  std::vector<Visit> visits;
  std::vector<profile::StackId> chain;
  for (const auto& [leaf, amount] : bucket.stacks) {
    if (leaf == kNone) continue;
    for (profile::StackId at = leaf; at != kNone && visit_of_[at] == kNone; at = profile_.stacks[at].caller) {
      chain.push_back(at);
    }
    for (; !chain.empty(); chain.pop_back()) {
      visit_of_[chain.back()] = static_cast<uint32_t>(visits.size());
      visits.push_back({chain.back()});
    }
    visits[visit_of_[leaf]].self += amount;
  }
  for (auto visit = visits.rbegin(); visit != visits.rend(); ++visit) {
    visit->total += visit->self;
    const profile::StackId caller = profile_.stacks[visit->stack].caller;
    if (caller != kNone) visits[visit_of_[caller]].total += visit->total;
    visit_of_[visit->stack] = kNone;
  }
  return visits;
}

}  // namespace locus::query
