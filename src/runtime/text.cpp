#include "runtime/text.h"

#include <algorithm>
#include <cstdint>

#include "base/byte_reader.h"

namespace locus::runtime {

std::string utf8_from_units(std::string_view units, unsigned width) {
  std::string text;
  for (ByteReader reader(as_bytes(units)); reader.remaining() >= width;) {
    uint32_t point = width == 1 ? reader.u8() : width == 2 ? reader.u16() : reader.u32();
    if (width == 2 && point >> 10U == 0x36 && ByteReader(reader).u16() >> 10U == 0x37)
      point = 0x10000 + ((point & 0x3ffU) << 10U | (reader.u16() & 0x3ffU));
    // Python keeps the bytes of a path that are not UTF-8 as these.
    if (point >= 0xdc80 && point <= 0xdcff) {
      text += static_cast<char>(point & 0xffU);
      continue;
    }
    const unsigned more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text += static_cast<char>(more == 0 ? point : (0xff80U >> more) | (point >> (6 * more) & 0x3fU >> more));
    for (unsigned left = more; left > 0; --left)
      text += static_cast<char>(0x80U | (point >> (6 * (left - 1)) & 0x3fU));
  }
  return text;
}

}  // namespace locus::runtime
