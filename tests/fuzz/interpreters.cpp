// The walkers and readers of interpreters, over memory that is made up as they read it.
//
// Random bytes would seldom point at each other. So the input answers each word that is read for the first
// time, with a choice among the kinds of value that such memory holds. Its first byte chooses the runtime.
#include "base/clock.h"
#include "runtime/hotspot/chain.h"
#include "runtime/php/php.h"
#include "runtime/python/python_reader.h"
#include "runtime/ruby/ruby.h"
#include "runtime/v8/v8.h"
#include "support.h"

namespace locus::fuzz {
namespace {

using runtime::kWord;
using runtime::Range;

constexpr uint64_t kHeap = 0x100000;
constexpr uint64_t kObjectSize = 0x1000;
constexpr uint64_t kStack = kHeap + 8 * kObjectSize;
constexpr Range kLoop = {0x1000, 0x100};

class MadeUpMemory final : public runtime::Memory, public events::ChainMemory {
 public:
  explicit MadeUpMemory(ByteReader& input) : input_(input) {}

  bool gather(std::span<const Range> ranges, void* out) override {
    auto* next = static_cast<uint8_t*>(out);
    for (const Range& range : ranges) {
      for (uint64_t at = range.start; at != range.end(); ++at) {
        const std::optional<uint64_t> word = word_at(at - at % kWord);
        if (!word) return false;
        *next++ = static_cast<uint8_t>(*word >> at % kWord * 8);
      }
    }
    return true;
  }
  bool read_bytes(uint64_t address, void* out, size_t size) override { return read({address, size}, out); }

 private:
  // Addresses past the heap read as zero, so that a search through many pages needs no input.
  std::optional<uint64_t> word_at(uint64_t address) {
    if (const auto known = words_.find(address); known != words_.end()) return known->second;
    if (address < kHeap || input_.at_end()) return std::nullopt;
    if (address % kObjectSize >= kObjectSize / 4 && address > kHeap + 256 * kObjectSize) return 0;
    return words_[address] = next_word();
  }

  uint64_t next_word() {
    const uint8_t kind = input_.u8();
    if (kind % 8 == 0) return 0;
    if (kind % 8 == 1) return input_.u64();
    const uint64_t number = input_.u8();
    const uint64_t object = kHeap + number * kObjectSize;
    const std::array<uint64_t, 6> values = {
        number, number << 32U, object, object + 1, object + kind / 8 * kWord, number << 32U | kind / 8U};
    return values[kind % 8 - 2];
  }

  ByteReader& input_;
  absl::flat_hash_map<uint64_t, uint64_t> words_;
};

runtime::v8::Layout v8_layout(unsigned major) {
  runtime::v8::Layout layout{.major = major, .map_type = 0, .code_type = 0x81, .stream_type = 0x82};
  if (major == 10) layout.stream_type = 0;
  uint16_t next = 0x83;
  for (uint16_t* type : {&layout.bytecode_type, &layout.interpreter_data_type, &layout.shared_type,
                         &layout.shared_wrapper_type, &layout.script_type, &layout.scope_type,
                         &layout.first_function_type, &layout.last_function_type})
    *type = next++;
  next = 0;
  for (uint16_t* offset :
       {&layout.code_data, &layout.code_positions, &layout.code_start, &layout.code_size, &layout.code_flags})
    *offset = next += kWord;
  layout.function_shared = layout.shared_name = layout.bytecode_positions = 16;
  layout.shared_script = layout.bytecode_data = 24;
  layout.scope_first_variable = major >= 13 ? 5 : 3;
  layout.baseline_kind = 3;
  layout.data_shared = 1;
  layout.builtins = kLoop;
  layout.bytecode_sizes = "\1\2\3\1\2\3\1\2\3\1\2\3\1\2\3\1\2\3";
  layout.operand_counts = "\5\3\1\3\3\1\1";
  return layout;
}

struct Subject {
  std::optional<events::ChainWalker> walker;
  std::unique_ptr<runtime::ScriptReader> reader;
};

Subject choose(uint8_t choice, const runtime::v8::Layout& v8, std::unique_ptr<MadeUpMemory> memory) {
  const runtime::ScriptProcess process{1, 0, ignore_warning, std::make_shared<std::any>()};
  const runtime::LoopCode loop{{kLoop}};
  const unsigned version = choice / 4U;
  if (choice % 4 == 0) {
    const runtime::python::Build build{
        *runtime::python::layout_of(9 + version % 7, version % 7 >= 4 && version >= 32),
        kHeap,
        {kHeap + kObjectSize, kHeap + 2 * kObjectSize, kHeap + 3 * kObjectSize},
        loop};
    events::ChainWalker walker = runtime::make_walker(kPythonWalker, python_step, build.layout, kHeap);
    walker.recipe.landmark = build.types.code;
    return {walker, runtime::python::make_reader(build, process, std::move(memory))};
  }
  if (choice % 4 == 1) {
    const runtime::ruby::Build build{
        *runtime::ruby::layout_of(std::array{301U, 400U, 302U, 303U}[version % 4]),
        kHeap,
        {kHeap + 64, 64},
        loop};
    return {runtime::make_walker(kRubyWalker, ruby_step, build.layout, kHeap),
            runtime::ruby::make_reader(build, process, std::move(memory))};
  }
  if (choice % 4 == 2) {
    const PhpLayout& layout = *runtime::php::layout_of(20220829);
    return {runtime::make_walker(kPhpWalker, php_step, layout, kHeap),
            runtime::php::make_reader(layout, loop, process, std::move(memory))};
  }
  // V8 has no walker, so HotSpot's gets its turn here.
  const HotspotLayout chunks{static_cast<uint16_t>(version % 4), 3, 0, 8, 0, 0, 8, 0, 0, 0, 8, 16, 32, 24, 0};
  return {version >= 56 ? std::optional(runtime::make_walker(kHotspotWalker, hotspot_step, chunks, kHeap))
                        : std::nullopt,
          runtime::v8::make_reader(v8, process, std::move(memory))};
}

}  // namespace

void fuzz_interpreters(Input input) {
  ByteReader steps(input);
  const uint8_t choice = steps.u8();
  const runtime::v8::Layout v8 = v8_layout(10 + choice / 4U % 4);
  auto owned = std::make_unique<MadeUpMemory>(steps);
  MadeUpMemory& memory = *owned;
  const Subject subject = choose(choice, v8, std::move(owned));
  const auto walk = std::make_unique_for_overwrite<ChainWalk>();
  const arch::Registers registers{};

  for (int round = 0; round < 3; ++round) {
    events::Sample sample;
    sample.time = now_ns();
    sample.arch = &arch::descriptor(arch::ArchId::x86_64);
    sample.registers = &registers;
    const std::string copy = subject.walker ? "" : memory.bytes({kStack, 6 * kWord}).value_or("");
    sample.stack = as_bytes(copy);
    if (subject.walker) {
      events::begin_walk(*walk, subject.walker->recipe, memory);
      walk->hint = round == 0 ? 0 : kHeap + 4 * kObjectSize;
      events::finish_walk(*walk, subject.walker->step);
      require(walk->chain.head.count <= kMostChainFrames, "a chain fits its buffer");
      sample.runtime_chain = {walk->chain.head, {walk->chain.frames, walk->chain.head.count}};
    }
    runtime::ScriptStack stack{.is_complete = round != 1};
    for (uint64_t depth = 0; depth < 3; ++depth) {
      runtime::NativeFrame& frame = stack.native.emplace_back(
          runtime::NativeFrame{RuntimeAddress(kHeap + 300 * kObjectSize + 100),
                               kStack + depth * 2 * kObjectSize, kStack + 5 * kWord + depth});
      frame.is_generated = depth == 1;
      if (!frame.is_generated) frame.vma = Vma(kLoop.start);
    }
    subject.reader->read(sample, stack);
    subject.reader->thread_name(sample);
    require(std::ranges::is_sorted(stack.frames, {}, &runtime::ScriptFrame::host),
            "frames go from the leaf out");
    for (const runtime::ScriptFrame& frame : stack.frames) {
      require(frame.host < stack.native.size(), "a script's frame has a native one");
      require(frame.function->file.size() <= 4 * runtime::kLongestScriptPath, "a path is bounded");
    }
  }
}

}  // namespace locus::fuzz
