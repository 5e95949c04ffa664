// The formats of `locus export`, one source file each. docs/exports.md describes them.
#pragma once

#include "output/export_options.h"
#include "output/sink.h"

namespace locus::output {

Result<void> export_jsonl(const profile::Profile& profile, const ExportOptions& options, Sink& out);
Result<void> export_folded(const profile::Profile& profile, const ExportOptions& options, Sink& out);
Result<void> export_offsets(const profile::Profile& profile, const ExportOptions& options, Sink& out);
Result<void> export_pprof(const profile::Profile& profile, const ExportOptions& options, Sink& out);
Result<void> export_firefox(const profile::Profile& profile, const ExportOptions& options, Sink& out);
Result<void> export_callgrind(const profile::Profile& profile, const ExportOptions& options, Sink& out);
// Creates a measurement directory. There must be nothing at the path, or an empty directory.
Result<void> export_hpctoolkit(const profile::Profile& profile, const std::string& directory);

}  // namespace locus::output
