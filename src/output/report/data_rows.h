// Rows of named values, which JSON and CSV spell alike.
#pragma once

#include <vector>

#include "output/json.h"

namespace locus::output {

struct Datum {
  std::string name;
  std::string value;  // empty if unknown
  bool is_number = true;
};
using DataRow = std::vector<Datum>;

inline void write_members(const DataRow& row, JsonWriter& json) {
  for (const Datum& datum : row)
    json.key(datum.name)
        .raw(datum.is_number && !datum.value.empty() ? datum.value : json_string_or_null(datum.value));
}

inline void write_rows(const std::vector<DataRow>& rows, JsonWriter& json) {
  json.begin_array();
  for (const DataRow& row : rows) {
    write_members(row, json.begin_object());
    json.end_object();
  }
  json.end_array();
}

}  // namespace locus::output
