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

TEST(WaitRules, ARustMethodIsTheProgramsIfItsTypeOrItsTraitIs) {
  for (const std::string_view name :
       {"<hashbrown::raw::RawTableInner>::new_uninitialized::<alloc::alloc::Global>", "<[app::Item]>::to_vec",
        "<u8 as <[_]>::to_vec_in::ConvertVec>::to_vec::<alloc::alloc::Global>",
        "<&T as core::fmt::Display>::fmt", "<alloc::vec::Vec<app::Item> as core::clone::Clone>::clone"})
    EXPECT_TRUE(is_library_function(name, false)) << name;
  for (const std::string_view name :
       {"<app::Shop>::tree", "<app::Shop as core::ops::drop::Drop>::drop",
        "<&mut app::Shop as std::io::Write>::write", "<alloc::string::String as app::Price>::parse",
        "<u64 as app::Price>::parse"})
    EXPECT_FALSE(is_library_function(name, false)) << name;
}

}  // namespace
}  // namespace locus::query
