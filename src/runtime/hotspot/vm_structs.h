// HotSpot describes its own C++ types to debuggers, in three tables that libjvm.so exports: fields
// (gHotSpotVMStructs), types (gHotSpotVMTypes) and constants (gHotSpotVMIntConstants). This reads them.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "base/result.h"
#include "runtime/memory.h"

namespace locus::runtime::hotspot {

// A member of a C++ object. For a static member, `offset` is its address.
struct Field {
  uint64_t offset = 0;
  uint8_t size = 0;  // 0 if this JVM has no such field

  explicit operator bool() const { return size != 0; }
  // Its value in a copy of the object; 0 if it is absent.
  uint64_t in(std::string_view object) const;
  int64_t signed_in(std::string_view object) const;
  // Its value in the object at `address`, or that of a static; 0 if it is absent or unreadable.
  uint64_t read(Memory& memory, uint64_t address = 0) const;
  Range range(uint64_t address) const { return {address + offset, size}; }
};

// The run-time address of a symbol of libjvm.so, if it has one.
using SymbolFinder = std::function<std::optional<uint64_t>(std::string_view name)>;

class VmStructs {
 public:
  // An error's code is that of the failed read, or ENOTSUP if the library has no tables.
  static Result<VmStructs> read(Memory& memory, const SymbolFinder& find_symbol);

  // The first that exists of names such as "nmethod::_method", since fields move between versions.
  Field field(std::initializer_list<std::string_view> names) const;
  Field field(std::string_view name) const { return field({name}); }
  const std::map<std::string, Field, std::less<>>& fields() const { return fields_; }
  // 0 for an unknown type.
  uint64_t size_of(std::string_view type) const;
  std::optional<int32_t> constant(std::string_view name) const;

 private:
  uint8_t width_of(std::string_view type) const;

  std::map<std::string, Field, std::less<>> fields_;
  std::map<std::string, uint64_t, std::less<>> sizes_;
  std::map<std::string, int32_t, std::less<>> constants_;
};

// The values of the boolean -XX flags among `names` that this JVM has.
std::map<std::string, bool, std::less<>> read_flags(Memory& memory, const VmStructs& structs,
                                                    std::initializer_list<std::string_view> names);

struct JavaVersion {
  unsigned major = 0;  // 8, 11, 17...
  std::string text;    // as `java -version` has it: "1.8.0_472", "21.0.10"
};
// Empty until the JVM has begun to start.
JavaVersion read_java_version(Memory& memory, const VmStructs& structs);

}  // namespace locus::runtime::hotspot
