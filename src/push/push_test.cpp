#include <gtest/gtest.h>

#include <set>

#include "push/back_off.h"

namespace locus::push {
namespace {

TEST(BackOff, DoublesUpToItsLimitAndStartsAnew) {
  BackOff back_off(1000);
  for (const uint64_t step : {1000, 2000, 4000, 8000, 16000, 32000, 32000, 32000}) {
    const uint64_t wait = back_off.next(0);
    EXPECT_GE(wait, step / 2);
    EXPECT_LE(wait, step);
  }
  back_off.reset();
  EXPECT_LE(back_off.next(0), 1000U);
}

TEST(BackOff, SpreadsMachinesThatWereToldTheSameTime) {
  constexpr uint64_t kTold = 5'000'000'000;
  std::set<uint64_t> waits;
  for (int machine = 0; machine < 20; ++machine) waits.insert(BackOff(1'000'000'000).next(kTold));
  EXPECT_GT(waits.size(), 10U);
  EXPECT_GT(*waits.begin(), kTold);
}

}  // namespace
}  // namespace locus::push
