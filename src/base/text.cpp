#include "base/text.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>

namespace locus {
namespace {

struct Unit {
  std::string_view suffix;
  double factor;
};

std::optional<uint64_t> parse_with_unit(std::string_view text, std::initializer_list<Unit> units) {
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  for (const Unit& unit : units) {
    const double scaled = number * unit.factor + 0.5;
    if (std::string_view(stop, end) == unit.suffix && number >= 0 && scaled < 9e18) {
      return static_cast<uint64_t>(scaled);
    }
  }
  return std::nullopt;
}

// The length of the UTF-8 sequence at the start of `text`, or 0 if there is none.
size_t sequence_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if ((byte & 0xc0U) != 0x80) return 0;
    code = code << 6U | (byte & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

}  // namespace

Result<uint64_t> parse_duration(std::string_view text) {
  const auto nanoseconds = parse_with_unit(text, {{"", 1e9},
                                                  {"ns", 1},
                                                  {"us", 1e3},
                                                  {"ms", 1e6},
                                                  {"s", 1e9},
                                                  {"m", 60e9},
                                                  {"h", 3600e9},
                                                  {"d", 86400e9}});
  if (!nanoseconds) return fail("'{}' is not a duration: give seconds, or a unit as in 500ms or 2m", text);
  return *nanoseconds;
}

Result<uint64_t> parse_size(std::string_view text) {
  const auto bytes = parse_with_unit(
      text,
      {{"", 1}, {"k", 0x1p10}, {"K", 0x1p10}, {"m", 0x1p20}, {"M", 0x1p20}, {"g", 0x1p30}, {"G", 0x1p30}});
  if (!bytes) return fail("'{}' is not a size: give bytes, or a unit as in 16K or 2M", text);
  return *bytes;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string_view take_word(std::string_view& text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
  const auto* start = std::find_if_not(text.begin(), text.end(), is_space);
  const auto* end = std::find_if(start, text.end(), is_space);
  text = {end, text.end()};
  return {start, end};
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t length = std::min(text.find(separator), text.size());
    if (length > 0) pieces.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return pieces;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return std::all_of(text.begin(), text.end(), [&](char each) {
    return std::isalnum(static_cast<uint8_t>(each)) != 0 || punctuation.find(each) != std::string_view::npos;
  });
}

std::string to_hex(Bytes bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const uint8_t byte : bytes) hex += {kDigits[byte >> 4U], kDigits[byte & 15U]};
  return hex;
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) {
    const size_t length = sequence_length(text);
    valid += length == 0 ? "\xef\xbf\xbd" : text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return valid;
}

std::string printable(std::string_view text) {
  const std::string valid = valid_utf8(text);
  std::string shown;
  for (size_t i = 0; i < valid.size(); ++i) {
    const auto byte = static_cast<uint8_t>(valid[i]);
    if (byte < 0x20 || byte == 0x7f) {
      shown += fmt::format("\\x{:02x}", byte);
    } else if (byte == 0xc2 && static_cast<uint8_t>(valid[i + 1]) < 0xa0) {  // the C1 controls
      shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(valid[++i]));
    } else {
      shown += valid[i];
    }
  }
  return shown;
}

std::string with_commas(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, 1, ',');
  return digits;
}

std::string format_size(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 1e3) return fmt::format("{} B", bytes);
  if (size < 1e6) return fmt::format("{:.1f} kB", size / 1e3);
  if (size < 1e9) return fmt::format("{:.1f} MB", size / 1e6);
  return fmt::format("{:.1f} GB", size / 1e9);
}

std::string format_memory(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 0x1p10) return fmt::format("{} B", bytes);
  if (size < 0x1p20) return fmt::format("{:.1f} KiB", size / 0x1p10);
  return size < 0x1p30 ? fmt::format("{:.1f} MiB", size / 0x1p20) : fmt::format("{:.2f} GiB", size / 0x1p30);
}

std::string format_duration(uint64_t nanoseconds) {
  const auto time = static_cast<double>(nanoseconds);
  if (time < 1e7) return fmt::format("{:.1f} ms", time / 1e6);
  if (time < 1e9) return fmt::format("{:.0f} ms", time / 1e6);
  return fmt::format("{:.2f} s", time / 1e9);
}

}  // namespace locus
