// Counts by function, inlined call and line, as LLVM keeps them.
#pragma once

#include <map>

#include "output/sink.h"
#include "symbolize/dwarf/dwarf_index.h"

namespace locus::output {

class SampleTree {
 public:
  // For one instruction. False if its debug data lacks a name or a first line, which leaves it out.
  bool add(const symbolize::SourceAnswer& source, double count, bool is_entry);
  void write(Sink& out) const;

 private:
  // The line less the function's first, and the discriminator.
  using Place = std::pair<uint32_t, uint32_t>;
  struct Function {
    uint64_t entries = 0;
    std::map<Place, uint64_t> lines;
    std::map<std::pair<Place, std::string>, Function> inlined;
  };

  static uint64_t total_of(const Function& function);
  static void write_body(const Function& function, size_t depth, Sink& out);

  std::map<std::string, Function> functions_;
};

}  // namespace locus::output
