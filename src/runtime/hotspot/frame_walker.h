// Leaves one frame of a JVM's generated code, and says whose it was.
//
// A frame that made a Java call is whole, and one rule leaves it. The top frame of a run of generated
// code may be half built or belong to a hand-written stub. There the instructions decide, and a caller
// is believed only if its address is one that such code returns to.
#pragma once

#include <array>

#include "runtime/hotspot/code_cache.h"
#include "runtime/hotspot/heap_frames.h"
#include "runtime/hotspot/interpreter.h"
#include "runtime/hotspot/stub_names.h"

namespace locus::runtime::hotspot {

class FrameWalker {
 public:
  // `library` is the extent of libjvm.so, which calls some stubs itself.
  FrameWalker(Memory& memory, const Layout& layout, const Machine& machine, Methods& methods, CodeCache& code,
              Range library)
      : memory_(memory),
        layout_(layout),
        machine_(machine),
        methods_(methods),
        code_(code),
        library_(library),
        stub_names_(memory, layout),
        heap_(machine_, methods, code) {}

  void begin_sample(uint64_t time, const std::optional<events::ChainView>& heap_chain);
  // Declines code that is not the JVM's. It corrects the address of a deoptimised frame.
  unwind::Step step(unwind::Cursor& cursor, unwind::Frame& frame, FrameOwner& owner);
  // What the address alone tells; none if the code is not the JVM's.
  std::optional<FrameOwner> identify(const unwind::Frame& frame);
  // Whether this sample's walk ended for want of the frames that a virtual thread has on the heap.
  bool met_unmounted_frames() const { return met_unmounted_frames_; }

 private:
  // The instructions on both sides of an address. Empty if they cannot be read.
  struct CodeWindow {
    std::array<uint8_t, 96> bytes{};
    size_t at = 0;
    size_t size = 0;

    Bytes all() const { return Bytes(bytes).first(size); }
    Bytes ahead() const { return Bytes(bytes).subspan(at, size - at); }
  };

  // The frame that is being left.
  struct Position {
    const unwind::Cursor& cursor;
    uint64_t pc;
    uint64_t sp;
    std::optional<uint64_t> fp;
    bool interrupted;  // at any instruction, and with all its registers
    bool whole;        // its callee was a Java frame
    bool ran_out = false;

    std::optional<uint64_t> word(uint64_t address);
    std::optional<uint64_t> value(unsigned number) const;
  };

  unwind::Step leave_heap_frame(unwind::Cursor& cursor, unwind::Frame& frame, FrameOwner& owner);
  unwind::Step return_to_carrier(unwind::Cursor& cursor);
  std::optional<Caller> leave_compiled(Position& at, const BlobPtr& blob, unwind::Frame& frame,
                                       FrameOwner& owner);
  std::optional<FrameShape> unfinished_shape(const Position& at, const Blob& blob, const CodeWindow& window);
  std::optional<Caller> leave_interpreter(Position& at, const Blob& blob, FrameOwner& owner);
  std::optional<Caller> leave_interpreted_frame(Position& at, bool just_built, FrameOwner& owner);
  std::optional<Caller> leave_during_call(Position& at, bool sender_sp_is_set);
  std::optional<Caller> leave_stub(Position& at, const Blob& blob, FrameOwner& owner);
  std::optional<Caller> leave_routine(Position& at, const Blob& blob);
  bool may_have_no_frame(const Position& at, const Caller& caller, const Blob& blob);
  std::optional<Caller> search_for_call(Position& at, const Blob& callee);

  std::optional<Caller> by_shape(Position& at, const FrameShape& shape) const;
  std::optional<Caller> by_frame_pointer(Position& at) const;
  bool is_interpreted_frame(Position& at, uint64_t fp);
  bool returns_to_java(const std::optional<Caller>& caller);
  bool returns_to_jvm(const std::optional<Caller>& caller);
  bool in_code_cache(const std::optional<Caller>& caller) const;
  std::optional<uint64_t> call_before(uint64_t return_address);
  CodeWindow code_around(uint64_t address, const Blob& blob);
  const MethodEntry* entry_near(uint64_t pc);
  uint64_t call_stub_return();

  Memory& memory_;
  const Layout& layout_;
  const Machine machine_;
  Methods& methods_;
  CodeCache& code_;
  const Range library_;

  std::vector<MethodEntry> method_entries_;
  uint64_t call_stub_return_ = 0;
  StubNames stub_names_;

  uint64_t time_ = 0;
  std::optional<Caller> java_caller_;  // of the last frame that was left, if that was a Java method's
  std::optional<events::ChainView> heap_chain_;  // until it is used
  HeapFrames heap_;
  bool met_unmounted_frames_ = false;
};

}  // namespace locus::runtime::hotspot
