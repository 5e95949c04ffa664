#include "runtime/hotspot/jvm_reader.h"

#include "base/clock.h"
#include "runtime/hotspot/allocations.h"
#include "runtime/runtime.h"

namespace locus::runtime::hotspot {
namespace {

// A tag is the same for two frames at one address only if they have the same names.
uint64_t tag_of(const FrameOwner& owner) {
  enum : uint8_t { kCompiled, kInterpreted, kStub };
  static_assert(kUnnamedTag % 4 > kStub);
  const auto make = [](uint64_t value, unsigned kind) { return (value << 2U | kind) % kTagLimit; };
  if (owner.compiled) return make(owner.compiled->serial << 1U | (owner.in_body ? 1 : 0), kCompiled);
  if (owner.interpreted) {
    return make(owner.interpreted->serial << 17U | (owner.bytecode_index ? *owner.bytecode_index + 1 : 0),
                kInterpreted);
  }
  return owner.stub.empty() ? kUnnamedTag : make(std::hash<std::string>()(owner.stub), kStub);
}

}  // namespace

Result<std::unique_ptr<JvmReader>> JvmReader::open(Memory& memory, const JvmLibrary& library,
                                                   KernelThreadFinder find_kernel_thread, Warn warn) {
  if (library.arch == nullptr || library.arch->word_size != kWord) return fail("it is not a 64-bit JVM");
  auto structs = VmStructs::read(memory, library.find_symbol);
  // The library is mapped piece by piece, and its tables are filled in after that.
  if (!structs && structs.error().code == EFAULT) return nullptr;
  LOCUS_TRY(structs);
  if (structs->field("AbstractInterpreter::_code").read(memory) == 0) return nullptr;

  const JavaVersion version = read_java_version(memory, *structs);
  if (version.major == 0) return nullptr;
  if (version.major < 8) return fail("Java {} is too old", version.text);
  const std::optional<Machine> machine = machine_for(library.arch, version.major);
  if (!machine) return fail("its frames on {} are not known", library.arch->name);
  auto layout = Layout::from(*structs, version.major);
  if (!layout)
    return fail("the layout of Java {} is not understood: {}", version.text, layout.error().message);
  if (const auto list = library.find_symbol("_ZN12StubCodeDesc5_listE"))
    layout->stub_descriptors = {*list, kWord};
  return std::make_unique<JvmReader>(memory, library, std::move(*structs), std::move(*layout), *machine,
                                     std::move(find_kernel_thread), std::move(warn));
}

JvmReader::JvmReader(Memory& memory, const JvmLibrary& library, VmStructs structs, Layout layout,
                     const Machine& machine, KernelThreadFinder find_kernel_thread, Warn warn)
    : memory_(memory),
      arch_(*library.arch),
      structs_(std::move(structs)),
      layout_(std::move(layout)),
      bytecode_slot_(machine.bytecode_slot),
      methods_(memory, layout_),
      code_(memory, layout_, methods_),
      scopes_(memory, layout_, methods_, code_),
      walker_(memory, layout_, machine, methods_, code_, library.extent),
      threads_(memory, structs_, layout_, arch_, std::move(find_kernel_thread)),
      warn_(std::move(warn)) {}

std::string JvmReader::type_name(uint64_t klass, uint64_t sample_time) {
  // A class cannot be unloaded, and another take its place, much faster.
  constexpr uint64_t kLongestTrust = 20 * kMillisecond;
  constexpr size_t kMostKnownTypes = 50'000;
  if (type_names_.size() > kMostKnownTypes) type_names_.clear();
  auto& [name, read_at] = type_names_[klass];
  if (read_at + kLongestTrust > sample_time) return name;
  read_at = sample_time;
  // If it cannot be read, the JVM has ended, and the old name holds.
  if (const auto found = methods_.class_name(klass)) name = as_in_source(*found);
  return name;
}

void JvmReader::begin_sample(uint64_t time, const std::optional<events::ChainView>& heap_chain) {
  owners_.clear();
  next_owner_ = 0;
  walker_.begin_sample(time, heap_chain);
}

void JvmReader::tag(unwind::Frame& frame, FrameOwner owner) {
  frame.tag = tag_of(owner);
  owners_.emplace_back(frame.tag, std::move(owner));
}

unwind::Step JvmReader::step(unwind::Cursor& cursor, unwind::Frame& frame) {
  if (cursor.arch.id != arch_.id) return {};
  FrameOwner owner;
  const unwind::Step step = walker_.step(cursor, frame, owner);
  if (step.kind != unwind::Step::Kind::declined) tag(frame, std::move(owner));
  if (walker_.met_unmounted_frames() && !std::exchange(met_virtual_threads_, true)) {
    if (const auto objects = JavaObjects::open(memory_, structs_, layout_, arch_))
      heap_frame_walker_ = objects->heap_frame_walker(structs_, layout_);
    if (!heap_frame_walker_) {
      warn_(
          "some stacks of Java virtual threads are partial, and end at [unmounted frames]: "
          "locus does not know how this JVM keeps their older frames on the heap");
    }
  }
  return step;
}

const FrameRecipe* JvmReader::frame_recipe() {
  // The interpreter and the stubs are whole once a method runs.
  const auto is_method = [](const auto& each) { return each.second.compiled || each.second.interpreted; };
  if (!recipe_ && std::ranges::any_of(owners_, is_method)) {
    recipe_ = code_.describe_blobs();
    const uint64_t queue = layout_.interpreter.queue.read(memory_);
    recipe_->interpreter = {layout_.interpreter.buffer.read(memory_, queue),
                            layout_.interpreter.queue_end.read(memory_, queue)};
    recipe_->call_stub_return = layout_.call_stub_return.read(memory_);
    recipe_->bytecode_slot = static_cast<unsigned>(bytecode_slot_ * kWord);
  }
  return recipe_ ? &*recipe_ : nullptr;
}

void JvmReader::identify(unwind::Frame& frame) {
  if (auto owner = walker_.identify(frame)) tag(frame, std::move(*owner));
}

profile::Names JvmReader::describe_compiled(const unwind::Frame& frame, const FrameOwner& owner) {
  const Blob& blob = *owner.compiled;
  profile::Names names{.kind = profile::FrameKind::managed, .language = "java"};
  if (owner.in_body) names.frames = scopes_.at(blob, frame.address.value, frame.is_return_address);
  if (names.frames.empty()) {
    const bool in_prologue = frame.address.value < blob.frame_complete;
    names.frames.push_back(methods_.frame_at(
        *blob.compiled.method, in_prologue ? std::optional(0U) : std::nullopt, profile::Execution::compiled));
  }
  if (!frame.is_return_address && !checked_leaf_precision_) {
    checked_leaf_precision_ = true;
    if (!read_flags(memory_, structs_, {"DebugNonSafepoints"})["DebugNonSafepoints"])
      warn_(
          "inlined Java leaves and their lines are approximate: start the JVM with "
          "-XX:+UnlockDiagnosticVMOptions "
          "-XX:+DebugNonSafepoints to make them exact");
  }
  return names;
}

std::optional<profile::Names> JvmReader::describe(const unwind::Frame& frame) {
  for (size_t tried = 0; tried < owners_.size(); ++tried, ++next_owner_) {
    const auto& [tag, owner] = owners_[next_owner_ % owners_.size()];
    if (tag != frame.tag) continue;
    if (owner.compiled && owner.compiled->compiled.method) return describe_compiled(frame, owner);
    if (owner.interpreted) {
      return profile::Names{.kind = profile::FrameKind::managed,
                            .frames = {methods_.frame_at(*owner.interpreted, owner.bytecode_index,
                                                         profile::Execution::interpreted)},
                            .language = "java"};
    }
    if (owner.stub.empty()) break;
    return profile::Names{.kind = profile::FrameKind::jit, .frames = {{.function = owner.stub}}};
  }
  return std::nullopt;
}

std::optional<Range> JvmReader::compiled_body(const unwind::Frame& frame) const {
  for (const auto& [tag, owner] : owners_) {
    if (tag == frame.tag && owner.compiled)
      return Range{owner.compiled->code_start, owner.compiled->compiled.stubs - owner.compiled->code_start};
  }
  return std::nullopt;
}

}  // namespace locus::runtime::hotspot
