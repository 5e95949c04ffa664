// The text profile that `clang -fprofile-sample-use` reads. docs/pgo.md has the method.
#pragma once

#include "output/export_options.h"
#include "output/sink.h"

namespace locus::output {

// For one binary, which must be at hand with its debug data.
Result<void> export_llvm_sample(const profile::Profile& profile, const ExportOptions& options, Sink& out);

}  // namespace locus::output
