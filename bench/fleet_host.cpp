// Writes an hour of one simulated host at 19 Hz, whose stacks are drawn at random from a real profile.
// Usage: fleet_host TEMPLATE OUT NUMBER START_UNIX_SECONDS
#include <fcntl.h>

#include <cstdio>
#include <random>

#include "base/clock.h"
#include "base/text.h"
#include "profile/reader.h"
#include "profile/write_profile.h"

namespace locus {
namespace {

Result<void> simulate(const std::vector<std::string>& arguments) {
  constexpr uint64_t kRate = 19;
  if (arguments.size() != 4) return fail("usage: fleet_host TEMPLATE OUT NUMBER START_UNIX_SECONDS");
  LOCUS_ASSIGN(const UniqueFd file, open_regular_file(arguments[0]));
  LOCUS_ASSIGN(profile::Profile made,
               profile::read_profile(file, arguments[0], [](const std::string& /*message*/) {}));
  const uint64_t number = parse_number(arguments[2]).value_or(0);
  profile::Recording& recording = made.recordings.at(0);
  recording.host = fmt::format("host-{}", number);
  recording.start_unix_ns = parse_number(arguments[3]).value_or(0) * kSecond;
  recording.counters = {.duration_ns = 3600 * kSecond};
  made.events.at(0).frequency = kRate;
  const std::vector<profile::Sample> real = std::exchange(made.samples, {});
  std::mt19937_64 random(number);
  for (uint64_t at = 0; at < 3600 * kRate; ++at) {
    profile::Sample& sample = made.samples.emplace_back(real.at(static_cast<size_t>(random() % real.size())));
    sample.time_ns = at * kSecond / kRate;
    sample.period = kSecond / kRate;
  }
  LOCUS_ASSIGN(UniqueFd out, open_file(arguments[1], O_WRONLY | O_CREAT | O_TRUNC, 0600));
  return profile::write_profile(made, std::move(out), arguments[1]);
}

}  // namespace
}  // namespace locus

int main(int argc, char** argv) {
  const locus::Result<void> done = locus::simulate({argv + 1, argv + argc});
  if (!done) std::fprintf(stderr, "%s\n", done.error().message.c_str());
  return done ? 0 : 1;
}
