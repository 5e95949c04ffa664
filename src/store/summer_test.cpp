#include "store/summer.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

namespace locus::store {
namespace {

constexpr uint32_t kFunctions = 12;
// Self and total weight, by function.
using Weights = std::map<std::string, std::pair<uint64_t, uint64_t>>;

// Random stacks, with recursion, which are counted into `truth` as they are made.
profile::Profile random_profile(std::mt19937& random, Weights& truth) {
  profile::Profile part{.recordings = {{}}, .events = {{.name = "cycles"}}, .images = {{.path = "/bin/app"}}};
  part.processes.emplace_back();
  part.threads.emplace_back();
  for (uint32_t id = 0; id < kFunctions; ++id) {
    part.strings.push_back(fmt::format("f{}", id));
    part.functions.push_back({.name = id + 1, .image = 0});
    part.source_frames.push_back({.function = id});
    part.locations.push_back({.image = 0, .offset = FileOffset(id), .first_frame = id, .frame_count = 1});
  }
  for (int count = 0; count < 50; ++count) {
    profile::Sample sample{.period = 1 + random() % 1000};
    std::set<uint32_t> seen;
    for (size_t depth = 1 + random() % 8; depth > 0; --depth) {
      part.stacks.push_back({sample.stack, static_cast<uint32_t>(random() % kFunctions)});
      sample.stack = static_cast<uint32_t>(part.stacks.size() - 1);
      seen.insert(part.stacks.back().location);
    }
    truth[part.strings[part.stacks.back().location + 1]].first += sample.period;
    for (const uint32_t id : seen) truth[part.strings[id + 1]].second += sample.period;
    part.samples.push_back(sample);
  }
  return part;
}

TEST(Summer, FlatRowsAreExactHoweverLittleRoomThereIsForStacks) {
  for (const size_t room : {size_t{0}, size_t{600}, SIZE_MAX}) {
    std::mt19937 random(1);
    Weights truth;
    Summer summer({.keys = {query::Key::function}, .stacks = Sums::Stacks::totals, .room = room});
    for (int part = 0; part < 20; ++part) ASSERT_TRUE(summer.add(random_profile(random, truth)));
    const profile::Profile summed = summer.take();
    const std::vector<query::CallerTotal> callers = summer.take_callers();
    EXPECT_EQ(summed.stacks.size() < 1000, room != SIZE_MAX);
    EXPECT_EQ(query::count_samples(summed), 1000U);

    const query::Symbols symbols(summed);
    query::Grouping grouping(summed, symbols, {query::Key::function});
    Weights found;
    for (const query::Row& row :
         query::flat_rows(grouping, query::find_metrics(summed).metrics[0], false, false, callers))
      found[symbols.label(grouping.frames()[row.frame].symbol)] = {row.self.weight, row.total.weight};
    EXPECT_EQ(found, truth) << room;
  }
}

}  // namespace
}  // namespace locus::store
