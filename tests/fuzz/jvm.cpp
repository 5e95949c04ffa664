// A JVM's hsperfdata file, and the HotSpot walker over an image of a JVM's memory.
//
// Random bytes are never a JVM, so the walker's input is a list of changes to a small sound one, and of
// samples taken between them. Its first byte chooses the architecture and the version's layout.
#include "runtime/hotspot/chain.h"
#include "runtime/hotspot/perf_counters.h"
#include "runtime/hotspot/test_image.h"
#include "support.h"

namespace locus::fuzz {
namespace {

using runtime::kWord;
using runtime::hotspot::JvmImage;

constexpr const char* kStringClass = "_klasses[static_cast<int>(vmClassID::String_klass_knum)]";
constexpr const char* kThreadClass = "_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]";

// What threads and flags need, and for each bit of `variant` the fields that some versions have.
JvmImage::Types types_of(unsigned variant) {
  JvmImage::Types types = {{"JavaThread", "_osthread", "_threadObj", "_next"},
                           {"OSThread", "_thread_id"},
                           {"NamedThread", "-", "_name"},
                           {"ThreadsSMRSupport", "=_java_thread_list"},
                           {"ThreadsList", "_length", "_threads"},
                           {"vmClasses", std::string("=") + kStringClass, std::string("=") + kThreadClass},
                           {"InstanceKlass", "_fields", "_java_fields_count", "_constants"},
                           {"Flag", "_name", "_addr", "=flags", "=numFlags"}};
  const JvmImage::Types optional = {
      {"Threads", "=_thread_list"},
      {"InstanceKlass", "_fieldinfo_stream", "_source_file_name_index"},
      {"nmethod", "-", "-", "-", "-", "_immutable_data", "_immutable_data_size"},
      {"CodeBlob", "-", "-", "_mutable_data_size", "_relocation_size", "_mutable_data"},
      {"CollectedHeap", "_total_collections"},
      {"CompiledMethod", "-", "-", "-", "-", "_scopes_data_begin", "_deopt_handler_begin"}};
  for (size_t bit = 0; bit < optional.size(); ++bit) {
    if ((variant >> bit & 1U) != 0) types.push_back(optional[bit]);
  }
  return types;
}

// The call stub has called the interpreted Main.main, which has called the compiled Work.outer.
class SampledJvm {
 public:
  explicit SampledJvm(uint8_t choice)
      : arch_(arch::descriptor(choice % 2 == 0 ? arch::ArchId::x86_64 : arch::ArchId::arm64)),
        image_("", types_of(choice / 2U)) {
    const uint64_t main = image_.method("app/Main", "main");
    entry_ = image_.compile(image_.method("app/Work", "outer"), image_.method("app/Work", "inner"), 1,
                            choice % 2 == 0 ? "\x55\x48\x83\xec\x10\x90\x90\x48\x83\xc4\x10\x5d\xc3"
                                            : "\x1f\x20\x03\xd5\xff\x83\x01\xd1\xfd\x7b\x01\xa9");
    add_thread();
    // The second half of the interpreter is the codelet that builds frames.
    const uint64_t codelet = image_.interpreter + 128;
    image_.put(image_.offset("AbstractInterpreter::_code"), image_.words({codelet, 96}));
    image_.set(codelet, {{"InterpreterCodelet::_size", 96},
                         {"InterpreterCodelet::_description", image_.text("method entry point")}});
    if (choice >= 128) image_.bytes.replace(image_.bytes.find("17.0.1"), 2, "21");
    stack_.fill(image_.call_stub);
    stack_[6] = kStack + 20 * kWord;
    stack_[7] = image_.interpreter;
    stack_[11] = stack_[12] = image_.bytecode_of(main) + 2;
    stack_[17] = main;
    stack_[19] = kStack + 22 * kWord;
    stack_[20] = kStack + 24 * kWord;
    registers_.set(arch_.sp, kStack + 4 * kWord);
    registers_.set(arch_.fp, stack_[6]);
  }

  // A step is what to do, a kind of value, a place, and the value.
  void take_step(ByteReader& steps) {
    const uint8_t action = steps.u8();
    const uint8_t kind = steps.u8();
    const uint16_t place = steps.u16();
    const uint64_t value = value_of(kind, steps.u32());
    switch (action % 8) {
      case 0:
        image_.bytes[place % image_.used] = static_cast<char>(value);
        break;
      case 1:
        image_.put(JvmImage::kBase + place * kWord % image_.used, value);
        break;
      case 2:  // the code cache, which is a small part of the whole
        image_.put(image_.interpreter - JvmImage::kCodeOffset + place % 192 * kWord, value);
        break;
      case 3:
        std::memcpy(&image_.bytes[entry_ - JvmImage::kBase + place % 128], &value, 4);
        break;
      case 4:
        stack_[place % stack_.size()] = value;
        break;
      case 5:
        registers_.set(place % arch::Registers::kCount, value);
        break;
      case 6:
        start_again_with_stub(kind);
        break;
      default:
        sample(value, place % 2 == 1);
    }
  }

 private:
  static constexpr uint64_t kStack = 0x7000000;
  static constexpr int32_t kTid = 7;

  uint64_t value_of(uint8_t kind, uint32_t number) const {
    const std::array<uint64_t, 8> values = {number,
                                            0 - uint64_t{number},
                                            uint64_t{number} << 32U,
                                            JvmImage::kBase + number * kWord % image_.used,
                                            kStack + number % 40 * kWord,
                                            entry_ + number % 256,
                                            image_.interpreter + number % 256,
                                            image_.call_stub + number % 256};
    return values[kind % values.size()];
  }

  void start_again_with_stub(uint8_t kind) {
    constexpr std::array kNames = {"StubRoutines (1)", "I2C/C2I adapters", "vtable chunks",
                                   "SafepointBlob",    "upcall_stub",      "StubRoutines (continuation)",
                                   "native nmethod"};
    if (image_.used > image_.bytes.size() / 2) return;
    image_.set(image_.call_stub - JvmImage::kCodeOffset,
               {{"CodeBlob::_name", image_.text(kNames[kind % kNames.size()])}});
    reader_.reset();
  }

  // A class with one field, at offset 16.
  uint64_t class_with(std::string_view field) {
    const uint64_t pool = image_.words({0, image_.symbol(field)});
    const uint64_t fields = image_.words({6, uint64_t{16 << 2} << 32U});
    return image_.words({fields, 1, pool});
  }

  void add_thread() {
    const uint64_t string_class = class_with("value");
    image_.put(image_.offset(std::string("vmClasses::") + kStringClass), string_class);
    image_.put(image_.offset(std::string("vmClasses::") + kThreadClass), class_with("name"));
    const uint64_t characters = image_.words({0, uint64_t{4} << 32U, 0x6e00690061006d});
    const uint64_t object = image_.words({0, 0, image_.words({0, string_class, characters})});
    const uint64_t thread = image_.words({image_.words({kTid}), image_.words({object}), 0});
    image_.put(image_.offset("ThreadsSMRSupport::_java_thread_list"),
               image_.words({1, image_.words({thread})}));
  }

  void sample(uint64_t pc, bool from_call) {
    const auto find_thread = [](int32_t tid) {
      return runtime::hotspot::KernelThread{uint64_t(tid), "java"};
    };
    if (!reader_) {
      if (auto opened = image_.open(arch_.id, find_thread)) reader_ = std::move(*opened);
    }
    if (!reader_) return;
    const unwind::StackCopy stack{kStack, {reinterpret_cast<const uint8_t*>(stack_.data()), sizeof stack_}};
    events::Sample taken;
    taken.time = now_ns();
    taken.tid = from_call ? kTid + 1 : kTid;
    taken.stack = stack.bytes;
    // The same words stand for a virtual thread's frames on the heap.
    std::vector<ChainFrame> chunk;
    for (size_t at = 4; at < stack_.size(); at += 4)
      chunk.push_back({stack_[at], stack_[at + 1], stack_[at + 2], stack_[at + 3]});
    chunk[0].position = static_cast<uint32_t>(stack_[0]);
    chunk[0].flags = kHotspotStartsChunk;
    reader_->begin_sample(taken.time, events::ChainView{{}, chunk});
    reader_->thread_name(taken);
    unwind::Cursor cursor{arch_, stack, registers_, from_call};
    cursor.registers.pc = pc;
    for (int depth = 0; depth < 16; ++depth) {
      unwind::Frame frame{RuntimeAddress(cursor.registers.pc), cursor.pc_is_return_address};
      unwind::Frame in_chain = frame;
      reader_->identify(in_chain);
      const unwind::Step step = reader_->step(cursor, frame);
      require(frame.tag < runtime::kTagLimit, "a tag leaves the high bits free");
      reader_->describe(frame);
      reader_->compiled_body(frame);
      if (step.kind != unwind::Step::Kind::stepped) break;
    }
  }

  const arch::Arch& arch_;
  JvmImage image_;
  uint64_t entry_ = 0;
  std::array<uint64_t, 32> stack_{};
  arch::Registers registers_{};
  std::unique_ptr<runtime::hotspot::JvmReader> reader_;
};

}  // namespace

void fuzz_hotspot(Input input) {
  ByteReader steps(input);
  SampledJvm jvm(steps.u8());
  while (!steps.at_end()) jvm.take_step(steps);
}

void fuzz_hsperfdata(Input input) {
  size_t size = 0;
  for (const auto& [name, value] : runtime::hotspot::parse_perf_counters(input)) size += name.size();
  require(size <= input.size(), "counters take no more room than their file");
}

}  // namespace locus::fuzz
