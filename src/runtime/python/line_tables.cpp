#include "runtime/python/line_tables.h"

namespace locus::runtime::python {
namespace {

using Lines = std::vector<std::pair<uint32_t, uint32_t>>;

void add_line(Lines& lines, uint32_t position, uint32_t line) {
  if (!lines.empty() && lines.back().first == position) lines.pop_back();
  if (lines.empty() || lines.back().second != line) lines.emplace_back(position, line);
}

// Pairs of bytes: how far the position moves, and then the line.
Lines decode_until_3_9(ByteReader table, uint32_t line) {
  Lines lines;
  add_line(lines, 0, line);
  for (uint32_t position = 0; table.remaining() >= 2;) {
    position += table.u8();
    line += static_cast<uint32_t>(table.read<int8_t>());
    add_line(lines, position, line);
  }
  return lines;
}

// Pairs of bytes: the length of a run, and how far its line is from the last.
Lines decode_3_10(ByteReader table, uint32_t line) {
  constexpr int8_t kNoLine = -128;
  Lines lines;
  for (uint32_t offset = 0; table.remaining() >= 2;) {
    const uint8_t length = table.u8();
    const auto step = table.read<int8_t>();
    if (step != kNoLine) line += static_cast<uint32_t>(step);
    add_line(lines, offset / 2, step == kNoLine ? 0 : line);
    offset += length;
  }
  return lines;
}

uint32_t read_signed(ByteReader& table) {
  uint32_t value = 0;
  for (unsigned shift = 0, byte = 0x40; (byte & 0x40U) != 0 && shift < 32; shift += 6) {
    byte = table.u8();
    value |= (byte & 0x3fU) << shift;
  }
  return value % 2 != 0 ? 0 - value / 2 : value / 2;
}

// Only an entry's first byte has its top bit set. It has the entry's form and length.
Lines decode_from_3_11(ByteReader table, uint32_t line) {
  enum { kFirstOneLineForm = 10, kWithoutColumns = 13, kLongForm = 14, kNoLocation = 15 };
  Lines lines;
  for (uint32_t position = 0; !table.at_end() && table.ok();) {
    const unsigned head = table.u8();
    if ((head & 0x80U) == 0) continue;
    const unsigned form = head >> 3U & 15U;
    if (form == kWithoutColumns || form == kLongForm) {
      line += read_signed(table);
    } else if (form >= kFirstOneLineForm && form != kNoLocation) {
      line += form - kFirstOneLineForm;
    }
    add_line(lines, position, form == kNoLocation ? 0 : line);
    position += (head & 7U) + 1;
  }
  return lines;
}

}  // namespace

Lines decode_lines(unsigned minor, Bytes table, uint32_t first_line) {
  const auto decode = minor <= 9 ? decode_until_3_9 : minor == 10 ? decode_3_10 : decode_from_3_11;
  return decode(ByteReader(table), first_line);
}

}  // namespace locus::runtime::python
