#include "capi/histograms.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace locus::capi {
namespace {

bool have_same_names(const profile::Profile& profile, profile::LocationId one, profile::LocationId other) {
  const auto text_of = [&](const profile::SourceFrame& frame) {
    return std::tie(profile.strings[profile.functions[frame.function].name], profile.strings[frame.file],
                    frame.line);
  };
  const auto left = profile.frames_of(profile.locations[one]);
  const auto right = profile.frames_of(profile.locations[other]);
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [&](const auto& a, const auto& b) { return text_of(a) == text_of(b); });
}

// Several locations may have one offset.
void join_bins(const profile::Profile& profile, std::vector<Bin>& bins) {
  std::sort(bins.begin(), bins.end(), [](const Bin& a, const Bin& b) {
    return std::tie(a.offset, a.location) < std::tie(b.offset, b.location);
  });
  std::vector<Bin> joined;
  for (const Bin& bin : bins) {
    if (joined.empty() || joined.back().offset != bin.offset) {
      joined.push_back(bin);
      continue;
    }
    Bin& first = joined.back();
    first.amount += bin.amount;
    if (first.location != profile::kNone && !have_same_names(profile, first.location, bin.location))
      first.location = profile::kNone;
  }
  bins = std::move(joined);
}

}  // namespace

Histograms::Histograms(const profile::Profile& profile) : totals_(profile.events.size()) {
  absl::flat_hash_map<std::pair<profile::LocationId, profile::EventId>, query::Amount> leaves;
  for (const profile::Sample& sample : profile.samples) {
    const profile::LocationId leaf =
        sample.stack == profile::kNone ? profile::kNone : profile.stacks[sample.stack].location;
    leaves[{leaf, sample.event}] += query::amount_of(sample);
  }
  for (const auto& [key, amount] : leaves) {
    const auto [leaf, event] = key;
    const profile::ImageId image = leaf == profile::kNone ? profile::kNone : profile.locations[leaf].image;
    Histogram& histogram = histograms_[{image, event}];
    histogram.amount += amount;
    totals_[event] += amount;
    if (image != profile::kNone) histogram.bins.push_back({profile.locations[leaf].offset, amount, leaf});
  }
  for (auto& entry : histograms_) join_bins(profile, entry.second.bins);
}

const Histogram& Histograms::of(profile::ImageId image, profile::EventId event) const {
  const auto found = histograms_.find({image, event});
  return found == histograms_.end() ? empty_ : found->second;
}

}  // namespace locus::capi
