// The kernel's descriptions of its tracepoints.
#pragma once

#include <string>

#include "base/file.h"

namespace locus::host {

// A mount that is attached nowhere, so nobody else sees it and it goes with its descriptor. Error::code is
// the errno.
Result<UniqueFd> open_tracefs();

struct Tracepoint {
  uint64_t id = 0;
  size_t field_offset = 0;
};

// `path` is as "sched/sched_waking", and `field` is one of its raw data.
Result<Tracepoint> find_tracepoint(std::string_view path, std::string_view field);

}  // namespace locus::host
