// The shorter forms of a function's name.
#pragma once

#include "profile/model.h"

namespace locus::query {

// "ns::f" of "ns::f(int) const".
std::string_view without_parameters(std::string_view name);

// Without what a compiler or a runtime adds to tell its copies of a function apart.
std::string lasting_name(std::string_view name, profile::FrameKind kind);

// The scopes and the name alone: "ns::Box::work" of "void ns::Box<int>::work<long>(long) const".
std::string bare_name(std::string_view name, profile::FrameKind kind);

}  // namespace locus::query
