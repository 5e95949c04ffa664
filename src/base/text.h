// Small helpers for parsing and showing text.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_reader.h"
#include "base/result.h"

namespace locus {

// The whole of `text` as a number. In base 16 it may start with "0x".
template <typename T = uint64_t>
std::optional<T> parse_number(std::string_view text, int base = 10) {
  if (base == 16 && (text.starts_with("0x") || text.starts_with("0X"))) text.remove_prefix(2);
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// Seconds, or a number with ns, us, ms, s, m, h or d. Returns nanoseconds.
Result<uint64_t> parse_duration(std::string_view text);
// Bytes, or a number with K, M or G.
Result<uint64_t> parse_size(std::string_view text);

std::string_view trim(std::string_view text);
// Removes and returns the next word; spaces and tabs separate words.
std::string_view take_word(std::string_view& text);
// The non-empty pieces between separators.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view base_name(std::string_view path);
// Of ASCII letters, digits and these characters.
bool is_made_of(std::string_view text, std::string_view punctuation);
std::string to_hex(Bytes bytes);

// Replaces each byte that is not part of valid UTF-8 by U+FFFD.
std::string valid_utf8(std::string_view text);
// Valid UTF-8 with control characters written as \xNN, so that it cannot steer a terminal.
std::string printable(std::string_view text);

// "1,234,567"
std::string with_commas(uint64_t number);
// "1.5 MB"
std::string format_size(uint64_t bytes);
// The same for memory: "1.5 MiB"
std::string format_memory(uint64_t bytes);
// "12 ms", "1.50 s"
std::string format_duration(uint64_t nanoseconds);

}  // namespace locus
