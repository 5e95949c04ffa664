// The text that reports group waits by. Equal text means the same group.
#pragma once

#include <absl/container/node_hash_map.h>

#include "query/symbols.h"

namespace locus::query {

// Holds references to the profile and its symbols. The text lasts as long as it does.
class WaitLabels {
 public:
  WaitLabels(const profile::Profile& profile, const Symbols& symbols)
      : profile_(profile), symbols_(symbols) {}

  // "running" for a sample that is no wait.
  std::string_view reason(const profile::Sample& sample) const;
  // "queue_lock", "0x55d0c0de4060 in PID 7", or for a lock with no known address "at Cache.get".
  std::string_view lock(const profile::Sample& sample) const;
  // A chain, or as in "[timer]".
  std::string_view waker(const profile::Sample& sample) const;
  // The program's innermost functions: "release < commit < main".
  std::string_view chain(profile::StackId call) const;

 private:
  const profile::Profile& profile_;
  const Symbols& symbols_;
  mutable absl::node_hash_map<profile::StackId, std::string> chains_;
  // By PID and address, or by 0 and the call's symbol.
  mutable absl::node_hash_map<std::pair<int32_t, uint64_t>, std::string> locks_;
  mutable absl::node_hash_map<std::string_view, std::string> exits_;
};

}  // namespace locus::query
