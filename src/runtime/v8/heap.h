// Objects on V8's heap. They are read some milliseconds after a sample, and may have moved or died by then,
// so every object is checked for its type before anything in it is believed.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "runtime/v8/layout.h"

namespace locus::runtime::v8 {

// A pointer with its low bit set, or a small integer in the top half.
using Tagged = uint64_t;

inline bool is_object(Tagged value) { return (value & 3U) == 1 && value >> 48U == 0 && value >> 16U != 0; }
inline int32_t small_integer(Tagged value) { return static_cast<int32_t>(value >> 32U); }

class Heap {
 public:
  Heap(Memory& memory, const Layout& layout) : memory_(memory), layout_(layout) {}

  Memory& memory() { return memory_; }
  const Layout& layout() const { return layout_; }

  // 0 if it cannot be read.
  Tagged field(Tagged object, uint64_t offset) {
    return is_object(object) ? memory_.pointer(object - 1 + offset) : 0;
  }
  Tagged element(Tagged array, uint64_t index);
  // Of the objects that have this map. Empty if it is none.
  std::optional<uint16_t> type_in(Tagged map);
  std::optional<uint16_t> type_of(Tagged object) { return type_in(field(object, 0)); }
  bool is(Tagged object, uint16_t type) { return type != 0 && type_of(object) == type; }

  // The content of a byte array or of bytecode; empty for any other object.
  std::string bytes(Tagged array, uint64_t data_offset = 2 * kWord);
  // Up to `limit` UTF-16 units. Empty if it is no string.
  std::optional<std::u16string> string(Tagged object, size_t limit);
  std::optional<std::string> text(Tagged object, size_t limit);

 private:
  bool append(Tagged object, uint64_t skip, uint64_t count, int& steps_left, std::u16string& out);

  Memory& memory_;
  const Layout& layout_;
  absl::flat_hash_map<Tagged, uint16_t> types_;
};

}  // namespace locus::runtime::v8
