// The executable mappings of one process at one moment. Clearing the place for a new one splits
// or removes exactly what it covers. `Payload` says what is mapped, and is copied to both sides of a split.
// A copy shares its original's mappings, payloads included, until one of the two is changed.
#pragma once

#include <map>
#include <memory>
#include <utility>

#include "base/address.h"

namespace locus::process {

template <typename Payload>
class AddressSpace {
 public:
  struct Mapping {
    RuntimeAddress start;
    RuntimeAddress end;
    FileOffset offset;
    Payload payload;

    FileOffset offset_of(RuntimeAddress address) const { return offset + (address - start); }
  };

  // Pointers stay valid until the next change.
  Mapping* find(RuntimeAddress address) {
    Mapping* next = first_ending_after(address);
    return next != nullptr && next->start <= address ? next : nullptr;
  }

  Mapping* first_ending_after(RuntimeAddress address) {
    const auto next = content_->by_end.upper_bound(address);
    return next == content_->by_end.end() ? nullptr : &next->second;
  }

  bool overlaps(RuntimeAddress start, RuntimeAddress end) {
    const Mapping* next = first_ending_after(start);
    return start < end && next != nullptr && next->start < end;
  }

  // Clears [start, end). `on_removed` sees each mapping that is touched, whole and before it goes;
  // `on_remains` then sees what is left of it on either side.
  template <typename Removed, typename Remains>
  void erase(RuntimeAddress start, RuntimeAddress end, Removed on_removed, Remains on_remains) {
    if (!overlaps(start, end)) return;
    unshare();
    auto next = content_->by_end.upper_bound(start);
    while (next != content_->by_end.end() && next->second.start < end) {
      const Mapping old = std::move(next->second);
      next = content_->by_end.erase(next);
      on_removed(old);
      if (old.start < start) on_remains(insert({old.start, start, old.offset, old.payload}));
      if (old.end > end) on_remains(insert({end, old.end, old.offset_of(end), old.payload}));
    }
  }

  // The mapping must not be empty, and its place must be clear.
  Mapping& insert(Mapping mapping) {
    unshare();
    const RuntimeAddress end = mapping.end;
    return content_->by_end.emplace(end, std::move(mapping)).first->second;
  }

  // In rising order.
  template <typename Visit>
  void for_each(Visit visit) {
    for (auto& entry : content_->by_end) visit(entry.second);
  }

  bool empty() const { return content_->by_end.empty(); }
  size_t size() const { return content_->by_end.size(); }

  // Gets ready for a change.
  void unshare() {
    if (content_.use_count() > 1) content_ = std::make_shared<Content>(*content_);
    content_->stamp = 0;
  }
  // A number that all sharers see, and that any change sets to 0.
  uint64_t& stamp() { return content_->stamp; }

 private:
  struct Content {
    std::map<RuntimeAddress, Mapping> by_end;
    uint64_t stamp = 0;
  };
  std::shared_ptr<Content> content_ = std::make_shared<Content>();
};

}  // namespace locus::process
