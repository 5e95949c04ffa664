#include "output/pgo/sample_tree.h"

#include <algorithm>

#include "query/weight.h"

namespace locus::output {
namespace {

// LLVM packs three numbers into a discriminator: the block, how often a loop was unrolled, and the copy. Each
// is a set bit for 0, or else 7 or 14 bits. This removes and returns the first.
uint32_t take_part(uint32_t& packed) {
  if ((packed & 1U) != 0) {
    packed >>= 1U;
    return 0;
  }
  const bool is_long = (packed & 0x40U) != 0;
  const uint32_t part = (packed >> 1U & 0x1fU) | (is_long ? packed >> 2U & 0xfe0U : 0);
  packed >>= is_long ? 14U : 7U;
  return part;
}

// A space or a line break would be part of the file's syntax.
bool is_usable(const profile::NamedFrame& frame) {
  return frame.first_line != 0 && !frame.function.empty() && frame.function[0] != '[' &&
         std::ranges::all_of(frame.function, [](unsigned char each) { return each > ' '; });
}

}  // namespace

bool SampleTree::add(const symbolize::SourceAnswer& source, double count, bool is_entry) {
  // The counts are whole numbers, and a block's mean is often less than one sample.
  constexpr double kScale = 100;
  if (source.frames.empty() || !std::ranges::all_of(source.frames, is_usable)) return false;
  Function* function = &functions_[source.frames.back().function];
  if (is_entry) function->entries += query::whole_count(count * kScale);
  for (size_t i = source.frames.size(); i-- > 0 && source.frames[i].line != 0;) {
    uint32_t packed = source.discriminators[i];
    const Place place((source.frames[i].line - source.frames[i].first_line) & 0xffffU, take_part(packed));
    if (i > 0) {
      function = &function->inlined[{place, source.frames[i - 1].function}];
    } else {
      uint64_t& line = function->lines[place];
      line = std::max(line, query::whole_count(count * kScale * std::max(take_part(packed), 1U)));
    }
  }
  return true;
}

uint64_t SampleTree::total_of(
    const Function& function) {  // NOLINT(misc-no-recursion): the DWARF reader limits inlining
  uint64_t total = 0;
  for (const auto& [place, count] : function.lines) total += count;
  for (const auto& [call, callee] : function.inlined) total += total_of(callee);
  return total;
}

void SampleTree::write_body(const Function& function, size_t depth,
                            Sink& out) {  // NOLINT(misc-no-recursion): as above
  const auto start_row = [&](const Place& place) {
    out.print("{:{}}{}{}: ", "", depth, place.first,
              place.second == 0 ? "" : fmt::format(".{}", place.second));
  };
  for (const auto& [place, count] : function.lines) {
    start_row(place);
    out.print("{}\n", count);
  }
  for (const auto& [call, callee] : function.inlined) {
    start_row(call.first);
    out.print("{}:{}\n", call.second, total_of(callee));
    write_body(callee, depth + 1, out);
  }
}

void SampleTree::write(Sink& out) const {
  for (const auto& [name, function] : functions_) {
    out.print("{}:{}:{}\n", name, total_of(function), function.entries);
    write_body(function, 1, out);
  }
}

}  // namespace locus::output
