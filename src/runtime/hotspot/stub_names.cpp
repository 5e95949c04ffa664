#include "runtime/hotspot/stub_names.h"

#include "base/clock.h"

namespace locus::runtime::hotspot {

std::string StubNames::find(uint64_t pc, uint64_t entry, Range blob, uint64_t time) {
  std::string name = known(pc, entry, blob);
  // Some routines are generated long after the start.
  if (!name.empty() || time <= read_at_ + 100 * kMillisecond) return name;
  read();
  return known(pc, entry, blob);
}

std::string StubNames::known(uint64_t pc, uint64_t entry, Range blob) const {
  for (const auto& [extent, name] : by_extent_) {
    if (extent.contains(pc) && blob.contains(extent.start) && blob.contains(extent.end() - 1)) return name;
  }
  const auto found = by_entry_.find(entry);
  return entry == 0 || found == by_entry_.end() ? "" : found->second;
}

void StubNames::read() {
  constexpr size_t kMaxRoutines = 2048;
  constexpr size_t kLongestName = 128;
  read_at_ = now_ns();
  by_entry_.clear();
  by_extent_.clear();
  PageCache pages(memory_);
  for (const auto& [name, entry] : layout_.stub_routines) by_entry_[entry.read(pages)] = name;

  // A descriptor holds the next one, a group, a name, on Java 8 a serial number, and its two ends.
  const uint64_t extent_offset = (layout_.java_version == 8 ? 4 : 3) * kWord;
  uint64_t descriptor = layout_.stub_descriptors.read(pages);
  for (; descriptor != 0 && by_extent_.size() < kMaxRoutines; descriptor = pages.pointer(descriptor)) {
    const uint64_t start = pages.pointer(descriptor + extent_offset);
    const uint64_t end = std::max(start, pages.pointer(descriptor + extent_offset + kWord));
    by_extent_.emplace_back(Range{start, end - start},
                            pages.c_string(pages.pointer(descriptor + 2 * kWord), kLongestName).value_or(""));
  }
}

}  // namespace locus::runtime::hotspot
