// Finds the code object that holds an address. A function's present code need not be what its frame runs.
#pragma once

#include <absl/container/btree_map.h>

#include "base/clock.h"
#include "runtime/v8/deopt_points.h"
#include "runtime/v8/functions.h"

namespace locus::runtime::v8 {

constexpr size_t kDeepestInlining = 64;
// For how long a look at an object answers for samples that come after it, if the object has gone by then.
constexpr uint64_t kRecent = 100 * kMillisecond;

struct CompiledCode {
  struct InlinedCall {
    Position site;
    int32_t literal = -1;  // of its function; negative for the code's own
    FunctionPtr function;  // read when it is first needed
  };

  struct InlinedFrame {
    FunctionPtr function;
    int32_t bytecode_offset = 0;
  };

  Tagged holder = 0;  // the object that its instructions are in
  Tagged object = 0;
  Tagged data = 0;
  Range instructions;
  uint64_t checked_at = 0;
  // It is no function's: a regular expression, or a copy of a builtin.
  bool is_builtin = false;

  // Baseline code follows its bytecode. This has, for each bytecode in turn, where its instructions end.
  Tagged bytecode = 0;
  std::vector<std::pair<uint32_t, uint32_t>> bytecode_ends;  // and its offset
  // Once it has been read. It needs no check of its own, since the code keeps it alive.
  std::shared_ptr<const Bytecode> known_bytecode;
  // Optimised code.
  FunctionPtr function;
  std::vector<Position> positions;
  std::vector<InlinedCall> inlined;
  std::vector<DeoptPoint> calls;  // by their detours
  // In place of `positions` and `inlined`, for Maglev's code.
  std::vector<DeoptPoint> deopt_points;
  absl::flat_hash_map<uint32_t, std::vector<InlinedFrame>> frames_by_exit;

  // For a call, `address` is just before the one that it returns to.
  uint32_t offset_of(uint64_t address, bool is_call) const;
};

class CompiledCodes {
 public:
  CompiledCodes(Heap& heap, Functions& functions) : heap_(heap), functions_(functions) {}

  // For a sample of `time`. Null if no code object holds it. Valid until the next call.
  CompiledCode* find(uint64_t address, uint64_t time);
  // Null if it cannot be read.
  FunctionPtr inlined_function(CompiledCode& code, CompiledCode::InlinedCall& call);
  // Outermost first, at the nearest of the code's `deopt_points`. Empty if they cannot be read.
  std::span<const CompiledCode::InlinedFrame> frames_near(CompiledCode& code, uint32_t offset);

 private:
  std::optional<CompiledCode> read_head(Tagged holder);
  std::optional<CompiledCode> search_below(uint64_t address);
  bool is_still_there(const CompiledCode& code);
  void read_tables(CompiledCode& code);
  void read_baseline_table(CompiledCode& code, Bytes table);
  void read_safepoints(CompiledCode& code, bool is_maglev);
  void read_deopt_points(CompiledCode& code);
  FunctionPtr literal_function(const CompiledCode& code, uint64_t literal);

  Heap& heap_;
  Functions& functions_;
  absl::btree_map<uint64_t, CompiledCode> by_end_;
  absl::flat_hash_map<uint64_t, uint64_t> missed_at_;  // by address
};

}  // namespace locus::runtime::v8
