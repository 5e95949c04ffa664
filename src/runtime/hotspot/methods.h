// Names Java methods. A Method points to its ConstMethod (bytecode and line table), that to its
// ConstantPool (the method's name), and that to its class.
#pragma once

#include <absl/container/node_hash_map.h>

#include <memory>
#include <vector>

#include "profile/model.h"
#include "runtime/hotspot/layout.h"
#include "runtime/sighting.h"

namespace locus::runtime::hotspot {

struct JavaMethod {
  uint64_t serial = 0;  // never the same for two of one JVM
  std::string name;     // "java.util.HashMap.get"
  std::string file;     // "HashMap.java"
  Range bytecode;
  std::string line_table;
};
using MethodPtr = std::shared_ptr<const JavaMethod>;

// The text of a Symbol, as it is stored.
std::optional<std::string> read_symbol(Memory& memory, const Layout& layout, uint64_t symbol);

class Methods {
 public:
  Methods(Memory& memory, const Layout& layout) : memory_(memory), layout_(layout) {}

  // The Method that was at `address` at the time of a sample. Null if there is none, or if it may have
  // been another.
  MethodPtr find(uint64_t address, uint64_t sample_time);
  // The Method that is there now, for a caller who knows that it has not been unloaded.
  MethodPtr find_alive(uint64_t address);
  // Of the Klass that is there now: "java.lang.String", "[B".
  std::optional<std::string> class_name(uint64_t klass);
  // For something that has just been read for the first time.
  Sighting first_sighting(uint64_t predecessor) const;

  profile::NamedFrame frame_at(const JavaMethod& method, std::optional<uint32_t> bytecode_index,
                               profile::Execution execution) const;

 private:
  // The bytes that a name was derived from. One read of them tells whether it still holds.
  struct Evidence {
    std::vector<Range> ranges;
    std::string content;

    void add(uint64_t address, std::string_view bytes);
  };

  // When evidence was last checked, and the time of the sample that was using it then.
  struct Check {
    uint64_t time = 0;
    uint64_t in_use_at = 0;
  };

  struct Entry {
    MethodPtr method;
    Evidence evidence;
    Check check;
    Sighting seen;
  };

  struct Class {
    std::string name;
    std::string file;
    Evidence evidence;
    Check check;
  };

  const Entry* current(uint64_t address, uint64_t sample_time);
  bool still_holds(const Evidence& evidence);
  bool cannot_have_gone(const Check& check, uint64_t sample_time);
  std::optional<Entry> load(uint64_t address, uint64_t sample_time);
  const Class* class_of(uint64_t pool, uint64_t sample_time);
  uint64_t follow(uint64_t address, Evidence& evidence);
  std::optional<std::string> follow_symbol(uint64_t address, Evidence& evidence);
  std::optional<std::string> follow_class_name(uint64_t klass, Evidence& evidence);
  std::string source_file(uint64_t pool, uint64_t klass);

  Memory& memory_;
  const Layout& layout_;
  absl::node_hash_map<uint64_t, Entry> entries_;
  absl::node_hash_map<uint64_t, Class> classes_;  // by constant pool
  size_t cached_bytes_ = 0;
  uint64_t last_serial_ = 0;
  uint64_t unloading_until_ = 0;
  uint64_t java_heap_ = 0;
  std::optional<uint64_t> collections_;
  Sighting collections_seen_;  // of that count
  std::string scratch_;
};

}  // namespace locus::runtime::hotspot
