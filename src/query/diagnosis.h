// Why stacks are not whole and code has no names, and what to do about it.
#pragma once

#include "profile/model.h"

namespace locus::query {

struct Advice {
  std::string cause;
  std::string remedy;
};

// `image` is where the stacks stop, or null.
Advice explain_stack_end(StackEnd end, const profile::Image* image, const profile::Recording& recording);

// How to get names for the code of an image, which may be null.
std::string remedy_for_names(const profile::Image* image);

}  // namespace locus::query
