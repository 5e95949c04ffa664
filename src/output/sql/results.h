// The rows of an SQL statement as text, CSV or JSON.
#pragma once

#include <sqlite3.h>

#include "output/sink.h"

namespace locus::output {

// Runs the statement to its end. One without columns writes nothing.
Result<void> write_results(sqlite3_stmt* statement, std::string_view format, size_t width, Sink& out);

}  // namespace locus::output
