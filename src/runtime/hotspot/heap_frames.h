// The frames that a virtual thread has left on the heap, as chain.h has copied them. They are laid out as on
// a stack, but a word that points into the stack holds its distance instead.
#pragma once

#include <vector>

#include "events/chain_walk.h"
#include "runtime/hotspot/frame_owner.h"
#include "runtime/hotspot/machine.h"

namespace locus::runtime::hotspot {

class HeapFrames {
 public:
  HeapFrames(const Machine& machine, Methods& methods, CodeCache& code)
      : machine_(machine), methods_(methods), code_(code) {}

  // False if the chain has none.
  bool start(const events::ChainView& chain);
  void stop() { next_ = Next::cut; }
  bool is_walking() const { return next_ != Next::cut; }

  enum class Next : uint8_t { caller, none, cut };
  // Gives `frame` the address of the present one. The last is that of the method which has mounted the
  // thread.
  Next leave(uint64_t time, unwind::Frame& frame, FrameOwner& owner);

 private:
  // 0 for what was not copied.
  uint64_t word(uint64_t index) const {
    return index < words_.size() ? words_[static_cast<size_t>(index)] : 0;
  }
  uint64_t fp() const { return sp_ - 2 + word(sp_ - 2); }
  Next leave_interpreted(uint64_t time, FrameOwner& owner);
  Next leave_compiled(const BlobPtr& blob, unwind::Frame& frame, FrameOwner& owner);
  Next go_to(uint64_t sp, uint64_t own_sp);
  Next enter_next_chunk();

  const Machine& machine_;
  Methods& methods_;
  CodeCache& code_;
  std::span<const ChainFrame> rest_;
  bool is_whole_ = false;
  Next next_ = Next::cut;
  // Of the present chunk.
  std::vector<uint64_t> words_;
  uint64_t bottom_ = 0;
  uint64_t sp_ = 0;
  uint64_t own_sp_ = 0;  // before an interpreted callee made room for its arguments
};

}  // namespace locus::runtime::hotspot
