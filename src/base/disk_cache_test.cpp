#include "base/disk_cache.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "testing/support.h"

namespace locus {
namespace {

class DiskCacheTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root); }
  std::string directory() const { return root + "/.cache/locus"; }
  DiskCache cache() const { return {directory(), kLimit}; }

  static constexpr uint64_t kLimit = 1 << 20;
  std::string root = ::testing::TempDir() + "disk-cache-XXXXXX";
};

TEST_F(DiskCacheTest, GivesBackOnlyWhatIsWhole) {
  cache().store("key", "content");
  EXPECT_EQ(cache().load("key"), "content");
  EXPECT_FALSE(cache().load("other key"));
  std::fstream(std::filesystem::directory_iterator(directory())->path()).seekp(10).put('X');
  EXPECT_FALSE(cache().load("key"));
}

TEST_F(DiskCacheTest, LeavesADirectoryAloneThatOthersCanUse) {
  cache().store("key", "content");
  ASSERT_EQ(chmod(directory().c_str(), 0770), 0);
  EXPECT_FALSE(cache().load("key"));
  cache().store("second", "content");
  ASSERT_EQ(chmod(directory().c_str(), 0700), 0);
  EXPECT_FALSE(cache().load("second"));
}

TEST_F(DiskCacheTest, StoresNothingBeyondTheLimitOnFileSize) {
  struct rlimit usual {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const struct rlimit low = {1000, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &low), 0);
  cache().store("small", "content");
  cache().store("large", std::string(999, 'x'));
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_TRUE(cache().load("small"));
  EXPECT_FALSE(cache().load("large"));
}

TEST_F(DiskCacheTest, StaysWithinItsLimitAndRemovesOnlyItsOwnFiles) {
  cache().store("first", "content");
  std::ofstream(directory() + "/notes.txt") << "mine";
  for (int index = 0; index < 100; ++index)
    cache().store(std::to_string(index), std::string(kLimit / 20, 'x'));
  uint64_t total = 0;
  for (const auto& entry : std::filesystem::directory_iterator(directory())) total += entry.file_size();
  EXPECT_LE(total, kLimit);
  EXPECT_TRUE(cache().load("99"));
  EXPECT_TRUE(std::filesystem::exists(directory() + "/notes.txt"));
}

}  // namespace
}  // namespace locus
