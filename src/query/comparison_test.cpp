#include <gtest/gtest.h>

#include "query/function_names.h"

namespace locus::query {
namespace {

using profile::FrameKind;

TEST(LastingName, DropsWhatCompilersAdd) {
  EXPECT_EQ(lasting_name("parse.part.0.isra.12.cold", FrameKind::native), "parse");
  EXPECT_EQ(lasting_name("f(int) [clone .isra.0] [clone .cold]", FrameKind::native), "f(int)");
  EXPECT_EQ(lasting_name("core::fmt::write::h0123456789abcdef", FrameKind::native), "core::fmt::write");
  EXPECT_EQ(lasting_name("main.part.Read", FrameKind::native), "main.part.Read");
  EXPECT_EQ(lasting_name("ns::head", FrameKind::native), "ns::head");
}

TEST(LastingName, DropsTheNumbersOfGeneratedClasses) {
  EXPECT_EQ(lasting_name("a.B$$Lambda$14/0x00007f3c01000a00.accept", FrameKind::managed),
            "a.B$$Lambda.accept");
  EXPECT_EQ(lasting_name("a.B$$Lambda$1/1418481495.run", FrameKind::managed), "a.B$$Lambda.run");
  EXPECT_EQ(lasting_name("a.B$$Lambda.0x00007f3c01000a00.run", FrameKind::managed), "a.B$$Lambda.run");
  EXPECT_EQ(lasting_name("a.B$1.lambda$run$0", FrameKind::managed), "a.B$1.lambda$run$0");
}

TEST(LastingName, JoinsTheTiersOfJavaScript) {
  EXPECT_EQ(lasting_name("JS:*parse /app/a.js:12:5", FrameKind::jit), "JS:parse /app/a.js");
  EXPECT_EQ(lasting_name("LazyCompile:~parse /app/a.js:14", FrameKind::jit), "JS:parse /app/a.js");
  EXPECT_EQ(lasting_name("JS:~ /app/a.js:14:2", FrameKind::jit), "JS: /app/a.js:14:2");
  EXPECT_EQ(lasting_name("RegExp:a:1", FrameKind::jit), "RegExp:a:1");
}

}  // namespace
}  // namespace locus::query
