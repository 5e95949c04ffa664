// ClickHouse's format RowBinary: numbers as they are in memory, and strings and arrays after their lengths.
#pragma once

#include <tuple>
#include <vector>

#include "base/byte_reader.h"
#include "base/result.h"

namespace locus::clickhouse {

// A row is a struct whose fields() ties its members in the order of the table's columns.
template <typename T>
concept Row = requires(T row) {
  row.fields();
};

template <typename T>
void append(std::string& out, T& value) {
  if constexpr (Row<T>) {
    std::apply([&](auto&... fields) { (append(out, fields), ...); }, value.fields());
  } else if constexpr (std::is_arithmetic_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else {
    size_t length = value.size();
    for (; length >= 0x80; length >>= 7U) out += static_cast<char>(length | 0x80U);
    out += static_cast<char>(length);
    for (auto& element : value) append(out, element);
  }
}

template <typename T>
void extract(ByteReader& in, T& value) {
  if constexpr (Row<T>) {
    std::apply([&](auto&... fields) { (extract(in, fields), ...); }, value.fields());
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = in.read<T>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = as_text(in.bytes(in.uleb128()));
  } else {
    const uint64_t length = in.uleb128();
    if (length > in.remaining()) in.set_failed();
    value.resize(in.ok() ? static_cast<size_t>(length) : 0);
    for (auto& element : value) extract(in, element);
  }
}

// Calls `take` with the columns of each row.
template <typename... Columns, typename Take>
Result<void> read_rows(std::string_view rows, Take take) {
  std::tuple<Columns...> row;
  for (ByteReader in(as_bytes(rows)); !in.at_end();) {
    std::apply([&](auto&... columns) { (extract(in, columns), ...); }, row);
    if (!in.ok())
      return Failure(Error{"the server's answer does not have the columns that locus asked for", EACCES});
    std::apply(take, row);
  }
  return {};
}

}  // namespace locus::clickhouse
