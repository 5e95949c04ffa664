#include "record/pipeline/pipeline.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/existing.h"
#include "profile/reader.h"
#include "testing/support.h"

namespace locus::record {
namespace {

// The kernel gives the blamed instruction as the sample's IP, while its own walk starts at the interrupt.
TEST(Pipeline, APreciseAddressReplacesTheLeafOfAStackFromTheKernel) {
  const UniqueFd file(memfd_create("profile", MFD_CLOEXEC));
  profile::Writer writer(UniqueFd(dup(file.get())), "profile");
  writer.add_recording({});
  writer.add_event({.name = "cycles:pp"});
  const Warn ignore = [](const std::string&) {};
  auto kernel = KernelSpace::create({}, ignore);
  ASSERT_OK(kernel);
  const auto pipeline = Pipeline::create(writer, **kernel, {.start_time = now_ns(), .warn = ignore});
  ASSERT_OK(process::announce_process(getpid(), now_ns(), *pipeline));

  const auto blamed = reinterpret_cast<uintptr_t>(&Pipeline::create);
  const std::vector<uint64_t> chain = {blamed + 8};
  events::Sample sample{{now_ns(), getpid(), getpid()}};
  sample.user_chain = chain;
  sample.chain_is_complete = true;
  for (const uint64_t ip : {uint64_t{blamed}, chain[0]}) {
    sample.ip = RuntimeAddress(ip);
    pipeline->on_sample(sample);
  }
  ASSERT_OK(pipeline->finish());

  const auto read = profile::read_profile(fmt::format("/proc/self/fd/{}", file.get()), ignore);
  ASSERT_OK(read);
  const auto leaf_of = [&](size_t index) {
    return read->locations[read->stacks[read->samples.at(index).stack].location].offset;
  };
  EXPECT_EQ(leaf_of(1) - leaf_of(0), 8U);
}

}  // namespace
}  // namespace locus::record
