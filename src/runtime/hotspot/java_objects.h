// Reads what locus needs from the Java heap: a thread's name, and the way to a virtual thread's frames.
#pragma once

#include "arch/arch.h"
#include "events/chain_walk.h"
#include "runtime/hotspot/layout.h"

namespace locus::runtime::hotspot {

class JavaObjects {
 public:
  // Null until the JVM has loaded Thread and String, and if their fields cannot be found.
  static std::optional<JavaObjects> open(Memory& memory, const VmStructs& structs, const Layout& layout,
                                         const arch::Arch& arch);

  // The object that a reference outside the heap points to.
  uint64_t object_at(uint64_t address) const;
  // Empty if it cannot be read, as when the collector is moving the objects.
  std::string thread_name(uint64_t thread) const;
  // None if a class or a field that it needs is not found.
  std::optional<events::ChainWalker> heap_frame_walker(const VmStructs& structs, const Layout& layout) const;

 private:
  // How a compressed pointer widens.
  struct Compression {
    uint64_t base = 0;
    uint64_t shift = 0;

    uint64_t widen(uint64_t narrow) const { return narrow == 0 ? 0 : base + (narrow << (shift & 63U)); }
  };

  explicit JavaObjects(Memory& memory) : memory_(&memory) {}
  uint64_t object_in_field(uint64_t object, uint64_t offset) const;
  uint64_t class_of(uint64_t object) const;

  Memory* memory_;
  std::optional<Compression> references_;
  std::optional<Compression> classes_;
  bool compact_headers_ = false;
  uint16_t kind_of_references_ = 0;  // as in chain.h
  uint64_t array_length_ = 0;
  uint64_t array_data_ = 0;

  uint64_t string_class_ = 0;
  uint64_t thread_name_ = 0;
  uint64_t string_value_ = 0;
  std::optional<uint64_t> string_coder_;  // none in Java 8, whose strings are all UTF-16
};

}  // namespace locus::runtime::hotspot
