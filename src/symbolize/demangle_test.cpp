#include "symbolize/demangle.h"

#include "testing/support.h"

namespace locus::symbolize {
namespace {

TEST(Demangle, KnowsCxxAndBothRustSchemes) {
  EXPECT_EQ(demangle("_ZNK2ns3Box3getEi"), "ns::Box::get(int) const");
  EXPECT_EQ(demangle("_Z1fv.cold"), "f() [clone .cold]");
  EXPECT_EQ(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
  EXPECT_EQ(demangle("_ZN4core3fmt5write17h0123456789abcdefE.llvm.1234"), "core::fmt::write");
  EXPECT_EQ(demangle("_RNvNtCs1234_7mycrate3foo3bar"), "mycrate::foo::bar");
}

TEST(Demangle, KnowsTheOtherLanguagesOfGccLlvmAndOcaml) {
  EXPECT_EQ(demangle("_D3geo4areaFdZd"), "geo.area(double)");
  EXPECT_EQ(demangle("__shapes_MOD_area"), "shapes::area");
  EXPECT_EQ(demangle("_QMshapesFouterPinner"), "shapes::outer::inner");
  EXPECT_EQ(demangle("_i_Shape__scale_by_"), "-[Shape scale:by:]");
  EXPECT_EQ(demangle("_c_Shape_Extra_unit"), "+[Shape(Extra) unit]");
  EXPECT_EQ(demangle("camlGeometry__$2b$2b$2b_267"), "Geometry.+++");
  EXPECT_EQ(demangle("camlStdlib__List.init__aux_301"), "Stdlib.List.init__aux");
  EXPECT_EQ(demangle_ada("shapes__solid__volume__2"), "shapes.solid.volume");
  EXPECT_EQ(demangle_gccgo("net_1http.read__all"), "net/http.read_all");
  for (const char* name : {"caml_alloc", "camlFoo", "uv__io_poll", "_Dubious", "_Quit", "_i_am_c", "dgemm_"})
    EXPECT_EQ(demangle(name), name);
}

TEST(Demangle, GivesUpOnADNameThatDoublesWithEachArgument) {
  // Each parameter is a map whose key and value both refer back to the parameter before.
  std::string name = "_D1a1fFHiiHQeQg";
  EXPECT_EQ(demangle(name + "Zv"), "a.f(int[int], int[int][int[int]])");
  for (int count = 0; count < 60; ++count) name += "HQgQi";
  EXPECT_EQ(demangle(name + "Zv"), name + "Zv");
}

TEST(Demangle, LeavesOtherNamesAlone) {
  for (const char* name : {"", "i", "main", "_Z", "_Rubbish", "_ZN3cut"}) EXPECT_EQ(demangle(name), name);
}

TEST(Demangle, LeavesANameOverTheLimitMangled) {
  const std::string longest = "_Z4089" + std::string(4089, 'a') + "v";
  EXPECT_EQ(demangle(longest), std::string(4089, 'a') + "()");
  EXPECT_EQ(demangle(longest + "i"), longest + "i");
}

TEST(Demangle, GivesUpOnARustNameThatBindsCountlessLifetimes) {
  const char* name = "_RNvC1a1bYFGzzzzzzzzzz_EuNvC1a1b";
  EXPECT_EQ(demangle(name), name);
  EXPECT_EQ(demangle("_RINvC1a1bFG_RL0_hEuE"), "a::b::<for<'a> fn(&'a u8)>");
  EXPECT_EQ(demangle("_RNvCs1FGzzzzzzzz_7mycrate3foo"), "mycrate::foo");
}

TEST(Demangle, GivesUpOnANameThatDoublesWithEachArgument) {
  std::string name = "_Z1f1AIiiE";
  for (const char previous : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    name += std::string("S_IS") + previous + "_S" + previous + "_E";
    if (previous == '0') {
      EXPECT_EQ(demangle(name), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
    }
  }
  EXPECT_EQ(demangle(name), name);
}

}  // namespace
}  // namespace locus::symbolize
