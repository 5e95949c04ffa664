// CPython's strings, bytes and dictionaries, in memory that may have been freed or be changing.
#pragma once

#include <functional>

#include "runtime/memory.h"
#include "runtime/python/chain.h"

namespace locus::runtime::python {

// Run-time addresses.
struct Types {
  uint64_t code = 0;
  uint64_t string = 0;
  uint64_t bytes = 0;
};

class Objects {
 public:
  Objects(Memory& memory, const PythonLayout& layout, Types types)
      : memory_(memory), layout_(layout), types_(types) {}

  // False if it has been freed.
  bool is_live(uint64_t object, uint64_t type);
  // As UTF-8, cut at `limit` characters.
  std::optional<std::string> string(uint64_t object, size_t limit);
  std::optional<std::string> bytes(uint64_t object);

  // These give 0 for what they do not find.
  uint64_t item(uint64_t dictionary, std::string_view key);
  uint64_t item(uint64_t dictionary, uint64_t number);
  uint64_t attribute(uint64_t instance, std::string_view name);

 private:
  // Of a key, and its hash if the table has it.
  using IsKey = std::function<bool(uint64_t key, uint64_t hash)>;

  IsKey is_string(std::string_view text);
  uint64_t look_up(uint64_t keys, uint64_t values, const IsKey& is_key);
  uint64_t look_up(uint64_t dictionary, const IsKey& is_key);

  Memory& memory_;
  const PythonLayout& layout_;
  Types types_;
};

}  // namespace locus::runtime::python
