#include "output/sql/results.h"

#include <algorithm>
#include <cmath>

#include "output/csv.h"
#include "output/json.h"
#include "output/layout.h"

namespace locus::output {
namespace {

struct SqlValue {
  enum class Type : uint8_t { null, number, text };

  Type type = Type::null;
  std::string text;
};
using SqlRow = std::vector<SqlValue>;

SqlValue value_in(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_NULL) return {};
  // SQLite's own text has only 15 digits.
  if (type == SQLITE_FLOAT) {
    const double number = sqlite3_column_double(statement, column);
    return {std::isfinite(number) ? SqlValue::Type::number : SqlValue::Type::text, fmt::format("{}", number)};
  }
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement, column));
  const std::string_view bytes(data, static_cast<size_t>(sqlite3_column_bytes(statement, column)));
  if (type == SQLITE_BLOB) return {SqlValue::Type::text, to_hex(as_bytes(bytes))};
  return {type == SQLITE_INTEGER ? SqlValue::Type::number : SqlValue::Type::text, std::string(bytes)};
}

Result<void> for_each_row(sqlite3_stmt* statement, const std::function<void(const SqlRow&)>& take) {
  SqlRow row(static_cast<size_t>(sqlite3_column_count(statement)));
  for (int code = sqlite3_step(statement); code != SQLITE_DONE; code = sqlite3_step(statement)) {
    if (code != SQLITE_ROW) return fail("the query failed: {}", sqlite3_errmsg(sqlite3_db_handle(statement)));
    for (size_t i = 0; i < row.size(); ++i) row[i] = value_in(statement, static_cast<int>(i));
    take(row);
  }
  return {};
}

Result<void> write_csv_rows(sqlite3_stmt* statement, const SqlRow& titles, Sink& out) {
  const auto write = [&](const SqlRow& row) {
    for (const SqlValue& value : row) {
      out.write(value.type == SqlValue::Type::text ? csv_text(value.text) : value.text);
      out.write(&value == &row.back() ? "\n" : ",");
    }
  };
  write(titles);
  return for_each_row(statement, write);
}

Result<void> write_json_rows(sqlite3_stmt* statement, const SqlRow& titles, Sink& out) {
  std::vector<std::string> keys;
  for (const SqlValue& title : titles)
    keys.push_back((keys.empty() ? "{" : ",") + json_string(title.text) + ":");
  std::string_view separator;
  out.write("[");
  LOCUS_TRY(for_each_row(statement, [&](const SqlRow& row) {
    out.write(std::exchange(separator, ","));
    for (size_t i = 0; i < row.size(); ++i) {
      out.write(keys[i]);
      out.write(row[i].type == SqlValue::Type::text ? json_string(row[i].text)
                : row[i].text.empty()               ? "null"
                                                    : row[i].text);
    }
    out.write("}");
  }));
  out.write("]\n");
  return {};
}

Result<void> write_text_rows(sqlite3_stmt* statement, const SqlRow& titles, size_t width, Sink& out) {
  TextTable table;
  std::vector<bool> has_text(titles.size());
  LOCUS_TRY(for_each_row(statement, [&](const SqlRow& row) {
    std::vector<std::string> cells;
    for (const SqlValue& value : row) {
      if (value.type == SqlValue::Type::text) has_text[cells.size()] = true;
      cells.push_back(value.text);
    }
    table.add_row(cells);
  }));
  for (size_t i = 0; i < titles.size(); ++i)
    table.add_column(printable(titles[i].text),
                     has_text[i] ? TextTable::Style::function : TextTable::Style::number);
  table.write(out, width);
  return {};
}

}  // namespace

Result<void> write_results(sqlite3_stmt* statement, std::string_view format, size_t width, Sink& out) {
  SqlRow titles;
  for (int i = 0; i < sqlite3_column_count(statement); ++i)
    titles.push_back({SqlValue::Type::text, sqlite3_column_name(statement, i)});
  if (titles.empty()) return for_each_row(statement, [](const SqlRow&) {});
  if (format == "csv") return write_csv_rows(statement, titles, out);
  return format == "json" ? write_json_rows(statement, titles, out)
                          : write_text_rows(statement, titles, width, out);
}

}  // namespace locus::output
