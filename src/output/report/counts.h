// `locus stat`, as text, JSON or CSV. docs/counting.md describes all three.
#pragma once

#include "output/sink.h"

namespace locus::output {

struct CountRow {
  std::string event;
  std::optional<int> cpu;
  std::string_view status;  // "counted", or why there is no count
  std::string reason;
  std::optional<uint64_t> count;  // scaled for multiplexing
  // The count times `scale` is in `unit`.
  double scale = 1;
  std::string unit;
  uint64_t raw = 0;
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;
  bool user_only = false;
};

struct CountTable {
  std::string target;
  bool is_first = true;
  bool is_total = true;
  uint64_t time_ns = 0;
  uint64_t duration_ns = 0;
  std::vector<CountRow> rows;
};

void write_counts_text(const CountTable& table, Sink& out);
// On one line.
void write_counts_json(const CountTable& table, Sink& out);
void write_counts_csv(const CountTable& table, Sink& out);

}  // namespace locus::output
