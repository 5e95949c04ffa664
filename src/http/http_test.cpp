#include <gtest/gtest.h>

#include "http/address.h"

namespace locus::http {
namespace {

// This decides whether credentials over http:// get a warning, and whether a proxy is used.
TEST(Address, KnowsLoopbackFromWhatOnlyLooksLikeIt) {
  for (const char* url :
       {"http://localhost", "http://127.0.0.1:4040/", "http://127.8.9.1", "http://[::1]", "http://[::1]:80"})
    EXPECT_TRUE(parse_address(url).value().is_loopback) << url;
  for (const char* url : {"http://localhost.example", "http://127.0.0.1.example", "http://192.0.2.127",
                          "http://a.example/localhost"})
    EXPECT_FALSE(parse_address(url).value().is_loopback) << url;
}

TEST(Address, KeepsThePathOutOfWhatMessagesShow) {
  const Address address = parse_address("https://a.example:8443/key-123//").value();
  EXPECT_EQ(address.origin, "https://a.example:8443");
  EXPECT_EQ(address.path, "/key-123");
}

}  // namespace
}  // namespace locus::http
