#include "record/pipeline/last_stack.h"

#include <algorithm>
#include <cstring>

#include "base/clock.h"

namespace locus::record {
namespace {

// Code stays while it has frames. In a longer gap they might return, and other code get the same addresses.
constexpr uint64_t kLongestGap = 3 * kMillisecond;
// The runtimes check their code this often all the same.
constexpr uint64_t kLongestReuse = 100 * kMillisecond;
// The registers, and not only the stack, say where these are.
constexpr size_t kLiveFrames = 2;
constexpr size_t kLargestKeptStack = size_t{1} << 20U;

}  // namespace

void LastStack::compare_with(const events::Sample& sample, uint64_t owner) {
  const uint64_t sp = sample.registers->values[sample.arch->sp];
  if (std::exchange(owner_, owner) != owner || sample.tid != tid_ ||
      sample.time - sampled_at_ > kLongestGap || sample.time - walked_at_ > kLongestReuse ||
      (!frames_.empty() && frames_[0].sp - sp > sample.stack.size()))
    forget();
  start_over();
  if (frames_.empty()) return;
  constexpr size_t kStep = 64;
  const Bytes now = sample.stack.first(static_cast<size_t>(frames_[0].sp - sp));
  const size_t common = std::min(now.size(), bytes_.size());
  size_t same = 0;
  while (same + kStep <= common &&
         std::memcmp(&now[now.size() - same - kStep], &bytes_[bytes_.size() - same - kStep], kStep) == 0)
    same += kStep;
  unchanged_from_ = frames_[0].sp - same;
}

void LastStack::start_over() {
  shared_count_ = 0;
  candidates_ = frames_.size() - std::min(frames_.size(), kLiveFrames);
}

bool LastStack::is_shared(const unwind::Frame& frame, size_t index) {
  if (frame.sp < unchanged_from_ || index < kLiveFrames || !frame.is_return_address) return false;
  while (candidates_ > 0 && frames_[candidates_ - 1].sp < frame.sp) --candidates_;
  if (candidates_ == 0) return false;
  const KnownFrame& known = frames_[candidates_ - 1];
  if (known.sp == frame.sp && known.fp == frame.fp && known.address == frame.address)
    shared_count_ = candidates_;
  return has_shared_frame();
}

void LastStack::append_shared(std::vector<profile::LocationId>& locations) const {
  if (!has_shared_frame()) return;
  const std::span shared = std::span(locations_).first(frames_[shared_count_ - 1].location_count);
  locations.insert(locations.end(), shared.rbegin(), shared.rend());
}

void LastStack::keep(const events::Sample& sample, std::span<const unwind::Frame> frames,
                     std::span<const uint32_t> starts, std::span<const profile::LocationId> locations) {
  if (!has_shared_frame()) walked_at_ = sample.time;
  tid_ = sample.tid;
  sampled_at_ = sample.time;
  frames_.resize(shared_count_);
  for (size_t index = starts.size(); index-- > 0;) {
    const unwind::Frame& frame = frames[index];
    frames_.push_back({frame.is_return_address ? frame.address : RuntimeAddress(), frame.sp, frame.fp,
                       locations.size() - starts[index]});
  }
  locations_.assign(locations.rbegin(), locations.rend());
  const uint64_t size = frames_[0].sp - sample.registers->values[sample.arch->sp];
  if (size > std::min(sample.stack.size(), kLargestKeptStack)) return forget();
  bytes_.assign(sample.stack.begin(), sample.stack.begin() + static_cast<ptrdiff_t>(size));
}

}  // namespace locus::record
