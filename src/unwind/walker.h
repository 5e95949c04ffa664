// Walks one copied stack, for any architecture. It does no I/O of its own, and allocates nothing per frame.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "arch/arch.h"
#include "base/address.h"
#include "base/stack_end.h"
#include "unwind/unwind_table.h"

namespace locus::unwind {

inline constexpr size_t kMaxFrames = 8192;

struct Frame {
  RuntimeAddress address;
  // False for the leaf and for code that a signal interrupted, whose address is the instruction's own.
  bool is_return_address = false;
  // Code::handle of the mapping that holds it; null if none does.
  void* handle = nullptr;
  // Set by a runtime: tells apart the things that one address can stand for. 0 if none did.
  uint64_t tag = 0;
  // As they are in this frame; 0 if unknown.
  uint64_t sp = 0;
  uint64_t fp = 0;

  // An address inside the instruction that this frame is at.
  RuntimeAddress lookup_address() const { return is_return_address ? address - 1 : address; }
};

// The stack as it was at the sample, from `start` up.
struct StackCopy {
  uint64_t start = 0;
  Bytes bytes;

  std::optional<uint64_t> word_at(uint64_t address, unsigned word_size) const {
    const uint64_t at = address - start;
    if (at > bytes.size() || bytes.size() - at < word_size) return std::nullopt;
    return ByteReader(bytes.subspan(static_cast<size_t>(at))).word(word_size);
  }
};

// One executable mapping, as the walker needs it.
struct Code {
  RuntimeAddress start;
  RuntimeAddress end;
  // Null for generated code and for a file that could not be read.
  UnwindTable* table = nullptr;
  uint64_t bias = 0;  // run-time address minus VMA
  bool generated = false;
  void* handle = nullptr;  // the caller's own; copied to Frame::handle
};

// A walk's position: the registers as they are in the frame that is to be left.
struct Cursor {
  const arch::Arch& arch;
  const StackCopy& stack;
  arch::Registers registers;
  bool pc_is_return_address = false;
};

struct Step {
  enum class Kind : uint8_t {
    stepped,   // the cursor is at the caller
    ended,     // the stack ends with this frame, for the reason in `end`
    declined,  // the cursor is unchanged: try the frame pointer
  };
  Kind kind = Kind::declined;
  StackEnd end = StackEnd::no_unwind_info;
  CutCause cause = CutCause::unknown;  // if it is another than the usual one for `end`
};

class GeneratedRules;

// The sampled process, at the sample's moment.
class Target {
 public:
  virtual ~Target() = default;
  // Null if nothing executable is known there. It only looks up: the answers hold for the whole walk.
  virtual const Code* find_code(RuntimeAddress address) = 0;
  // The same for a word that need not be an address: a miss is no sign of a mapping that is missing.
  virtual const Code* find_known_code(RuntimeAddress address) { return find_code(address); }
  // Leaves a frame of generated code, and may set its tag.
  virtual Step step_generated(Cursor& /*cursor*/, Frame& /*frame*/) { return {}; }
  // For generated code whose runtime declines, in the frame at `index`. With null, the frame pointer is
  // followed.
  virtual GeneratedRules* generated_rules(size_t /*index*/) { return nullptr; }
  // The sample's PC and the return addresses that the frame pointer led to, read while the thread stood
  // still. They reach other stacks, which the copy does not. Empty if there are none.
  virtual std::span<const uint64_t> frame_pointer_chain() { return {}; }
  // Whether a runtime has a frame with a frame pointer return to this address, though no call precedes it.
  virtual bool resumes_frame(const Code& /*code*/, RuntimeAddress /*address*/) { return false; }
  // True if it knows this frame and all its callers, so that the stack counts as whole with it.
  virtual bool knows_rest(const Frame& /*frame*/, size_t /*index*/) { return false; }
  // Told why the stack is cut short, if the walk can tell.
  virtual void on_cut(CutCause /*cause*/) {}
};

// Leaves the cursor's frame by the rule that `table` has for `vma`; declines if it has none.
Step step_by_table(UnwindTable& table, Vma vma, Cursor& cursor);

// Replaces `frames` by the stack, leaf first; there is always the leaf. Returns why it ends.
StackEnd walk(const arch::Arch& arch, const arch::Registers& registers, Bytes stack, Target& target,
              std::vector<Frame>& frames);

}  // namespace locus::unwind
