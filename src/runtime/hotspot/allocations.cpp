#include "runtime/hotspot/allocations.h"

namespace locus::runtime::hotspot {

Result<AllocTracer> find_alloc_tracer(const JvmLibrary& library) {
  // The class, the object, and the sizes come first in all of these. Java 8 before update 262 has others.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kNames = {{
      {"27send_allocation_in_new_tlabEP5KlassPP12HeapWordImplmmP10JavaThread",
       "28send_allocation_outside_tlabEP5KlassPP12HeapWordImplmP10JavaThread"},
      {"27send_allocation_in_new_tlabEP5KlassPP12HeapWordImplmmP6Thread",
       "28send_allocation_outside_tlabEP5KlassPP12HeapWordImplmP6Thread"},
      {"27send_allocation_in_new_tlabEP5KlassP8HeapWordmmP6Thread",
       "28send_allocation_outside_tlabEP5KlassP8HeapWordmP6Thread"},
      {"33send_allocation_in_new_tlab_eventE11KlassHandleP8HeapWordmmP6Thread",
       "34send_allocation_outside_tlab_eventE11KlassHandleP8HeapWordmP6Thread"},
  }};
  for (const auto& [inside, outside] : kNames) {
    const auto first = library.find_symbol(fmt::format("_ZN11AllocTracer{}", inside));
    const auto second =
        first ? library.find_symbol(fmt::format("_ZN11AllocTracer{}", outside)) : std::nullopt;
    if (first && second) return AllocTracer{RuntimeAddress(*first), RuntimeAddress(*second)};
  }
  return fail("its libjvm.so has no symbols for AllocTracer\nUse a JDK whose libjvm.so is not stripped");
}

std::optional<TracedObject> read_traced_object(const AllocTracer& tracer, const arch::Arch& arch,
                                               const arch::Registers& registers) {
  using Numbers = std::array<uint8_t, 4>;
  const Numbers numbers = arch.id == arch::ArchId::x86_64 ? Numbers{5, 4, 1, 2} : Numbers{0, 1, 2, 3};
  const bool is_inside = RuntimeAddress(registers.pc) == tracer.in_new_buffer;
  if (!is_inside && RuntimeAddress(registers.pc) != tracer.outside_buffer) return std::nullopt;
  const auto argument = [&](size_t index) {
    return registers.has(numbers[index]) ? registers.values[numbers[index]] : 0;
  };
  constexpr uint64_t kLargestObject = uint64_t{1} << 36U;
  const TracedObject object{argument(0), argument(2), argument(is_inside ? 3 : 2)};
  return object.size != 0 && object.size <= object.weight && object.weight < kLargestObject
             ? std::optional(object)
             : std::nullopt;
}

std::string as_in_source(std::string_view class_name) {
  constexpr std::string_view kCodes = "ZBCSIJFD";
  constexpr std::array<std::string_view, 8> kPrimitives = {"boolean", "byte", "char",  "short",
                                                           "int",     "long", "float", "double"};
  const size_t dimensions = class_name.find_first_not_of('[');
  if (dimensions == 0 || dimensions == std::string_view::npos) return std::string(class_name);
  std::string_view element = class_name.substr(dimensions + 1);
  if (element.ends_with(';')) element.remove_suffix(1);
  const size_t code = kCodes.find(class_name[dimensions]);
  std::string name(code != std::string_view::npos ? kPrimitives[code] : element);
  for (size_t dimension = 0; dimension < dimensions; ++dimension) name += "[]";
  return name;
}

}  // namespace locus::runtime::hotspot
