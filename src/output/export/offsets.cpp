// For each image and event, every sampled offset with its count. No symbol plays a part.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/text.h"
#include "output/export/exports.h"
#include "query/metric.h"
#include "query/symbols.h"

namespace locus::output {

Result<void> export_offsets(const profile::Profile& profile, const ExportOptions& /*options*/, Sink& out) {
  using Place = std::tuple<profile::ImageId, profile::EventId, uint64_t>;
  const query::Symbols symbols(profile);
  absl::flat_hash_map<Place, query::Amount> amounts;
  for (const profile::Sample& sample : profile.samples) {
    Place place(profile::kNone, sample.event, 0);
    if (sample.stack != profile::kNone) {
      const profile::Location& leaf = profile.locations[profile.stacks[sample.stack].location];
      if (leaf.image != profile::kNone)
        place = {symbols.canonical(leaf.image), sample.event, leaf.offset.value};
    }
    amounts[place] += query::amount_of(sample);
  }
  std::vector<std::pair<Place, query::Amount>> rows(amounts.begin(), amounts.end());
  std::sort(rows.begin(), rows.end(), [](const auto& a, const auto& b) { return a.first < b.first; });

  const query::MetricTable table = query::find_metrics(profile);
  out.write("image\tbuild_id\tevent\tsampling\toffset\tvma\tsamples\tweight\n");
  for (const auto& [place, amount] : rows) {
    const auto& [image_id, event_id, offset] = place;
    const std::string event = fmt::format("{}\t{}", printable(table.metrics[table.of_event[event_id]].name),
                                          query::sampling_of(profile.events[event_id]));
    if (image_id == profile::kNone) {
      out.print("\t\t{}\t\t", event);
    } else {
      const profile::Image& image = profile.images[image_id];
      out.print("{}\t{}\t{}\t{:#x}\t", printable(image.path), printable(image.build_id), event, offset);
      if (const auto vma = to_vma(image.segments, FileOffset(offset))) out.print("{:#x}", vma->value);
    }
    out.print("\t{}\t{}\n", amount.samples, amount.weight);
  }
  return {};
}

}  // namespace locus::output
