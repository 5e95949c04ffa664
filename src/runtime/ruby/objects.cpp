#include "runtime/ruby/objects.h"

#include "runtime/chain_script_reader.h"

namespace locus::runtime::ruby {
namespace {

enum : unsigned { kClass = 2, kModule = 3, kString = 5, kArray = 7, kTypeMask = 0x1f };
// Of a string: its bytes are elsewhere. Of an array: its elements are within.
constexpr uint64_t kLayoutFlag = 1 << 13;
constexpr uint64_t kMostVariables = 256;

}  // namespace

uint64_t Objects::flags_of(uint64_t object, unsigned type) {
  const uint64_t flags = object % kWord == 0 ? memory_.pointer(object) : 0;
  return (flags & kTypeMask) == type ? flags : 0;
}

std::optional<std::string> Objects::string(uint64_t object, size_t limit) {
  const uint64_t flags = flags_of(object, kString);
  if (flags == 0) return std::nullopt;
  const bool is_within = (flags & kLayoutFlag) == 0;
  if (is_within && layout_.release <= 301) return memory_.bytes({object + 2 * kWord, flags >> 14U & 31U});
  return memory_.bytes({is_within ? object + 3 * kWord : memory_.pointer(object + 3 * kWord),
                        std::min<uint64_t>(memory_.pointer(object + 2 * kWord), limit)});
}

uint64_t Objects::element(uint64_t array, uint64_t index) {
  const uint64_t flags = flags_of(array, kArray);
  if (flags == 0) return 0;
  const bool is_within = (flags & kLayoutFlag) != 0;
  const uint64_t length =
      is_within ? flags >> 15U & (layout_.release <= 301 ? 3U : 127U) : memory_.pointer(array + 2 * kWord);
  const uint64_t elements = is_within ? array + 2 * kWord : memory_.pointer(array + 4 * kWord);
  return index < length ? memory_.pointer(elements + index * kWord) : 0;
}

// The table is an array of arrays, which have a string and a symbol for each of 512 serial numbers.
std::optional<std::string> Objects::name_in(uint64_t ids, uint64_t id) {
  constexpr uint64_t kIdsInArray = 512;
  const uint64_t serial = id > layout_.last_operator_id ? id >> 4U : id;
  return string(element(element(ids, serial / kIdsInArray), serial % kIdsInArray * 2), kLongestScriptName);
}

// A stripped library has no symbol for the table. It follows the count of IDs and a pointer, and knows "+".
uint64_t Objects::find_ids() {
  constexpr uint64_t kFewestIds = 1000;
  const std::string content = memory_.bytes(data_).value_or("");
  ByteReader words(as_bytes(content));
  for (uint64_t at = data_.start; words.remaining() >= 3 * kWord; at += kWord) {
    const uint64_t count = words.u64();
    ByteReader rest = words;
    if (count >= kFewestIds && count <= UINT32_MAX && rest.u64() != 0 && name_in(rest.u64(), '+') == "+")
      return at + 2 * kWord;
  }
  return 0;
}

std::optional<std::string> Objects::name_of_id(uint64_t id) {
  if (ids_at_ == 0 && searches_left_ > 0) {
    --searches_left_;
    ids_at_ = find_ids();
  }
  return name_in(memory_.pointer(ids_at_), id);
}

// In 3.2, each shape from an object's own back to the root has added at most one variable to it.
uint64_t Objects::variable_by_shape(uint64_t owner, std::string_view name) {
  struct Shape {
    uint64_t edges, variable;
    uint32_t variable_count, capacity, type, parent;
  };
  const uint64_t shapes = memory_.pointer(memory_.pointer(vm_pointer_) + layout_.vm_shapes);
  Shape shape{.parent = static_cast<uint32_t>(memory_.pointer(owner) >> 32U)};
  for (uint64_t step = 0; step < kMostVariables && shape.parent != UINT32_MAX; ++step) {
    if (!memory_.read({shapes + uint64_t{shape.parent} * sizeof shape, sizeof shape}, &shape)) break;
    if (shape.variable != 0 && name_of_id(shape.variable) == name)
      return memory_.pointer(memory_.pointer(owner + layout_.class_values) +
                             (shape.variable_count - 1) * kWord);
  }
  return 0;
}

// Up to 3.1, in an st_table of entries with a hash, a key and a value.
uint64_t Objects::class_variable(uint64_t owner, std::string_view name) {
  if (layout_.vm_shapes != 0) return variable_by_shape(owner, name);
  constexpr uint64_t kEntriesEnd = 40;
  constexpr uint64_t kEntries = 48;
  const uint64_t table =
      memory_.pointer(memory_.pointer(owner + layout_.class_extension) + layout_.extension_variables);
  const uint64_t count = std::min(memory_.pointer(table + kEntriesEnd), kMostVariables);
  const std::string entries =
      memory_.bytes({memory_.pointer(table + kEntries), count * 3 * kWord}).value_or("");
  for (ByteReader reader(as_bytes(entries)); !reader.at_end();) {
    const auto [hash, key, value] = reader.read<std::array<uint64_t, 3>>();
    if (hash != UINT64_MAX && name_of_id(key) == name) return value;
  }
  return 0;
}

std::string Objects::prefix_of_methods(uint64_t owner) {
  const bool has_fields = layout_.class_path != 0;
  const bool is_singleton = (flags_of(owner, kClass) >> layout_.singleton_bit & 1U) != 0;
  if (is_singleton)
    owner =
        has_fields ? memory_.pointer(owner + layout_.class_attached) : class_variable(owner, "__attached__");
  if (flags_of(owner, kClass) == 0 && flags_of(owner, kModule) == 0) return "";
  const std::string path = string(has_fields ? memory_.pointer(owner + layout_.class_path)
                                             : class_variable(owner, "__classpath__"),
                                  kLongestScriptName)
                               .value_or("");
  // Before 3.4 a traceback names no class, so a function that has none in its source gets none.
  if (path.empty() || path.starts_with('#') || (path == "Object" && layout_.release < 304)) return "";
  return path + (is_singleton ? '.' : '#');
}

}  // namespace locus::runtime::ruby
