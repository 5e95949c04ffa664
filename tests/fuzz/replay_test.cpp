// Gives each target the inputs in findings/, which once made it crash, hang or fill memory.
#include <sys/resource.h>

#include <filesystem>
#include <map>

#include "base/file.h"
#include "targets.h"
#include "testing/support.h"

namespace locus::fuzz {
namespace {

const std::map<std::string, void (*)(Input)> kTargets = {{"cfi", fuzz_cfi},
                                                         {"elf", fuzz_elf},
                                                         {"exidx", fuzz_exidx},
                                                         {"gopclntab", fuzz_gopclntab},
                                                         {"hotspot", fuzz_hotspot},
                                                         {"hsperfdata", fuzz_hsperfdata},
                                                         {"jitdump", fuzz_jitdump},
                                                         {"perf_data", fuzz_perf_data},
                                                         {"perf_map", fuzz_perf_map},
                                                         {"proc_text", fuzz_proc_text},
                                                         {"profile", fuzz_profile},
                                                         {"dwp", fuzz_dwp},
                                                         {"interpreters", fuzz_interpreters},
                                                         {"objdump", fuzz_objdump}};

std::vector<std::filesystem::path> findings() {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(testing::source_path("tests/fuzz/findings"))) {
    if (entry.is_regular_file()) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

class Finding : public ::testing::TestWithParam<std::filesystem::path> {};

TEST_P(Finding, IsHarmless) {
  // ctest gives each test a process of its own. These take milliseconds, or as good as for ever.
  const rlimit seconds{60, 60};
  setrlimit(RLIMIT_CPU, &seconds);
  const Result<std::string> input = read_file(GetParam());
  ASSERT_OK(input);
  kTargets.at(GetParam().parent_path().filename())(
      {reinterpret_cast<const uint8_t*>(input->data()), input->size()});
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  EXPECT_LT(usage.ru_maxrss, 512 << 10) << "KiB of memory";
}

INSTANTIATE_TEST_SUITE_P(Replay, Finding, ::testing::ValuesIn(findings()), [](const auto& each) {
  return each.param.parent_path().filename().string() + "_" + each.param.filename().string();
});

}  // namespace
}  // namespace locus::fuzz
