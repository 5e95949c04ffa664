// A plain flame graph for each event, in one picture that holds no script.
#pragma once

#include "output/export_options.h"
#include "output/sink.h"

namespace locus::output {

Result<void> export_svg(const profile::Profile& profile, const ExportOptions& options, Sink& out);

// Any bytes as text for an element of HTML or XML.
std::string markup_text(std::string_view text);

}  // namespace locus::output
