// Turns a perf.data file into a profile, through the same pipeline as a live recording.
#pragma once

#include <string>
#include <vector>

#include "base/byte_reader.h"
#include "base/file.h"
#include "record/pipeline/pipeline.h"

namespace locus::record {

struct ImportOptions {
  std::string sysroot;
  std::vector<std::string> debug_dirs;
  std::string vmlinux;
  Warn warn;
};

// Whether a file that starts with these bytes (8 are enough) is a perf.data, readable or not.
bool is_perf_data(Bytes start);
// `input` is a path, or "-" for stdin. Writes a finished profile.
Result<Tally> import_perf_data(const std::string& input, profile::Writer& writer,
                               const ImportOptions& options);

}  // namespace locus::record
