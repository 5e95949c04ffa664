#include "runtime/hotspot/java_objects.h"

#include <algorithm>
#include <array>
#include <bit>

#include "runtime/chain_script_reader.h"
#include "runtime/hotspot/chain.h"
#include "runtime/hotspot/encodings.h"
#include "runtime/hotspot/methods.h"

namespace locus::runtime::hotspot {
namespace {

constexpr uint64_t kLongestFieldList = 16384;
constexpr uint64_t kLongestThreadName = 1024;

struct JavaField {
  uint32_t name_index = 0;  // in the class's constant pool
  uint32_t offset = 0;
};

// The elements of an Array<u1> or Array<u2>, which follow its length.
std::string read_metadata_array(Memory& memory, uint64_t array, unsigned element_size) {
  const uint64_t length = std::min(memory.number(array, 4).value_or(0), kLongestFieldList);
  return memory.bytes({array + 4, length * element_size}).value_or("");
}

// Up to Java 20: six 16-bit numbers for each field. The last two are its offset, above two bits of tag.
std::vector<JavaField> parse_field_array(Bytes array, uint64_t count) {
  std::vector<JavaField> fields;
  for (ByteReader reader(array); fields.size() < count && reader.remaining() >= 12;) {
    const auto slots = reader.read<std::array<uint16_t, 6>>();
    fields.push_back({slots[1], (uint32_t{slots[5]} << 16U | slots[4]) >> 2U});
  }
  return fields;
}

// From Java 21 on: two counts; then each field's name, signature, offset, two sets of flags, and one
// more number for each of three flags.
std::vector<JavaField> parse_field_stream(Bytes stream) {
  constexpr uint32_t kFlagsWithValue = 0b10101;
  ByteReader reader(stream);
  const auto next = [&] { return read_unsigned5(reader, true); };
  const uint32_t count = next();
  next();
  std::vector<JavaField> fields;
  while (fields.size() < count && reader.ok()) {
    const std::array<uint32_t, 5> numbers = {next(), next(), next(), next(), next()};
    for (int extra = std::popcount(numbers[4] & kFlagsWithValue); extra > 0; --extra) next();
    fields.push_back({numbers[0], numbers[2]});
  }
  return fields;
}

std::optional<uint64_t> find_java_field(Memory& memory, const VmStructs& structs, const Layout& layout,
                                        uint64_t klass, std::string_view name) {
  std::vector<JavaField> fields;
  if (const Field stream = structs.field("InstanceKlass::_fieldinfo_stream")) {
    fields = parse_field_stream(as_bytes(read_metadata_array(memory, stream.read(memory, klass), 1)));
  } else {
    const uint64_t array = structs.field("InstanceKlass::_fields").read(memory, klass);
    fields = parse_field_array(as_bytes(read_metadata_array(memory, array, 2)),
                               structs.field("InstanceKlass::_java_fields_count").read(memory, klass));
  }
  const uint64_t entries =
      structs.field("InstanceKlass::_constants").read(memory, klass) + layout.klass.pool_size;
  for (const JavaField& field : fields) {
    if (read_symbol(memory, layout, memory.pointer(entries + field.name_index * kWord)) == name)
      return field.offset;
  }
  return std::nullopt;
}

Field well_known_slot(const VmStructs& structs, std::string_view name) {
  return structs.field(
      {fmt::format("vmClasses::_klasses[static_cast<int>(vmClassID::{}_klass_knum)]", name),
       fmt::format("SystemDictionary::_well_known_klasses[SystemDictionary::{}_klass_knum]", name)});
}

// The JVM exports only some slots of that array. 0 if none of those after Thread's has this class.
uint64_t class_after_thread(Memory& memory, const VmStructs& structs, const Layout& layout,
                            std::string_view name) {
  constexpr uint64_t kFurthest = 32;
  const uint64_t first = well_known_slot(structs, "Thread").offset;
  for (uint64_t slot = 0; slot < kFurthest; ++slot) {
    const uint64_t klass = memory.pointer(first + slot * kWord);
    if (klass != 0 && read_symbol(memory, layout, layout.klass.name.read(memory, klass)) == name)
      return klass;
  }
  return 0;
}

}  // namespace

std::optional<JavaObjects> JavaObjects::open(Memory& memory, const VmStructs& structs, const Layout& layout,
                                             const arch::Arch& arch) {
  PageCache pages(memory);
  JavaObjects objects(memory);
  objects.string_class_ = well_known_slot(structs, "String").read(pages);
  const auto name =
      find_java_field(pages, structs, layout, well_known_slot(structs, "Thread").read(pages), "name");
  const auto value = find_java_field(pages, structs, layout, objects.string_class_, "value");
  if (!name || !value) return std::nullopt;
  objects.thread_name_ = *name;
  objects.string_value_ = *value;
  objects.string_coder_ = find_java_field(pages, structs, layout, objects.string_class_, "coder");

  auto flags = read_flags(pages, structs,
                          {"UseCompressedOops", "UseCompressedClassPointers", "UseCompactObjectHeaders",
                           "UseZGC", "ZGenerational"});
  const auto compression = [&](std::string_view holder, std::string_view member) {
    const auto part = [&](std::string_view which) {
      return structs
          .field({fmt::format("{}::{}", holder, which), fmt::format("{}::{}.{}", holder, member, which),
                  fmt::format("Universe::{}.{}", member, which)})
          .read(pages);
    };
    return Compression{part("_base"), part("_shift")};
  };
  // A flag that a later JVM has dropped is always on.
  const auto on_unless_off = [&](const char* flag) { return flags.try_emplace(flag, true).first->second; };
  if (flags["UseCompressedOops"]) objects.references_ = compression("CompressedOops", "_narrow_oop");
  if (on_unless_off("UseCompressedClassPointers")) {
    objects.classes_ = compression("CompressedKlassPointers", "_narrow_klass");
  }
  objects.compact_headers_ = flags["UseCompactObjectHeaders"];
  if (objects.references_) objects.kind_of_references_ = kNarrowReferences;
  if (flags["UseZGC"] && layout.java_version >= 21 && on_unless_off("ZGenerational"))
    objects.kind_of_references_ = arch.id == arch::ArchId::x86_64 ? kColorDecidesShift : kColorBelowAddress;
  objects.array_length_ = objects.compact_headers_ ? 8 : objects.classes_ ? 12 : 16;
  // Before Java 23, the elements of every array were aligned to a word.
  objects.array_data_ = objects.array_length_ + (layout.java_version < 23 && !objects.classes_ ? 8 : 4);
  return objects;
}

uint64_t JavaObjects::object_at(uint64_t address) const {
  return hotspot_uncolor(memory_->pointer(address), kind_of_references_);
}

uint64_t JavaObjects::object_in_field(uint64_t object, uint64_t offset) const {
  if (object == 0) return 0;
  if (!references_) return object_at(object + offset);
  return references_->widen(memory_->number(object + offset, 4).value_or(0));
}

uint64_t JavaObjects::class_of(uint64_t object) const {
  constexpr unsigned kCompactClassShift = 42;
  if (!classes_) return memory_->pointer(object + kWord);
  return classes_->widen(compact_headers_ ? memory_->pointer(object) >> kCompactClassShift
                                          : memory_->number(object + kWord, 4).value_or(0));
}

std::optional<events::ChainWalker> JavaObjects::heap_frame_walker(const VmStructs& structs,
                                                                  const Layout& layout) const {
  PageCache pages(*memory_);
  const auto named = [&](std::string_view name) { return class_after_thread(pages, structs, layout, name); };
  const auto in_class = [&](uint64_t klass, std::string_view name) {
    return static_cast<uint16_t>(find_java_field(pages, structs, layout, klass, name).value_or(0));
  };
  const auto in_jvm = [&](std::initializer_list<std::string_view> names) {
    return static_cast<uint16_t>(structs.field(names).offset);
  };
  const uint64_t chunk = named("jdk/internal/vm/StackChunk");
  const Compression narrow = references_.value_or(Compression());
  const HotspotLayout offsets{.references = kind_of_references_,
                              .narrow_shift = static_cast<uint16_t>(narrow.shift),
                              .list_length = in_jvm({"ThreadsList::_length"}),
                              .list_threads = in_jvm({"ThreadsList::_threads"}),
                              .thread_native = in_jvm({"JavaThread::_osthread", "Thread::_osthread"}),
                              .native_id = in_jvm({"OSThread::_thread_id"}),
                              .thread_object = in_jvm({"JavaThread::_threadObj"}),
                              .object_continuation = in_class(named("java/lang/Thread"), "cont"),
                              .continuation_tail = in_class(named("jdk/internal/vm/Continuation"), "tail"),
                              .chunk_parent = in_class(chunk, "parent"),
                              .chunk_size = in_class(chunk, "size"),
                              .chunk_sp = in_class(chunk, "sp"),
                              // The frames follow its fields. The low bits of their size are flags.
                              .chunk_stack = static_cast<uint16_t>(
                                  structs.field("Klass::_layout_helper").read(pages, chunk) & ~uint64_t{7}),
                              .chunk_bottom = in_class(chunk, "bottom"),
                              .chunk_arguments = in_class(chunk, "argsize")};
  if (offsets.object_continuation == 0 || offsets.continuation_tail == 0 || offsets.chunk_sp == 0 ||
      offsets.chunk_bottom + offsets.chunk_arguments == 0)
    return std::nullopt;
  events::ChainWalker walker = make_walker(kHotspotWalker, hotspot_step, offsets,
                                           structs.field("ThreadsSMRSupport::_java_thread_list").offset);
  walker.recipe.landmark = narrow.base;
  return walker;
}

std::string JavaObjects::thread_name(uint64_t thread) const {
  const uint64_t string = object_in_field(thread, thread_name_);
  const uint64_t array = object_in_field(string, string_value_);
  if (array == 0) return {};
  const bool is_latin1 = string_coder_ && memory_->number(string + *string_coder_, 1) == 0U;
  const uint64_t size = memory_->number(array + array_length_, 4).value_or(0) * (string_coder_ ? 1 : 2);
  const auto text = memory_->bytes({array + array_data_, std::min(size, kLongestThreadName)});
  // The collector may have moved them meanwhile.
  if (!text || class_of(string) != string_class_ || object_in_field(thread, thread_name_) != string)
    return {};
  return from_java_string(as_bytes(*text), is_latin1 ? 1 : 2);
}

}  // namespace locus::runtime::hotspot
