// The answers of `locus resolve`: for people, as tab-separated text, or as a JSON object a line.
#pragma once

#include "output/sink.h"
#include "symbolize/resolver.h"

namespace locus::output {

// `format` is "text", "tsv" or "jsonl".
void write_resolved_header(std::string_view format, Sink& out);
void write_resolved(std::string_view format, const symbolize::Resolved& place, Sink& out);

}  // namespace locus::output
