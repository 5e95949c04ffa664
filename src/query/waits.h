// Works out what each wait was for, and who ended it.
#pragma once

#include "base/result.h"
#include "profile/model.h"

namespace locus::query {

std::string_view name_of(profile::WaitReason reason);
std::string_view name_of(profile::WakerKind kind);

// Gives each sample of the event off-cpu details with a profile::Wait.
void explain_waits(profile::Profile& profile);

// Null for a sample that is no wait, and in sums.
inline const profile::Wait* wait_of(const profile::Profile& profile, const profile::Sample& sample) {
  if (sample.details == profile::kNone) return nullptr;
  const std::optional<profile::Wait>& wait = profile.details[sample.details].wait;
  return wait ? &*wait : nullptr;
}

bool has_waits(const profile::Profile& profile);
// Removes the events that have no waits; or all but the waits for locks.
Result<void> keep_waits(profile::Profile& profile, bool only_locks);

}  // namespace locus::query
