#include "runtime/v8/heap.h"

#include "runtime/text.h"

namespace locus::runtime::v8 {
namespace {

constexpr uint64_t kTypeInMap = 12;
constexpr uint64_t kLength = 8;
constexpr uint64_t kStringLength = 12;
constexpr uint16_t kFirstNonString = 0x80;
enum : uint16_t {
  kSequential = 0,
  kJoined = 1,
  kExternal = 2,
  kSliced = 3,
  kThin = 5,
  kShapeMask = 7,
  kOneByte = 8,
  kUncached = 16
};

}  // namespace

Tagged Heap::element(Tagged array, uint64_t index) {
  return static_cast<int64_t>(index) < small_integer(field(array, kLength)) && index < INT32_MAX
             ? field(array, (2 + index) * kWord)
             : 0;
}

std::optional<uint16_t> Heap::type_in(Tagged map) {
  constexpr size_t kMostMaps = 4096;
  if (!is_object(map)) return std::nullopt;
  if (const auto known = types_.find(map); known != types_.end()) return known->second;
  std::array<uint64_t, 2> head{};
  if (!memory_.read({map - 1, sizeof head}, head.data()) ||
      static_cast<uint16_t>(field(head[0], kTypeInMap)) != layout_.map_type)
    return std::nullopt;
  const auto type = static_cast<uint16_t>(head[1] >> 32U);
  // A map that has moved leaves its place to another, but those of JavaScript's objects are not relied on.
  if (types_.size() == kMostMaps) types_.clear();
  types_.emplace(map, type);
  return type;
}

std::string Heap::bytes(Tagged array, uint64_t data_offset) {
  const Tagged length = field(array, kLength);
  if (static_cast<uint32_t>(length) != 0 || type_of(array) < kFirstNonString) return "";
  return memory_.bytes({array - 1 + data_offset, length >> 32U}).value_or("");
}

// NOLINTNEXTLINE(misc-no-recursion): `steps_left` bounds it
bool Heap::append(Tagged object, uint64_t skip, uint64_t count, int& steps_left, std::u16string& out) {
  const std::optional<uint16_t> type = type_of(object);
  if (!type || *type >= kFirstNonString || --steps_left < 0) return false;
  const uint64_t length = static_cast<uint32_t>(field(object, kStringLength));
  count = std::min(count, length - std::min(length, skip));
  const Tagged first = field(object, 2 * kWord);
  uint64_t data = object - 1 + 2 * kWord;
  switch (*type & kShapeMask) {
    case kThin:
      return append(first, skip, count, steps_left, out);
    case kSliced:
      return append(first, skip + (field(object, 3 * kWord) >> 32U), count, steps_left, out);
    case kJoined: {
      const uint64_t first_length = static_cast<uint32_t>(field(first, kStringLength));
      const size_t before = out.size();
      return append(first, skip, count, steps_left, out) &&
             append(field(object, 3 * kWord), skip - std::min(skip, first_length),
                    count - (out.size() - before), steps_left, out);
    }
    case kExternal:
      // Otherwise only its C++ object knows where its characters are.
      if ((*type & kUncached) != 0) return false;
      data = field(object, 3 * kWord);
      break;
    case kSequential:
      break;
    default:
      return false;
  }
  constexpr uint64_t kUnitsAtOnce = 1 << 20;
  const uint64_t width = (*type & kOneByte) != 0 ? 1 : 2;
  for (uint64_t done = 0; done < count; done += kUnitsAtOnce) {
    const auto piece =
        memory_.bytes({data + (skip + done) * width, std::min(count - done, kUnitsAtOnce) * width});
    if (!piece) return false;
    const Bytes units = as_bytes(*piece);
    if (width == 1) {
      out.append(units.begin(), units.end());
    } else {
      out.resize(out.size() + units.size() / 2);
      std::memcpy(out.data() + out.size() - units.size() / 2, units.data(), units.size());
    }
  }
  return true;
}

std::optional<std::u16string> Heap::string(Tagged object, size_t limit) {
  std::u16string units;
  int steps_left = 256;
  return append(object, 0, limit, steps_left, units) ? std::optional(std::move(units)) : std::nullopt;
}

std::optional<std::string> Heap::text(Tagged object, size_t limit) {
  const auto units = string(object, limit);
  if (!units) return std::nullopt;
  return utf8_from_units({reinterpret_cast<const char*>(units->data()), units->size() * 2}, 2);
}

}  // namespace locus::runtime::v8
