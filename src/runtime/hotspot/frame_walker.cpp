#include "runtime/hotspot/frame_walker.h"

#include <algorithm>

#include "events/frame_recipe.h"

namespace locus::runtime::hotspot {
namespace {

// How far SP can be from the caller's during a call: room for arguments and locals.
constexpr uint64_t kLargestCallArea = 8192;
constexpr uint64_t kLongestPrologue = 128;
constexpr uint64_t kLongestAdapter = 8192;
// Intrinsics and slow paths push a few registers on top of a compiled frame.
constexpr uint64_t kMostPushed = 4 * kWord;
constexpr std::string_view kYield = "jdk.internal.vm.Continuation.doYield";

unwind::Step ended_by(StackEnd end) { return {unwind::Step::Kind::ended, end}; }

void move_to(unwind::Cursor& cursor, const Caller& caller) {
  // Java code preserves no register for its caller.
  cursor.registers.known = 0;
  cursor.registers.pc = caller.pc;
  cursor.registers.set(cursor.arch.sp, caller.sp);
  if (caller.fp) cursor.registers.set(cursor.arch.fp, *caller.fp);
  cursor.pc_is_return_address = true;
}

}  // namespace

std::optional<uint64_t> FrameWalker::Position::word(uint64_t address) {
  const auto found = cursor.stack.word_at(address, kWord);
  constexpr uint64_t kLargestFrame = uint64_t{1} << 20U;
  if (!found && address - sp < kLargestFrame) ran_out = true;
  return found;
}

std::optional<uint64_t> FrameWalker::Position::value(unsigned number) const {
  return cursor.registers.has(number) ? std::optional(cursor.registers.values[number]) : std::nullopt;
}

void FrameWalker::begin_sample(uint64_t time, const std::optional<events::ChainView>& heap_chain) {
  heap_chain_ = heap_chain;
  heap_.stop();
  time_ = time;
  java_caller_.reset();
  met_unmounted_frames_ = false;
}

unwind::Step FrameWalker::step(unwind::Cursor& cursor, unwind::Frame& frame, FrameOwner& owner) {
  if (heap_.is_walking()) return leave_heap_frame(cursor, frame, owner);
  arch::Registers& registers = cursor.registers;
  const BlobPtr blob = code_.find(frame.lookup_address().value, time_);
  if (!blob) return code_.contains(registers.pc) ? ended_by(StackEnd::no_unwind_info) : unwind::Step{};
  if (!registers.has(cursor.arch.sp)) return ended_by(StackEnd::bad_frame);

  Position at{.cursor = cursor, .pc = registers.pc, .sp = registers.values[cursor.arch.sp]};
  at.fp = at.value(cursor.arch.fp);
  at.interrupted = !cursor.pc_is_return_address;
  at.whole = java_caller_ && java_caller_->pc == at.pc && java_caller_->sp == at.sp;
  if (blob->kind == BlobKind::continuations && at.whole) {
    // A virtual thread's frames are brought back from the heap a few at a time, by this stub.
    if (heap_chain_ && heap_.start(*std::exchange(heap_chain_, std::nullopt)))
      return leave_heap_frame(cursor, frame, owner);
    owner.stub = "[unmounted frames]";
    met_unmounted_frames_ = true;
    return {unwind::Step::Kind::ended, StackEnd::truncated, CutCause::other_stack};
  }

  const std::optional<Caller> caller = blob->kind == BlobKind::method ? leave_compiled(at, blob, frame, owner)
                                       : blob->kind == BlobKind::interpreter
                                           ? leave_interpreter(at, *blob, owner)
                                           : leave_stub(at, *blob, owner);
  // While it yields, a frame may be both on the stack and on the heap.
  if (heap_chain_ && blob->compiled.method && blob->compiled.method->name == kYield) heap_chain_.reset();
  if (!blob->seen.covers(time_)) owner = {};
  if (!caller || caller->sp < at.sp) return ended_by(at.ran_out ? StackEnd::truncated : StackEnd::bad_frame);

  move_to(cursor, *caller);
  const bool is_java = blob->kind == BlobKind::method || blob->kind == BlobKind::interpreter;
  java_caller_ = is_java ? caller : std::nullopt;
  return {unwind::Step::Kind::stepped};
}

unwind::Step FrameWalker::leave_heap_frame(unwind::Cursor& cursor, unwind::Frame& frame, FrameOwner& owner) {
  switch (heap_.leave(time_, frame, owner)) {
    case HeapFrames::Next::caller:
      return {unwind::Step::Kind::stepped};
    case HeapFrames::Next::none:
      return return_to_carrier(cursor);
    default:
      return {unwind::Step::Kind::ended, StackEnd::truncated, CutCause::other_stack};
  }
}

// SP has stayed below the frame that mounted the thread. That holds a record without code addresses, and then
// its own link.
unwind::Step FrameWalker::return_to_carrier(unwind::Cursor& cursor) {
  constexpr uint64_t kSmallestRecord = 6 * kWord;
  constexpr uint64_t kFurthest = 64 * kWord;
  Position at{.cursor = cursor, .sp = cursor.registers.values[cursor.arch.sp]};
  for (uint64_t size = kSmallestRecord + 2 * kWord; size < kFurthest; size += kWord) {
    const std::optional<Caller> caller = by_shape(at, FrameShape::whole(size));
    if (!caller) return ended_by(StackEnd::truncated);
    if (!returns_to_java(caller)) continue;
    java_caller_ = caller;
    move_to(cursor, *caller);
    return {unwind::Step::Kind::stepped};
  }
  return ended_by(StackEnd::bad_frame);
}

std::optional<FrameOwner> FrameWalker::identify(const unwind::Frame& frame) {
  const BlobPtr blob = code_.find(frame.lookup_address().value, time_);
  if (!blob) return std::nullopt;
  if (!blob->seen.covers(time_)) return FrameOwner{};
  if (blob->kind != BlobKind::method) return FrameOwner{.stub = blob->name};
  const uint64_t pc = frame.address.value;
  return FrameOwner{.compiled = blob, .in_body = pc >= blob->frame_complete && pc <= blob->compiled.stubs};
}

// The frame of a compiled method that was interrupted, if it is not the whole one.
std::optional<FrameShape> FrameWalker::unfinished_shape(const Position& at, const Blob& blob,
                                                        const CodeWindow& window) {
  const CompiledMethod& code = blob.compiled;
  // Before the entry is the check of the receiver's class.
  if (!code.is_osr && at.pc <= code.entry) return machine_.frameless;
  const uint64_t executed = at.pc - code.entry;
  if (executed < kLongestPrologue && (code.is_osr || at.pc < blob.frame_complete)) {
    if (const auto start = memory_.bytes({code.entry, executed + kWord})) {
      const FrameShape shape = machine_.after_prologue(as_bytes(*start), static_cast<size_t>(executed));
      if (shape.size < blob.frame_size || !shape.fp_slot) return shape;
    }
  }
  const auto shape = machine_.from_next_instructions(window.ahead());
  return shape == FrameShape::whole(blob.frame_size) ? std::nullopt : shape;
}

std::optional<Caller> FrameWalker::leave_compiled(Position& at, const BlobPtr& blob, unwind::Frame& frame,
                                                  FrameOwner& owner) {
  const CompiledMethod& code = blob->compiled;
  owner.compiled = blob;
  owner.in_body = at.pc <= code.stubs;
  if (!at.interrupted && blob->is_deopt_handler(at.pc)) {
    const uint64_t original = at.word(at.sp + code.original_pc_slot).value_or(0);
    owner.in_body = original > blob->code_start && original <= code.stubs;
    if (owner.in_body) frame.address = RuntimeAddress(original);
  }
  // The wrappers that link method handles have no frame.
  const FrameShape whole = blob->frame_size == 0 ? machine_.frameless : FrameShape::whole(blob->frame_size);
  const std::optional<Caller> usual = by_shape(at, whole);
  if (at.whole && in_code_cache(usual)) return usual;

  const CodeWindow window = code_around(at.pc, *blob);
  if (at.interrupted && at.pc >= code.stubs && !blob->is_deopt_handler(at.pc)) {
    // The method has called one of its own stubs, on the way to another method.
    const auto caller = by_shape(at, machine_.frameless);
    if (caller && blob->extent.contains(caller->pc)) {
      owner = {.stub = "call trampoline"};
      return caller;
    }
  } else if (at.interrupted) {
    if (const auto shape = unfinished_shape(at, *blob, window)) {
      owner.in_body = at.pc >= blob->frame_complete && code.is_osr;
      if (const auto caller = by_shape(at, *shape); in_code_cache(caller)) return caller;
    }
  } else if (!machine_.from_next_instructions(window.ahead())) {
    if (const uint64_t pushed = machine_.popped_after_call(window.ahead())) {
      const auto caller = by_shape(at, FrameShape::whole(blob->frame_size + pushed));
      if (returns_to_java(caller)) return caller;
    }
  }
  if (returns_to_java(usual)) return usual;
  // In an excerpt, the next return address that was sent need not be the caller's.
  if (usual && usual->pc == (kUnsentWord & machine_.address_mask)) return std::nullopt;
  for (uint64_t pushed = kWord; blob->frame_size != 0 && pushed <= kMostPushed; pushed += kWord) {
    const auto caller = by_shape(at, FrameShape::whole(blob->frame_size + pushed));
    if (returns_to_java(caller)) return caller;
  }
  if (blob->name == "native nmethod") {
    if (const auto caller = by_frame_pointer(at); returns_to_java(caller)) return caller;
  }
  // The caller's code may have gone since, or the JVM itself.
  return in_code_cache(usual) ? usual : std::nullopt;
}

const MethodEntry* FrameWalker::entry_near(uint64_t pc) {
  if (method_entries_.empty()) method_entries_ = read_method_entries(memory_, layout_, machine_);
  const auto after =
      std::partition_point(method_entries_.begin(), method_entries_.end(),
                           [&](const MethodEntry& entry) { return entry.without_frame.start <= pc; });
  return after == method_entries_.begin() ? nullptr : &*(after - 1);
}

std::optional<Caller> FrameWalker::leave_interpreter(Position& at, const Blob& blob, FrameOwner& owner) {
  const MethodEntry* entry = at.whole ? nullptr : entry_near(at.pc);
  if (entry != nullptr && entry->without_frame.contains(at.pc)) {
    const bool knows_method = at.interrupted && entry->builds_frame;
    if (knows_method)
      owner.interpreted = methods_.find(at.value(machine_.method_register).value_or(0), time_);
    if (owner.interpreted) {
      owner.bytecode_index = 0;
    } else {
      owner.stub = blob.name;
    }
    return leave_during_call(at, true);
  }
  if (at.interrupted) {
    const CodeWindow window = code_around(at.pc, blob);
    auto caller = machine_.after_interpreter_exit(window.all(), window.at, at.cursor);
    if (caller) caller = {caller->pc & machine_.address_mask, std::max(caller->sp, at.sp), at.fp};
    if (returns_to_java(caller)) {
      owner.stub = blob.name;
      return caller;
    }
  }
  const bool just_built =
      at.interrupted && entry != nullptr && entry->builds_frame && at.pc == entry->without_frame.end();
  return leave_interpreted_frame(at, just_built, owner);
}

std::optional<Caller> FrameWalker::leave_interpreted_frame(Position& at, bool just_built, FrameOwner& owner) {
  if (!at.fp || *at.fp < at.sp) return std::nullopt;
  const uint64_t fp = *at.fp;
  // While a frame is being built, what is not yet in its slot is still in a register.
  const auto slot_or_register = [&](uint64_t slot, unsigned number) {
    const bool stored = fp - at.sp >= slot && !just_built;
    return (stored ? at.word(fp - slot) : at.value(number)).value_or(0);
  };
  owner.interpreted = methods_.find(slot_or_register(kMethodSlot, machine_.method_register), time_);
  if (owner.interpreted) {
    const Range bytecode = owner.interpreted->bytecode;
    // The slot is brought up to date only for calls.
    uint64_t current = at.interrupted ? at.value(machine_.bytecode_register).value_or(0) : 0;
    if (!bytecode.contains(current)) current = at.word(fp - machine_.bytecode_slot * kWord).value_or(0);
    if (bytecode.contains(current)) {
      owner.bytecode_index = static_cast<uint32_t>(current - bytecode.start);
    } else if (at.whole && bytecode.size != 0) {
      owner.interpreted = nullptr;  // the frame is not this method's
    }
  }
  std::optional<Caller> caller = by_frame_pointer(at);
  if (!in_code_cache(caller)) return std::nullopt;
  // A compiled caller's frame starts where it did before the arguments were copied below it.
  caller->sp = std::max(caller->sp, slot_or_register(kSenderSpSlot, machine_.sender_sp_register));
  return caller;
}

// Between a call and the frame of an interpreted callee, arguments and locals are being laid out.
std::optional<Caller> FrameWalker::leave_during_call(Position& at, bool sender_sp_is_set) {
  std::optional<Caller> caller = by_shape(at, machine_.frameless);
  if (at.interrupted && !returns_to_java(caller)) {
    caller = {at.value(machine_.return_register).value_or(0) & machine_.address_mask, at.sp, at.fp};
  }
  for (uint64_t pushed = kWord; !returns_to_java(caller); pushed += kWord) {
    if (pushed > kMostPushed) return std::nullopt;
    caller = by_shape(at, {.size = pushed + kWord, .return_slot = pushed});
  }
  const uint64_t sender_sp = at.value(machine_.sender_sp_register).value_or(0);
  if (sender_sp_is_set && sender_sp - at.sp < kLargestCallArea) caller->sp = sender_sp;
  return caller;
}

std::optional<Caller> FrameWalker::leave_stub(Position& at, const Blob& blob, FrameOwner& owner) {
  owner.stub = blob.name;
  if (at.pc == call_stub_return()) {
    owner.stub = "call_stub";
    return by_frame_pointer(at);
  }
  if (blob.kind == BlobKind::upcall) {
    const auto shape =
        at.interrupted ? machine_.from_next_instructions(code_around(at.pc, blob).ahead()) : std::nullopt;
    return shape ? by_shape(at, *shape) : by_frame_pointer(at);
  }
  if (blob.kind == BlobKind::frameless && at.interrupted) {
    const auto caller = by_shape(at, machine_.frameless);
    if (in_code_cache(caller) || blob.name.starts_with("jni_")) return caller;
  }
  if (blob.kind == BlobKind::frameless) return leave_during_call(at, false);
  if (blob.kind == BlobKind::adapter) {
    const auto passed = memory_.bytes({blob.code_start, std::min(at.pc - blob.code_start, kLongestAdapter)});
    return leave_during_call(at, passed && machine_.has_set_sender_sp(as_bytes(*passed)));
  }

  const std::optional<Caller> caller = leave_routine(at, blob);
  if (blob.name.starts_with("StubRoutines")) {
    const uint64_t entry = caller ? call_before(caller->pc).value_or(0) : 0;
    if (std::string name = stub_names_.find(at.pc, entry, blob.extent, time_); !name.empty())
      owner.stub = std::move(name);
  }
  return caller;
}

// Hand-written code: most of it keeps a frame pointer, some has a fixed frame, and some has none.
std::optional<Caller> FrameWalker::leave_routine(Position& at, const Blob& blob) {
  if (at.interrupted) {
    if (const auto shape = machine_.from_next_instructions(code_around(at.pc, blob).ahead())) {
      if (const auto caller = by_shape(at, *shape); returns_to_jvm(caller)) return caller;
    }
    // A link register would also point to the last call that the stub has made itself.
    const auto caller = by_shape(at, machine_.frameless);
    if (returns_to_jvm(caller) && !blob.extent.contains(caller->pc) && may_have_no_frame(at, *caller, blob))
      return caller;
  }
  if (blob.frame_size != 0) {
    const auto caller = by_shape(at, FrameShape::whole(blob.frame_size));
    // The caller of the safepoint handler is at a poll, not at a call.
    if (at.interrupted || blob.name != "SafepointBlob" ? returns_to_jvm(caller) : in_code_cache(caller))
      return caller;
  }
  // If the stub has not set FP, it may be that of an interpreted frame much further up.
  if (at.fp && *at.fp - at.sp < kLargestCallArea && !is_interpreted_frame(at, *at.fp)) {
    if (const auto caller = by_frame_pointer(at); returns_to_jvm(caller)) return caller;
  }
  return search_for_call(at, blob);
}

// Scratch space at SP may hold the return address of an earlier call, to another routine of the same blob.
bool FrameWalker::may_have_no_frame(const Position& at, const Caller& caller, const Blob& blob) {
  const uint64_t entry = call_before(caller.pc).value_or(0);
  if (!machine_.frameless.return_slot || entry == 0 || entry == at.pc) return true;
  if (!blob.extent.contains(entry)) return !blob.name.starts_with("StubRoutines");
  return machine_.after_prologue(code_around(entry, blob).ahead(), 1) == machine_.frameless;
}

// The last resort: the nearest word on the stack that is the return address of a call to this very code. Many
// routines share a blob, and scratch space may still hold the return address of a call to another, such as
// an array copy. So the call counts whose target lies closest before the PC.
std::optional<Caller> FrameWalker::search_for_call(Position& at, const Blob& callee) {
  constexpr uint64_t kFurthest = 256 * kWord;
  std::optional<Caller> best;
  uint64_t best_distance = UINT64_MAX;
  for (uint64_t slot = 0; slot < kFurthest; slot += kWord) {
    std::optional<Caller> caller = by_shape(at, {.size = slot + kWord, .return_slot = slot});
    if (!caller) break;
    if (!in_code_cache(caller) || callee.extent.contains(caller->pc)) continue;
    const uint64_t entry = call_before(caller->pc).value_or(0);
    const uint64_t distance = entry <= at.pc ? at.pc - entry : UINT64_MAX;
    if (!callee.extent.contains(entry) || (best && distance >= best_distance)) continue;
    if (slot != 0 && !(at.fp && is_interpreted_frame(at, *at.fp))) caller->fp = at.word(at.sp + slot - kWord);
    best = caller;
    best_distance = distance;
    if (!callee.name.starts_with("StubRoutines")) break;
  }
  return best;
}

std::optional<Caller> FrameWalker::by_shape(Position& at, const FrameShape& shape) const {
  std::optional<uint64_t> pc;
  if (shape.return_slot) {
    pc = at.word(at.sp + *shape.return_slot);
  } else if (at.interrupted) {
    pc = at.value(machine_.return_register);
  }
  if (!pc) return std::nullopt;
  return Caller{*pc & machine_.address_mask, at.sp + shape.size,
                shape.fp_slot ? at.word(at.sp + *shape.fp_slot) : at.fp};
}

std::optional<Caller> FrameWalker::by_frame_pointer(Position& at) const {
  if (!at.fp || *at.fp < at.sp) return std::nullopt;
  return by_shape(at, FrameShape::whole(*at.fp - at.sp + 2 * kWord));
}

bool FrameWalker::is_interpreted_frame(Position& at, uint64_t fp) {
  const uint64_t bytecode_slot = fp - machine_.bytecode_slot * kWord;
  if (bytecode_slot < at.sp) return false;
  const unwind::StackCopy& stack = at.cursor.stack;
  const MethodPtr method = methods_.find(stack.word_at(fp - kMethodSlot, kWord).value_or(0), time_);
  return method && (method->bytecode.size == 0 ||
                    method->bytecode.contains(stack.word_at(bytecode_slot, kWord).value_or(0)));
}

bool FrameWalker::in_code_cache(const std::optional<Caller>& caller) const {
  return caller && code_.contains(caller->pc);
}

// Whether a Java method could have been called from there.
bool FrameWalker::returns_to_java(const std::optional<Caller>& caller) {
  if (!in_code_cache(caller)) return false;
  if (caller->pc == call_stub_return()) return true;
  const BlobPtr blob = code_.find(caller->pc - 1, time_);
  if (!blob) return false;
  // The interpreter pushes its return addresses itself.
  if (blob->kind == BlobKind::interpreter || blob->kind == BlobKind::continuations) return true;
  if (blob->kind != BlobKind::method && blob->kind != BlobKind::upcall) return false;
  return blob->is_deopt_handler(caller->pc) || call_before(caller->pc).has_value();
}

// Whether a stub could have been.
bool FrameWalker::returns_to_jvm(const std::optional<Caller>& caller) {
  if (returns_to_java(caller)) return true;
  return caller && (in_code_cache(caller) || library_.contains(caller->pc)) && call_before(caller->pc);
}

std::optional<uint64_t> FrameWalker::call_before(uint64_t return_address) {
  std::array<uint8_t, 16> behind{};
  if (!memory_.read({return_address - behind.size(), behind.size()}, behind.data())) return std::nullopt;
  return machine_.call_before(behind, return_address);
}

FrameWalker::CodeWindow FrameWalker::code_around(uint64_t address, const Blob& blob) {
  CodeWindow window;
  if (!blob.extent.contains(address)) return window;
  const uint64_t half = window.bytes.size() / 2;
  const uint64_t before = std::min(half, address - blob.extent.start);
  const uint64_t size = before + std::min(half, blob.extent.end() - address);
  if (memory_.read({address - before, size}, window.bytes.data())) {
    window.at = static_cast<size_t>(before);
    window.size = static_cast<size_t>(size);
  }
  return window;
}

uint64_t FrameWalker::call_stub_return() {
  if (call_stub_return_ == 0) call_stub_return_ = layout_.call_stub_return.read(memory_);
  return call_stub_return_;
}

}  // namespace locus::runtime::hotspot
