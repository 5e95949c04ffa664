// `locus report --process-tree`.
#pragma once

#include "output/report/report.h"

namespace locus::output {

// `format` is "text", "json" or "csv".
void write_process_tree(const profile::Profile& profile, const query::Summary& summary,
                        const ReportOptions& options, std::string_view format, Sink& out);

}  // namespace locus::output
