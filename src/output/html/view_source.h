// The text of source lines, for a page that will be passed on.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.h"

namespace locus::output {

// A file's lines, with spaces for tabs. The error says why there are none. A profile can name any file, so
// only those are read that look like source code.
Result<std::vector<std::string>> read_source_lines(const std::string& path, uint64_t recorded_unix_ns);

// Counted from 1, and with both ends.
struct LineRange {
  uint32_t first = 0;
  uint32_t last = 0;
};

// The definition of a function that has code in the lines of `sampled`. A profile does not say where one
// starts and ends, so this goes by its name and by indentation. `name` has no scope.
LineRange find_definition(std::span<const std::string> lines, std::string_view name, LineRange sampled);

}  // namespace locus::output
