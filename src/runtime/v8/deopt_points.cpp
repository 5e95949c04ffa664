#include "runtime/v8/deopt_points.h"

#include <algorithm>

namespace locus::runtime::v8 {
namespace {

struct Operation {
  uint8_t opcode = 0;
  std::array<uint64_t, 2> operands{};  // the first two
};

// The last opcode, or any number past it, repeats operations of `basis` that have the same place.
std::vector<Operation> read_operations(ByteReader reader, Bytes operand_counts,
                                       std::span<const Operation> basis) {
  std::vector<Operation> operations;
  // The two opcodes that begin a translation are neighbours, and their neighbours have fewer operands.
  const auto begins_the_next = [&](uint8_t opcode) {
    const int first = operations.front().opcode;
    return std::abs(opcode - first) <= 1 &&
           operand_counts[opcode] == operand_counts[operations.front().opcode];
  };
  while (!reader.at_end() && reader.ok()) {
    Operation operation{reader.u8()};
    if (operation.opcode + 1U >= operand_counts.size()) {
      const uint64_t count = operation.opcode >= operand_counts.size()
                                 ? operation.opcode - operand_counts.size()
                                 : reader.uleb128();
      if (operations.size() > basis.size() || count > basis.size() - operations.size()) return {};
      const auto repeated = basis.subspan(operations.size(), static_cast<size_t>(count));
      operations.insert(operations.end(), repeated.begin(), repeated.end());
      continue;
    }
    if (!operations.empty() && begins_the_next(operation.opcode)) break;
    for (size_t index = 0; index < operand_counts[operation.opcode]; ++index) {
      const uint64_t operand = reader.uleb128();
      if (index < operation.operands.size()) operation.operands[index] = operand;
    }
    operations.push_back(operation);
  }
  return operations;
}

// Its sign is its lowest bit.
int32_t signed_operand(uint64_t operand) {
  const auto size = static_cast<int32_t>(operand >> 1U & INT32_MAX);
  return operand % 2 != 0 ? -size : size;
}

uint32_t read_number(ByteReader& reader, unsigned size) {
  uint64_t number = 0;
  for (unsigned index = 0; index < size; ++index) number |= uint64_t{reader.u8()} << 8 * index;
  return static_cast<uint32_t>(number);
}

}  // namespace

std::vector<DeoptPoint> read_calls(Bytes table, size_t header_size, size_t extra_size) {
  std::vector<DeoptPoint> points;
  ByteReader reader(table);
  const uint32_t count = reader.u32();
  const uint32_t sizes = reader.u32();
  const unsigned offset_size = sizes >> 4U & 7U;
  if (sizes % 2 == 0 || offset_size == 0) return points;  // none of its calls has an exit
  reader.skip(header_size - 8);
  for (uint32_t index = 0; index < count && reader.ok(); ++index) {
    const uint32_t offset = read_number(reader, offset_size);
    const uint32_t exit = read_number(reader, sizes >> 7U & 7U);
    const uint32_t detour = read_number(reader, offset_size);
    reader.skip(extra_size + (sizes >> 1U & 7U));
    if (exit != 0 && reader.ok()) points.push_back({offset, exit - 1, detour - 1});
  }
  return points;
}

void add_checks(Bytes instructions, std::span<const uint32_t> exits, std::vector<DeoptPoint>& points) {
  constexpr uint32_t kJumpSize = 6;
  for (uint32_t end = kJumpSize; end <= instructions.size(); ++end) {
    const Bytes jump = instructions.subspan(end - kJumpSize, kJumpSize);
    if (jump[0] != 0x0f || jump[1] >> 4U != 8) continue;
    const uint32_t target = end + ByteReader(jump.subspan(2)).u32();
    const auto exit = std::ranges::lower_bound(exits, target);
    if (exit != exits.end() && *exit == target)
      points.push_back({end, static_cast<uint32_t>(exit - exits.begin())});
  }
}

DeoptPoint nearest(std::span<const DeoptPoint> points, uint32_t offset) {
  const auto next = std::ranges::upper_bound(points, offset, {}, &DeoptPoint::offset);
  if (next == points.begin()) return *next;
  const DeoptPoint& previous = *std::prev(next);
  return next == points.end() || offset - previous.offset + 1 < next->offset - offset ? previous : *next;
}

std::vector<DeoptFrame> decode_frames(Bytes translations, size_t start, Bytes operand_counts) {
  constexpr uint8_t kInterpretedFrames = 2;  // the first opcodes: with and without a returned value
  if (start + 1 >= translations.size()) return {};
  const uint64_t distance = ByteReader(translations.subspan(start + 1)).uleb128();
  if (distance > start) return {};
  const auto read = [&](size_t at, std::span<const Operation> basis) {
    return read_operations(ByteReader(translations.subspan(at)), operand_counts, basis);
  };
  std::vector<DeoptFrame> frames;
  for (const Operation& operation :
       read(start,
            distance != 0 ? read(start - static_cast<size_t>(distance), {}) : std::vector<Operation>())) {
    if (operation.opcode < kInterpretedFrames)
      frames.push_back({static_cast<uint32_t>(signed_operand(operation.operands[1])),
                        signed_operand(operation.operands[0])});
  }
  return frames;
}

}  // namespace locus::runtime::v8
