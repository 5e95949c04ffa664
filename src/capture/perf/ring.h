// One kernel ring buffer of perf records, read in place.
#pragma once

#include <optional>
#include <vector>

#include "base/byte_reader.h"
#include "base/file.h"

struct perf_event_mmap_page;

namespace locus::capture {

// Looks at a ring's records without taking them, from any thread. It skips those that have been taken
// meanwhile.
class RingView {
 public:
  RingView() = default;
  RingView(const perf_event_mmap_page* control, Bytes data);
  // Copies as much of the next record as fits, and returns how much that is.
  std::optional<size_t> next(std::span<uint8_t> out);

 private:
  const perf_event_mmap_page* control_ = nullptr;
  Bytes data_;
  uint32_t position_ = 0;
};

class Ring {
 public:
  // `size` is a power of two, and a page or more.
  static Result<Ring> map(UniqueFd event, size_t size);
  Ring(Ring&& other) noexcept;
  Ring& operator=(Ring&&) = delete;
  ~Ring();

  int fd() const { return event_.get(); }
  RingView view() const { return {control_, {data_, size_}}; }

  // Takes note of what the kernel has written so far. front() sees no further.
  void refresh();
  // Whether, at the last refresh(), a record of this size would not have fitted.
  bool was_too_full_for(size_t size) const { return room_at_refresh_ < size; }
  // Whether a record may have been dropped since the last that was written. The kernel tells only with the
  // next.
  bool may_hide_a_loss() const { return may_hide_a_loss_; }
  // The oldest record, or nothing. Valid until pop().
  Bytes front();
  // Gives that record's room back to the kernel.
  void pop();

 private:
  Ring(UniqueFd event, void* memory, size_t size);

  UniqueFd event_;
  perf_event_mmap_page* control_;
  const uint8_t* data_;
  size_t size_;
  uint64_t head_ = 0;
  uint64_t tail_ = 0;
  uint64_t room_at_refresh_ = 0;
  bool may_hide_a_loss_ = false;
  size_t front_size_ = 0;
  std::vector<uint8_t> unwrapped_;  // a record that goes round the end
};

}  // namespace locus::capture
