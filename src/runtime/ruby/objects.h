// Ruby's strings, arrays, symbols and classes, in memory that may have been freed or be changing.
#pragma once

#include "runtime/memory.h"
#include "runtime/ruby/chain.h"

namespace locus::runtime::ruby {

class Objects {
 public:
  // ruby_global_symbols lies somewhere in `data`.
  Objects(Memory& memory, const RubyLayout& layout, uint64_t vm_pointer, Range data)
      : memory_(memory), layout_(layout), vm_pointer_(vm_pointer), data_(data) {}

  std::optional<std::string> string(uint64_t object, size_t limit);
  // 0 if it is no array, or a shorter one.
  uint64_t element(uint64_t array, uint64_t index);
  std::optional<std::string> name_of_id(uint64_t id);
  // "Cart#" for a class or module, "Cart." for its singleton class, and "" if it has no lasting name.
  std::string prefix_of_methods(uint64_t owner);

 private:
  // 0 unless it is an object of that type.
  uint64_t flags_of(uint64_t object, unsigned type);
  std::optional<std::string> name_in(uint64_t ids, uint64_t id);
  uint64_t find_ids();
  uint64_t class_variable(uint64_t owner, std::string_view name);
  uint64_t variable_by_shape(uint64_t owner, std::string_view name);

  Memory& memory_;
  const RubyLayout& layout_;
  uint64_t vm_pointer_;
  Range data_;
  uint64_t ids_at_ = 0;
  unsigned searches_left_ = 4;
};

}  // namespace locus::runtime::ruby
