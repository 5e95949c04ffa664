// A profile as the viewer reads it. viewer/src/decode.ts is the other end, and always of the same version.
#pragma once

#include "output/html/view.h"

namespace locus::output {

struct ViewData {
  std::string json;     // names, and the sizes of the columns
  std::string columns;  // LEB128 numbers: the call tree, the lines of its leaves, and each track's samples
};

Result<ViewData> encode_view_data(const profile::Profile& profile, const query::Symbols& symbols,
                                  const ViewOptions& options);

// What `fill` writes.
Result<std::string> captured_output(const std::function<void(Sink&)>& fill);

}  // namespace locus::output
