// A profile as SQLite's virtual tables, which cost nothing to load. docs/sql.md describes their columns.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <sqlite3.h>

#include "base/result.h"
#include "query/rows.h"

namespace locus::output {

inline constexpr std::string_view kSampleColumns =
    "time_ns INTEGER, event TEXT, weight INTEGER, pid INTEGER, tid INTEGER, comm TEXT, stack INTEGER, count "
    "INTEGER, "
    "cpu INTEGER, process TEXT, thread_name TEXT, container TEXT, host TEXT, labels TEXT, stack_end TEXT, "
    "leaf TEXT, "
    "wait TEXT, lock TEXT, waker TEXT, type TEXT";
// Those of a frame that are the same in every stack. A hidden column, "place", numbers them.
inline constexpr std::string_view kPlaceColumns =
    "function TEXT, image TEXT, file TEXT, line INTEGER, language TEXT, kind TEXT, package TEXT, "
    "file_offset INTEGER, inlined INTEGER";
inline constexpr std::string_view kFunctionColumns =
    "event TEXT, function TEXT, image TEXT, self INTEGER, total INTEGER, self_count INTEGER, total_count "
    "INTEGER";

// Holds a reference to the profile, and must outlast the connection.
class SqlTables {
 public:
  explicit SqlTables(const profile::Profile& profile);

  // As temp.samples, temp.frames and temp.functions.
  int add_to(sqlite3* database);

 private:
  class SampleCursor;
  class FrameCursor;
  class FunctionCursor;
  struct FunctionRow {
    const query::Metric* metric;
    query::FrameGroup frame;
    query::Amount self;
    query::Amount total;
  };

  // `text` lasts as long as this does. The empty text is NULL.
  void give_text(sqlite3_context* cell, std::string_view text);
  std::string_view function_name(query::SymbolId id);
  // The samples' indexes, by stack; and the stacks that they have, in SQL's numbers.
  const std::vector<uint32_t>& samples_by_stack();
  const std::vector<uint32_t>& used_stacks();
  const std::vector<FunctionRow>& functions();

  const profile::Profile& profile_;
  query::Symbols symbols_;
  query::MetricTable metrics_;
  query::WaitLabels waits_;
  std::vector<std::string> labels_;  // by recording
  std::vector<std::string> names_;   // by symbol, once needed
  absl::node_hash_map<std::pair<query::SymbolId, profile::StringId>, std::string> packages_;
  absl::flat_hash_map<std::pair<const void*, size_t>, std::unique_ptr<std::string>> valid_texts_;
  std::vector<uint32_t> samples_by_stack_;
  std::vector<uint32_t> used_stacks_;
  std::vector<FunctionRow> functions_;
};

}  // namespace locus::output
