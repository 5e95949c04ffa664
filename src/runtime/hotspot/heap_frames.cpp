#include "runtime/hotspot/heap_frames.h"

#include "runtime/hotspot/chain.h"
#include "runtime/runtime.h"

namespace locus::runtime::hotspot {
namespace {

constexpr uint64_t kLinkWords = 2;  // the saved FP and the return address

// Its frame is on the stack, but the address that leads to it has been replaced, and no table has it.
BlobPtr mounting_method() {
  static const auto blob = std::make_shared<const Blob>(Blob{
      .serial = kTagLimit / 8 - 1,  // which no real one reaches
      .kind = BlobKind::method,
      .compiled = {.method = std::make_shared<const JavaMethod>(JavaMethod{
                       .name = "jdk.internal.vm.Continuation.enterSpecial", .file = "Continuation.java"})}});
  return blob;
}

}  // namespace

bool HeapFrames::start(const events::ChainView& chain) {
  is_whole_ = chain.head.status == kChainWhole;
  rest_ = chain.frames;
  if ((!is_whole_ && chain.head.status != kChainCut) || rest_.empty()) return false;
  next_ = enter_next_chunk();
  return is_walking();
}

HeapFrames::Next HeapFrames::leave(uint64_t time, unwind::Frame& frame, FrameOwner& owner) {
  if (std::exchange(next_, Next::cut) == Next::none) {
    owner.compiled = mounting_method();
    return Next::none;
  }
  const uint64_t pc = word(sp_ - 1) & machine_.address_mask;
  const BlobPtr blob = code_.find(pc - 1, time);
  if (!blob || !blob->seen.covers(time)) return Next::cut;
  frame.address = RuntimeAddress(pc);
  next_ = blob->kind == BlobKind::interpreter ? leave_interpreted(time, owner)
                                              : leave_compiled(blob, frame, owner);
  return is_walking() ? Next::caller : Next::cut;
}

HeapFrames::Next HeapFrames::enter_next_chunk() {
  if (rest_.empty()) return is_whole_ ? Next::none : Next::cut;
  if (rest_[0].flags != kHotspotStartsChunk) return Next::cut;
  bottom_ = rest_[0].position;
  words_.clear();
  do {
    words_.insert(words_.end(), {rest_[0].code, rest_[0].owner, rest_[0].file, rest_[0].check});
    rest_ = rest_.subspan(1);
  } while (!rest_.empty() && rest_[0].flags == 0);
  sp_ = own_sp_ = kLinkWords;
  return Next::caller;
}

HeapFrames::Next HeapFrames::go_to(uint64_t sp, uint64_t own_sp) {
  if (sp <= sp_ || sp > words_.size()) return Next::cut;
  sp_ = sp;
  own_sp_ = own_sp;
  return Next::caller;
}

HeapFrames::Next HeapFrames::leave_interpreted(uint64_t time, FrameOwner& owner) {
  const MethodPtr method = methods_.find(word(fp() - kMethodSlot / kWord), time);
  const uint64_t current = word(fp() - machine_.bytecode_slot);
  if (method && method->bytecode.contains(current))
    owner = {.interpreted = method,
             .bytecode_index = static_cast<uint32_t>(current - method->bytecode.start)};
  // The slot above the bytecode's points to the first local variable, which is the frame's last word.
  const uint64_t locals = fp() + word(fp() - machine_.bytecode_slot + 1);
  if (fp() >= words_.size()) return Next::cut;
  return locals + 1 >= bottom_ ? enter_next_chunk()
                               : go_to(fp() + kLinkWords, fp() + word(fp() - kSenderSpSlot / kWord));
}

HeapFrames::Next HeapFrames::leave_compiled(const BlobPtr& blob, unwind::Frame& frame, FrameOwner& owner) {
  if (blob->kind == BlobKind::method) {
    const uint64_t original = word(own_sp_ + blob->compiled.original_pc_slot / kWord);
    if (blob->is_deopt_handler(frame.address.value) && blob->extent.contains(original))
      frame.address = RuntimeAddress(original);
    owner = {.compiled = blob, .in_body = frame.address.value <= blob->compiled.stubs};
  } else {
    owner.stub = blob->name;
  }
  const uint64_t sp = own_sp_ + blob->frame_size / kWord;
  return sp + kLinkWords >= bottom_ ? enter_next_chunk() : go_to(sp, sp);
}

}  // namespace locus::runtime::hotspot
