// The three formats in which a code object gives its lines.
#pragma once

#include <vector>

#include "base/byte_reader.h"

namespace locus::runtime::python {

// The first position of each run of one line, in the units of that version's walker. A line of 0 is none.
std::vector<std::pair<uint32_t, uint32_t>> decode_lines(unsigned minor, Bytes table, uint32_t first_line);

}  // namespace locus::runtime::python
