// The named values that say what a row of a report stands for.
#pragma once

#include "query/rows.h"

namespace locus::output {

enum class Field : uint8_t {
  time_ns,
  host,
  label,
  container,
  pid,
  process,
  command,
  tid,
  thread_name,
  comm,
  cpu,
  type,
  wait,
  object,
  lock,
  waker,
  // From here on they describe a frame.
  image,
  offset,
  vma,
  file,
  line,
  directory,
  package,
  language,
  kind,
  function,
};

constexpr bool describes_frame(Field field) { return field >= Field::image; }
constexpr bool is_number(Field field) {
  return field == Field::pid || field == Field::tid || field == Field::cpu || field == Field::line ||
         field == Field::time_ns;
}
std::string_view name_of(Field field);

// Those that the keys bring with them, each once, in the order of the keys.
std::vector<Field> fields_of(const query::Grouping& grouping);
// Raw bytes; empty if unknown.
std::string value_of(Field field, const query::Grouping& grouping, const query::Row& row);

}  // namespace locus::output
