#include "query/wait_rules.h"

#include <gtest/gtest.h>

namespace locus::query {
namespace {

// The end-to-end tests have only one compiler, and so one mangling.
TEST(WaitRules, KnowRustsPrimitivesInBothManglings) {
  using enum profile::WaitReason;
  const auto reason = [](std::string_view name) { return user_rule_of(name).value_or(WaitRule()).reason; };
  EXPECT_EQ(reason("std::sys::unix::locks::futex_mutex::Mutex::lock_contended"), lock);
  EXPECT_EQ(reason("<std::sys::sync::mutex::futex::Mutex>::lock_contended"), lock);
  EXPECT_EQ(reason("<std::sys::sync::rwlock::futex::RwLock>::read_contended"), lock);
  EXPECT_EQ(reason("<std::sys::sync::condvar::futex::Condvar>::wait_optional_timeout"), condition);
  EXPECT_EQ(reason("<std::thread::thread::Thread>::park_timeout"), condition);
  EXPECT_EQ(reason("<shop::Mutex>::lock_contended"), other);
}

}  // namespace
}  // namespace locus::query
