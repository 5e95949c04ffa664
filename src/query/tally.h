// Adds up the samples of one metric by stack, and passes amounts from callees to callers.
#pragma once

#include <functional>

#include "query/metric.h"

namespace locus::query {

struct StackAmount {
  profile::StackId stack = profile::kNone;
  Amount amount;
};

// Samples that belong together, such as those of one thread, with each stack once.
struct Bucket {
  uint64_t key = 0;
  std::vector<StackAmount> stacks;
};

using KeyOfSample = std::function<uint64_t(const profile::Sample&)>;

// In the order of their keys.
std::vector<Bucket> tally(const profile::Profile& profile, std::span<const profile::Sample> samples,
                          const Metric& metric, const KeyOfSample& key_of);
inline std::vector<Bucket> tally(const profile::Profile& profile, const Metric& metric,
                                 const KeyOfSample& key_of) {
  return tally(profile, profile.samples, metric, key_of);
}

// Visits the part of the stack trie that a bucket uses, in time proportional to that part.
class TrieWalker {
 public:
  struct Visit {
    profile::StackId stack;
    Amount self;
    Amount total;
  };

  explicit TrieWalker(const profile::Profile& profile)
      : profile_(profile), visit_of_(profile.stacks.size(), profile::kNone) {}

  // Callers come before their callees. Samples with no stack are left out.
  std::vector<Visit> walk(const Bucket& bucket);

 private:
  const profile::Profile& profile_;
  std::vector<uint32_t> visit_of_;
};

}  // namespace locus::query
