// A stretch of wall-clock time, and cutting a profile down to it.
#pragma once

#include "profile/model.h"

namespace locus::query {

// In Unix nanoseconds.
struct WallWindow {
  uint64_t begin = 0;
  uint64_t end = profile::kForever;  // exclusive
};

// From the start of the first recording to the end of the last. Empty if one does not say when it was made.
std::optional<WallWindow> wall_span(const profile::Profile& profile);

// Drops what lies outside the window, of intervals and recordings too. Counts of losses stay whole.
// False if no recording reaches into it.
bool cut_to_window(profile::Profile& profile, const WallWindow& window);

}  // namespace locus::query
