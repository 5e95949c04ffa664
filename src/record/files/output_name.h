// The name of a recording's file.
#pragma once

#include <string>

#include "base/result.h"

namespace locus::record {

// Expands %h (the host's name), %p (`pid`), %q{VARIABLE} and %%.
Result<std::string> expand_output_path(std::string_view pattern, int32_t pid);

}  // namespace locus::record
