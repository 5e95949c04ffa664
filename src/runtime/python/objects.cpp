#include "runtime/python/objects.h"

#include "runtime/text.h"

namespace locus::runtime::python {
namespace {

constexpr uint64_t kLongestBytes = 4 << 20;
constexpr uint64_t kMostItems = 1 << 15;

}  // namespace

bool Objects::is_live(uint64_t object, uint64_t type) {
  std::array<uint64_t, 4> head{};
  if (!memory_.read({object, layout_.object_type + kWord}, head.data()) ||
      head[layout_.object_type / kWord] != type)
    return false;
  // Without the GIL there is a local count, and a shared one above two bits of state.
  if (layout_.is_free_threaded != 0) return head[1] >> 32U != 0 || head[2] >> 2U != 0;
  // The allocator puts an address, or 0, in place of the count.
  return head[0] != 0 && (head[0] >> 32U & 0xffffU) == 0;
}

std::optional<std::string> Objects::string(uint64_t object, size_t limit) {
  if (!is_live(object, types_.string)) return std::nullopt;
  const uint64_t length = std::min<uint64_t>(memory_.pointer(object + layout_.string_length), limit);
  const uint64_t state =
      memory_.number(object + layout_.string_state, 4).value_or(0) >> layout_.string_kind_bit;
  const auto width = static_cast<unsigned>(state & 7U);
  const bool is_compact = (state & 8U) != 0;
  const bool is_ascii = (state & 16U) != 0;
  if (!is_compact || (width != 1 && width != 2 && width != 4)) return std::nullopt;
  const auto units = memory_.bytes(
      {object + (is_ascii ? layout_.string_ascii_data : layout_.string_other_data), length * width});
  return units ? std::optional(utf8_from_units(*units, width)) : std::nullopt;
}

std::optional<std::string> Objects::bytes(uint64_t object) {
  const uint64_t size = memory_.pointer(object + layout_.bytes_size);
  if (!is_live(object, types_.bytes) || size > kLongestBytes) return std::nullopt;
  return memory_.bytes({object + layout_.bytes_data, size});
}

uint64_t Objects::look_up(uint64_t keys, uint64_t values, const IsKey& is_key) {
  uint64_t index_bytes = 0;
  bool has_hashes = true;
  if (layout_.minor >= 11) {
    index_bytes = uint64_t{1} << (memory_.number(keys + layout_.keys_size, 1).value_or(0) & 31U);
    has_hashes = memory_.number(keys + layout_.keys_kind, 1) == 0;
  } else {
    const uint64_t slots = memory_.pointer(keys + layout_.keys_size);
    index_bytes = slots * (slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4);
  }
  const uint64_t count = std::min(memory_.pointer(keys + layout_.keys_count), kMostItems);
  const std::string entries =
      memory_.bytes({keys + layout_.keys_indices + index_bytes, count * (has_hashes ? 3 : 2) * kWord})
          .value_or("");
  ByteReader reader(as_bytes(entries));
  for (uint64_t index = 0; !reader.at_end(); ++index) {
    const uint64_t hash = has_hashes ? reader.u64() : 0;
    const uint64_t key = reader.u64();
    const uint64_t value = reader.u64();
    if (key != 0 && is_key(key, hash))
      return values != 0 ? memory_.pointer(values + layout_.values_items + index * kWord) : value;
  }
  return 0;
}

uint64_t Objects::look_up(uint64_t dictionary, const IsKey& is_key) {
  if (dictionary == 0) return 0;
  return look_up(memory_.pointer(dictionary + layout_.dict_keys),
                 memory_.pointer(dictionary + layout_.dict_values), is_key);
}

Objects::IsKey Objects::is_string(std::string_view text) {
  return [this, text](uint64_t key, uint64_t) {
    return memory_.pointer(key + layout_.string_length) == text.size() && string(key, text.size()) == text;
  };
}

uint64_t Objects::item(uint64_t dictionary, std::string_view key) {
  return look_up(dictionary, is_string(key));
}

// A number below 2 to the 61st is its own hash.
uint64_t Objects::item(uint64_t dictionary, uint64_t number) {
  return look_up(dictionary, [number](uint64_t, uint64_t hash) { return hash == number; });
}

// From 3.11 an instance has no dictionary until one is asked for, only values for the keys of its class.
uint64_t Objects::attribute(uint64_t instance, std::string_view name) {
  const uint64_t type = memory_.pointer(instance + layout_.object_type);
  if (layout_.minor <= 10)
    return item(memory_.pointer(instance + memory_.pointer(type + layout_.type_dict_offset)), name);
  const uint64_t dictionary = memory_.pointer(instance - (layout_.is_free_threaded != 0 ? 1 : 3) * kWord);
  if (dictionary != 0 && dictionary % 2 == 0) return item(dictionary, name);
  const uint64_t values = layout_.minor == 11   ? memory_.pointer(instance - 4 * kWord)
                          : layout_.minor == 12 ? dictionary + 1
                                                : instance + memory_.pointer(type + layout_.type_size);
  return look_up(memory_.pointer(type + layout_.type_keys), values, is_string(name));
}

}  // namespace locus::runtime::python
