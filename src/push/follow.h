// Works through the directory of a rotating recorder as a queue, oldest file first. It changes none of
// the profiles, and holds nothing that the recorder waits for.
#pragma once

#include "push/sender.h"

namespace locus::push {

struct FollowOptions {
  std::string directory;
  std::string state_file;                  // empty for one in the directory
  std::string state_name = ".push-state";  // of that one
  uint64_t max_age_ns = UINT64_MAX;        // from a file's beginning
};

// Returns once the waiter is stopping, or if the state file cannot be written.
Result<void> follow_directory(const FollowOptions& options, Sender& sender, http::Waiter& waiter);

}  // namespace locus::push
