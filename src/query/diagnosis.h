// Why stacks are not whole, time is unsampled and code has no names, and what to do about it. A cause is
// stated only if the recording shows it.
#pragma once

#include "profile/model.h"

namespace locus::query {

struct Advice {
  std::string cause;
  std::string remedy;
};

// `image` is where the stacks stop, or null.
Advice explain_stack_end(StackEnd end, CutCause cut, const profile::Image* image,
                         const profile::Recording& recording);

// For CPU time that no sample stands for, given the clock's period. Empty if the recording shows no cause.
std::vector<Advice> explain_unsampled(const profile::Counters& counters, uint64_t period_ns,
                                      bool is_user_only);

// How to get names for the code of an image, which may be null.
std::string remedy_for_names(const profile::Image* image);

}  // namespace locus::query
