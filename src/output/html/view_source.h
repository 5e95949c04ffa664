// The text of source lines, for a page that will be passed on.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace locus::output {

// The text of each of `lines`, counted from 1; empty beyond the file's end. The error says why there is
// none. A profile can name any file, so only those are read that look like source code.
Result<std::vector<std::string>> read_source_lines(const std::string& path,
                                                   const std::vector<uint32_t>& lines,
                                                   uint64_t recorded_unix_ns);

}  // namespace locus::output
