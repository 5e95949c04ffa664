#include "capture/perf/ring.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace locus::capture {
namespace {
size_t control_size() { return static_cast<size_t>(getpagesize()); }

// A 32-bit kernel keeps these counters in 32 bits, so only their low halves are used.
uint32_t load_position(const __u64& counter) {
  return static_cast<uint32_t>(__atomic_load_n(&counter, __ATOMIC_ACQUIRE));
}
}  // namespace

RingView::RingView(const perf_event_mmap_page* control, Bytes data)
    : control_(control), data_(data), position_(load_position(control->data_tail)) {}

std::optional<size_t> RingView::next(std::span<uint8_t> out) {
  while (true) {
    const uint32_t tail = load_position(control_->data_tail);
    const uint32_t head = load_position(control_->data_head);
    if (position_ - tail > head - tail) position_ = tail;
    if (position_ == head) return std::nullopt;
    const size_t start = position_ & (data_.size() - 1);
    const size_t whole = ByteReader(data_.subspan(start)).read<perf_event_header>().size;
    const size_t size = std::min(whole, out.size());
    const size_t before_end = std::min(size, data_.size() - start);
    std::ranges::copy(data_.first(size - before_end),
                      std::ranges::copy(data_.subspan(start, before_end), out.begin()).out);
    // Once it has been taken, the kernel may write over it.
    if (load_position(control_->data_tail) - tail > position_ - tail) continue;
    if (whole < sizeof(perf_event_header) || whole > head - position_) return std::nullopt;
    position_ += static_cast<uint32_t>(whole);
    return size;
  }
}

Result<Ring> Ring::map(UniqueFd event, size_t size) {
  void* memory = mmap(nullptr, control_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
  if (memory == MAP_FAILED) return fail_errno("cannot map a perf ring");
  return Ring(std::move(event), memory, size);
}

Ring::Ring(UniqueFd event, void* memory, size_t size)
    : event_(std::move(event)),
      control_(static_cast<perf_event_mmap_page*>(memory)),
      data_(static_cast<const uint8_t*>(memory) + control_size()),
      size_(size),
      room_at_refresh_(size) {}

Ring::Ring(Ring&& other) noexcept
    : event_(std::move(other.event_)),
      control_(std::exchange(other.control_, nullptr)),
      data_(other.data_),
      size_(other.size_),
      head_(other.head_),
      tail_(other.tail_),
      room_at_refresh_(other.room_at_refresh_),
      may_hide_a_loss_(other.may_hide_a_loss_) {}

Ring::~Ring() {
  if (control_ != nullptr) munmap(control_, control_size() + size_);
}

void Ring::refresh() {
  const uint32_t head = load_position(control_->data_head);
  const uint32_t added = head - static_cast<uint32_t>(head_);
  if (added != 0) may_hide_a_loss_ = added + uint64_t{UINT16_MAX} > room_at_refresh_;
  head_ += added;
  room_at_refresh_ = size_ - (head_ - tail_);
}

Bytes Ring::front() {
  if (head_ == tail_) return {};
  // Records are multiples of 8 bytes, so a header never goes round the end.
  const auto start = static_cast<size_t>(tail_ & (size_ - 1));
  front_size_ = ByteReader({data_ + start, size_ - start}).read<perf_event_header>().size;
  if (front_size_ < sizeof(perf_event_header) || front_size_ > head_ - tail_) {
    front_size_ = static_cast<size_t>(head_ - tail_);
    pop();
    return {};
  }
  if (start + front_size_ <= size_) return {data_ + start, front_size_};
  unwrapped_.assign(data_ + start, data_ + size_);
  unwrapped_.insert(unwrapped_.end(), data_, data_ + (start + front_size_ - size_));
  return unwrapped_;
}

void Ring::pop() {
  tail_ += std::exchange(front_size_, 0);
  __atomic_store_n(&control_->data_tail, tail_, __ATOMIC_RELEASE);
}

}  // namespace locus::capture
