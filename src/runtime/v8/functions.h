// From a SharedFunctionInfo to a function's name, file and lines.
#pragma once

#include "runtime/interpreter.h"
#include "runtime/v8/heap.h"

namespace locus::runtime::v8 {

struct Script {
  std::string path;
  uint32_t first_line = 1;
  // Empty if its source could not be read.
  std::vector<uint32_t> line_starts;
};

struct Function {
  ScriptFunction named;
  Tagged shared = 0;  // where it was
  std::shared_ptr<const Script> script;

  // Of a position in its script's source; 0 if unknown.
  uint32_t line_at(uint32_t position) const;
};
using FunctionPtr = std::shared_ptr<const Function>;

// V8's table from offsets in code or bytecode to positions in the source.
struct Position {
  uint32_t offset = 0;
  uint64_t packed = 0;

  // Both are -1 for none.
  int64_t in_source() const {
    return packed % 2 != 0 ? -1 : static_cast<int64_t>(packed >> 1U & 0x3fffffffU) - 1;
  }
  int64_t inlined_call() const { return static_cast<int64_t>(packed >> 31U & 0xffffU) - 1; }
};
std::vector<Position> decode_positions(Bytes table, const Layout& layout);
// Of the last entry at or before `offset`.
Position position_at(std::span<const Position> positions, uint32_t offset);

struct Bytecode {
  FunctionPtr function;
  std::vector<Position> positions;
  uint64_t checked_at = 0;

  // Without an offset, the function's first line.
  uint32_t line_at(std::optional<uint32_t> offset) const;
};

class Functions {
 public:
  explicit Functions(Heap& heap) : heap_(heap) {}

  // Null if it is no SharedFunctionInfo of a script's function.
  FunctionPtr read(Tagged shared);
  // The bytecode that it has now, or 0.
  Tagged bytecode_of(Tagged shared);
  // Of a slot that may hold bytecode, or interpreter data around it.
  Tagged bytecode_in(Tagged data) { return bytecode_in(data, heap_.type_of(data)); }

 private:
  Tagged bytecode_in(Tagged data, std::optional<uint16_t> type);
  std::shared_ptr<const Script> read_script(Tagged script);

  Heap& heap_;
  // By address and ID.
  absl::flat_hash_map<std::pair<Tagged, Tagged>, std::shared_ptr<const Script>> scripts_;
};

}  // namespace locus::runtime::v8
