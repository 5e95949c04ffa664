#include "runtime/v8/v8.h"

#include <algorithm>

#include "base/clock.h"
#include "runtime/registry.h"
#include "runtime/v8/compiled_code.h"

namespace locus::runtime::v8 {
namespace {

using profile::Execution;

// Below a frame's FP.
constexpr uint64_t kContextSlot = 8;
constexpr uint64_t kFunctionSlot = 16;
constexpr uint64_t kBytecodeSlot = 32;
constexpr uint64_t kOffsetSlot = 40;
constexpr size_t kMostBytecodes = 1 << 16;

constexpr const char* kDispatch[] = {"Builtins_Interpreter*",
                                     "Builtins_*Handler",
                                     "Builtins_Baseline*",
                                     "Builtins_JS*Entry*",
                                     "Builtins_JS*ConstructStub*",
                                     "Builtins_Call*",
                                     "Builtins_Construct*",
                                     "Builtins_CEntry*",
                                     "Builtins_AdaptorWith*",
                                     "Builtins_ResumeGenerator*",
                                     "Builtins_FunctionPrototype[AC]*",
                                     "Builtins_Reflect[AC][po]*",
                                     "v8::internal::Execution::*",
                                     "v8::internal::(anonymous namespace)::Invoke*",
                                     "v8::Function::Call(*"};

ScriptFrame compiled_frame(uint32_t host, const CompiledCode& code, bool is_inlined) {
  return {.host = host,
          .execution = Execution::compiled,
          .replaces_host = true,
          .is_inlined = is_inlined,
          .code = code.instructions};
}

class V8Reader final : public ScriptReader {
 public:
  V8Reader(const Layout& layout, ScriptProcess process, std::unique_ptr<Memory> memory)
      : layout_(layout),
        process_(std::move(process)),
        memory_(std::move(memory)),
        heap_(*memory_, layout),
        functions_(heap_),
        codes_(heap_, functions_),
        recipe_{kV8Frames, 1, {{layout.builtins.start + process_.bias, layout.builtins.size}}} {}

  void read(const events::Sample& sample, ScriptStack& stack) override {
    if (sample.registers == nullptr) return;
    sample_ = &sample;
    stack_ = &stack;
    copy_ = {sample.registers->values[sample.arch->sp], sample.stack};
    in_use_.clear();
    met_new_code_ = false;
    if (sample.time > functions_read_at_) {
      shared_by_function_.clear();
      functions_read_at_ = now_ns();
    }
    for (uint32_t index = 0; index < stack.native.size(); ++index) {
      const NativeFrame& frame = stack.native[index];
      if (frame.is_generated || (frame.vma && layout_.builtins.contains(frame.vma->value)))
        cover(frame.address.value);
      CompiledCode* code = frame.is_generated ? codes_.find(frame.address.value, sample.time) : nullptr;
      if (code != nullptr && code->function) {
        add_optimised(index, *code);
      } else if (code != nullptr && code->bytecode != 0) {
        add_baseline(index, *code);
      } else if (frame.is_generated ? code == nullptr || code->is_builtin
                                    : frame.vma && layout_.builtins.contains(frame.vma->value)) {
        add_if_interpreted(index);
      }
    }
    if (memory_->last_error() == EPERM && !std::exchange(has_warned_, true))
      warn_of_closed_memory(process_, "javascript");
  }

  bool is_meeting_new_code() const override { return met_new_code_; }

  // With a link register, a frame record does not show where the frame of native code above it begins.
  const FrameRecipe* frame_recipe() override {
    return !arch::native().has_link_register ? &recipe_ : nullptr;
  }

 private:
  // Each isolate reserves one range for its code and a copy of the builtins, and maps it piece by piece.
  void cover(uint64_t address) {
    constexpr uint64_t kCodeRange = uint64_t{128} << 20U;
    constexpr uint64_t kPage = uint64_t{256} << 10U;
    const std::span spans(recipe_.spans, recipe_.span_count);
    if (std::ranges::any_of(spans, [&](const CodeSpan& span) { return address - span.start < span.size; }))
      return;
    const uint64_t page = address - address % kPage;
    for (CodeSpan& span : spans.subspan(1)) {
      const uint64_t start = std::min<uint64_t>(span.start, page);
      const uint64_t size = std::max<uint64_t>(span.start + span.size, page + kPage) - start;
      if (size > kCodeRange) continue;
      span = {start, size};
      return;
    }
    if (recipe_.span_count < kMostCodeSpans) recipe_.spans[recipe_.span_count++] = {page, kPage};
  }

  Tagged slot(const NativeFrame& frame, uint64_t distance) const {
    return frame.fp - distance < frame.sp ? 0 : copy_.word_at(frame.fp - distance, kWord).value_or(0);
  }

  void add(const FunctionPtr& function, uint32_t line, ScriptFrame frame) {
    static const ScriptFunction unknown;
    frame.function = function ? &in_use_.emplace_back(function)->named : &unknown;
    frame.line = line;
    stack_->frames.push_back(frame);
  }

  // 0 if the function has died. A young one that has moved has its new address in place of its map.
  Tagged shared_of(Tagged function) {
    const auto [entry, is_new] = shared_by_function_.try_emplace(function);
    if (!is_new) return entry->second;
    Tagged map = heap_.field(function, 0);
    if (map != 0 && map % kWord == 0) map = heap_.field(function = map + 1, 0);
    const uint16_t type = heap_.type_in(map).value_or(0);
    if (type >= layout_.first_function_type && type <= layout_.last_function_type)
      entry->second = heap_.field(function, layout_.function_shared);
    return entry->second;
  }

  // Null unless it is known whose it is, or it is that of `shared`.
  std::shared_ptr<const Bytecode> find_bytecode(Tagged bytecode, Tagged shared) {
    if (const auto known = bytecodes_.find(bytecode); known != bytecodes_.end()) {
      const std::shared_ptr<Bytecode>& found = known->second;
      if (found->checked_at >= sample_->time) return found;
      if (functions_.bytecode_of(found->function->shared) == bytecode || memory_->last_error() == ESRCH) {
        found->checked_at = now_ns();
        return found;
      }
      if (sample_->time < found->checked_at + kRecent && !heap_.is(bytecode, layout_.bytecode_type))
        return found;
      bytecodes_.erase(known);
    }
    if (shared == 0 || functions_.bytecode_of(shared) != bytecode) return nullptr;
    FunctionPtr function = functions_.read(shared);
    if (!function) return nullptr;
    met_new_code_ = true;
    if (bytecodes_.size() == kMostBytecodes) bytecodes_.clear();
    const std::string table = heap_.bytes(heap_.field(bytecode, layout_.bytecode_positions));
    return bytecodes_[bytecode] = std::make_shared<Bytecode>(
               Bytecode{std::move(function), decode_positions(as_bytes(table), layout_), now_ns()});
  }

  // The slot is brought up to date only for calls. Between them, on x86-64, r9 has it and r12 the bytecode.
  std::optional<uint32_t> bytecode_offset(uint32_t index, Tagged bytecode) const {
    constexpr unsigned kR9 = 9;
    constexpr unsigned kR12 = 12;
    const arch::Registers& registers = *sample_->registers;
    const uint64_t first = layout_.bytecode_data - 1U;
    const bool is_live = index <= 1 && sample_->arch->id == arch::ArchId::x86_64 && registers.has(kR9) &&
                         registers.has(kR12) && registers.values[kR12] == bytecode &&
                         stack_->native[0].fp == stack_->native[index].fp &&
                         registers.values[kR9] - first < 1 << 16;
    const Tagged stored = slot(stack_->native[index], kOffsetSlot);
    const uint64_t offset = is_live ? registers.values[kR9] : stored % 2 == 0 ? stored >> 32U : 0;
    return offset < first ? std::nullopt : std::optional(static_cast<uint32_t>(offset - first));
  }

  void add_if_interpreted(uint32_t index) {
    NativeFrame& frame = stack_->native[index];
    const NativeFrame* caller = index + 1 < stack_->native.size() ? &stack_->native[index + 1] : nullptr;
    // Code without a frame of its own still has its caller's FP.
    if (caller != nullptr && (frame.fp >= caller->sp || frame.fp == caller->fp)) return;
    const Tagged bytecode = slot(frame, kBytecodeSlot);
    if (!is_object(slot(frame, kContextSlot)) || !is_object(slot(frame, kFunctionSlot)) ||
        !is_object(bytecode))
      return;
    const Tagged shared = shared_of(slot(frame, kFunctionSlot));
    const auto found = find_bytecode(bytecode, shared);
    // A built-in function has no such slot, and may have there what an earlier frame has left.
    if (shared != 0 && (found == nullptr || found->function->shared != shared) &&
        functions_.bytecode_of(shared) == 0)
      return;
    if (found == nullptr && !heap_.is(bytecode, layout_.bytecode_type)) return;
    frame.is_dispatch = true;
    add(found != nullptr ? found->function : nullptr,
        found != nullptr ? found->line_at(bytecode_offset(index, bytecode)) : 0, {.host = index});
  }

  void add_baseline(uint32_t index, CompiledCode& code) {
    const NativeFrame& frame = stack_->native[index];
    std::shared_ptr<const Bytecode>& found = code.known_bytecode;
    if (found == nullptr) found = find_bytecode(code.bytecode, 0);
    if (found == nullptr) found = find_bytecode(code.bytecode, shared_of(slot(frame, kFunctionSlot)));
    const auto offset = static_cast<uint32_t>(frame.address.value - code.instructions.start);
    const auto next =
        std::ranges::upper_bound(code.bytecode_ends, offset, {}, &std::pair<uint32_t, uint32_t>::first);
    const uint32_t line =
        found == nullptr || next == code.bytecode_ends.end() ? 0 : found->line_at(next->second);
    add(found != nullptr ? found->function : nullptr, line, compiled_frame(index, code, false));
  }

  void add_inlined(uint32_t index, const CompiledCode& code,
                   std::span<const CompiledCode::InlinedFrame> frames) {
    for (size_t depth = frames.size(); depth-- > 0;) {
      const CompiledCode::InlinedFrame& frame = frames[depth];
      const Tagged shared = frame.function ? frame.function->shared : 0;
      const auto found = find_bytecode(functions_.bytecode_of(shared), shared);
      // The offset is negative before the function's first bytecode.
      const auto offset =
          frame.bytecode_offset < 0 ? std::nullopt : std::optional<uint32_t>(frame.bytecode_offset);
      add(frame.function, found != nullptr ? found->line_at(offset) : 0,
          compiled_frame(index, code, depth != 0));
    }
  }

  void add_optimised(uint32_t index, CompiledCode& code) {
    const uint32_t offset = code.offset_of(stack_->native[index].address.value, index > 0);
    if (const auto frames = codes_.frames_near(code, offset); !frames.empty())
      return add_inlined(index, code, frames);
    Position position = position_at(code.positions, offset);
    for (size_t depth = 0;; ++depth) {
      const auto id = static_cast<uint64_t>(position.inlined_call());
      CompiledCode::InlinedCall* call = id < code.inlined.size() && depth < kDeepestInlining
                                            ? &code.inlined[static_cast<size_t>(id)]
                                            : nullptr;
      const FunctionPtr function = call != nullptr ? codes_.inlined_function(code, *call) : code.function;
      const int64_t in_source = position.in_source();
      add(function,
          !function       ? 0
          : in_source < 0 ? function->named.first_line
                          : function->line_at(static_cast<uint32_t>(in_source)),
          compiled_frame(index, code, call != nullptr));
      if (call == nullptr) return;
      position = call->site;
    }
  }

  const Layout& layout_;
  ScriptProcess process_;
  std::unique_ptr<Memory> memory_;
  Heap heap_;
  Functions functions_;
  CompiledCodes codes_;
  FrameRecipe recipe_;
  absl::flat_hash_map<Tagged, std::shared_ptr<Bytecode>> bytecodes_;
  absl::flat_hash_map<Tagged, Tagged> shared_by_function_;  // for one batch of samples
  uint64_t functions_read_at_ = 0;
  bool has_warned_ = false;

  // Of the sample in hand.
  const events::Sample* sample_ = nullptr;
  ScriptStack* stack_ = nullptr;
  unwind::StackCopy copy_;
  bool met_new_code_ = false;
  std::vector<FunctionPtr> in_use_;
};

class V8 final : public Interpreter {
 public:
  explicit V8(Layout layout) : layout_(std::move(layout)) {}

  std::string_view language() const override { return "javascript"; }
  bool is_dispatch(std::string_view function) const override { return matches_any(function, kDispatch); }
  bool keeps_frame_pointers() const override { return true; }
  // The frames that deoptimisation builds return to the start of a builtin.
  bool resumes_frames_at(Vma vma) const override {
    return layout_.builtins.contains(vma.value) && vma.value % 32 == 0;
  }
  std::optional<events::ChainWalker> walker(uint64_t /*bias*/) const override { return std::nullopt; }
  std::unique_ptr<ScriptReader> make_reader(const ScriptProcess& process) const override {
    return v8::make_reader(layout_, process, std::make_unique<ProcessMemory>(process.pid));
  }

 private:
  Layout layout_;
};

FoundInterpreter find_v8(const elf::ElfFile& file) {
  std::optional<Result<Layout>> layout = read_layout(file);
  if (!layout) return nullptr;
  LOCUS_TRY(*layout);
  return std::make_shared<V8>(std::move(**layout));
}

}  // namespace

std::unique_ptr<ScriptReader> make_reader(const Layout& layout, const ScriptProcess& process,
                                          std::unique_ptr<Memory> memory) {
  return std::make_unique<V8Reader>(layout, process, std::move(memory));
}

LOCUS_REGISTER_RUNTIME(v8, .find_interpreter = find_v8);

}  // namespace locus::runtime::v8
