#include "capture/perf/ring_plan.h"

#include <algorithm>
#include <bit>

namespace locus::capture {
namespace {

// A sample without its stack: registers and a kernel call chain.
constexpr uint64_t kSampleOverhead = 512;
// How long the recorder may be kept off the CPU before samples are lost.
constexpr uint64_t kMillisecondsHeld = 100;
constexpr uint64_t kLargestSampleRing = 64 << 20;
constexpr uint64_t kSmallestWantedRing = 512 << 10;
constexpr uint64_t kLargestSideBandRing = 1 << 20;
constexpr uint64_t kFewestSamplesWanted = 32;
constexpr uint64_t kFewestSamplesHeld = 4;

}  // namespace

std::optional<RingPlan> plan_rings(const RingNeeds& needs) {
  const uint64_t page = needs.page_size;
  const uint64_t per_cpu = needs.budget / needs.cpus;
  if (per_cpu < 4 * page) return std::nullopt;
  const uint64_t room = per_cpu - 2 * page;

  const uint64_t record = std::min<uint64_t>(needs.stack_size + kSampleOverhead, UINT16_MAX);
  const uint64_t held = std::max(needs.samples_per_second * kMillisecondsHeld / 1000, kFewestSamplesWanted);
  const uint64_t wanted = std::bit_ceil(record * held);
  const uint64_t least_side_band = std::max(page, std::min<uint64_t>(room / 16, 64 << 10));
  const uint64_t samples = std::min(std::clamp(wanted, kSmallestWantedRing, kLargestSampleRing),
                                    std::bit_floor(room - least_side_band));
  const uint64_t side_band = std::min(kLargestSideBandRing, std::bit_floor(room - samples));

  uint64_t stack = needs.stack_size;
  if (record * kFewestSamplesHeld > samples)
    stack = std::min(stack, samples / kFewestSamplesHeld - kSampleOverhead);
  return RingPlan{static_cast<size_t>(samples), static_cast<size_t>(side_band), static_cast<uint32_t>(stack)};
}

}  // namespace locus::capture
