// A whole profile as one gzipped pprof, with each sample labelled by its thread.
#include <algorithm>

#include "output/export/exports.h"
#include "output/export/pprof_builder.h"
#include "output/exported_code.h"
#include "query/heap.h"
#include "query/tally.h"
#include "query/wall_window.h"

namespace locus::output {
namespace {

// Each metric has two values in every sample, its count and its weight, so none is added to another.
void add_pprof_metric(PprofBuilder& pprof, const profile::Profile& profile,
                      const std::vector<query::Metric>& all, size_t index, query::Weighting weighting) {
  const query::Metric& metric = all[index];
  const bool is_only = all.size() == 1;
  const std::string heap_type(heap_type_of(metric.name));
  const std::string type = !heap_type.empty()                    ? heap_type + "_space"
                           : is_only && is_cpu_time(metric.name) ? "cpu"
                                                                 : metric.name;
  const std::string_view unit = query::name_of(metric.unit);
  const std::string count_type = !heap_type.empty() ? heap_type + "_objects"
                                 : is_only          ? "samples"
                                                    : metric.name + "_samples";
  pprof.add_sample_type(count_type, "count");
  pprof.add_sample_type(type, unit);
  // A filter leaves other events with no samples.
  if (&metric == &*std::ranges::max_element(
                     all, {}, [](const query::Metric& each) { return each.amount.samples > 0; })) {
    pprof.set_default_type(weighting == query::Weighting::samples ? count_type : type);
    pprof.set_period(type, unit, metric.amount.weight / std::max<uint64_t>(metric.amount.samples, 1));
  }
  absl::flat_hash_map<std::pair<uint64_t, profile::StackId>, double> objects;
  for (const profile::Sample& sample :
       heap_type.empty() ? std::span<const profile::Sample>() : profile.samples) {
    const profile::Block* block = query::block_of(profile, sample);
    if (block != nullptr && std::ranges::binary_search(metric.events, sample.event))
      objects[{sample.thread, sample.stack}] += block->count;
  }
  std::vector<uint64_t> values(all.size() * 2);
  for (const query::Bucket& bucket :
       query::tally(profile, metric, [](const profile::Sample& sample) { return sample.thread; })) {
    const profile::Thread& thread = profile.threads[bucket.key];
    const profile::Process& process = profile.processes[thread.process];
    const std::string pid = std::to_string(process.pid);
    const std::string tid = std::to_string(thread.tid);
    const profile::Recording& recording = profile.recordings[process.recording];
    std::vector<PprofBuilder::Label> labels = {{"pid", pid},
                                               {"tid", tid},
                                               {"comm", thread.comm},
                                               {"thread_name", thread.name},
                                               {"container", process.container},
                                               {"host", recording.host}};
    for (const profile::Label& label : recording.labels) {
      // The user's word for a key wins.
      std::erase_if(labels, [&](const auto& own) { return own.first == label.key; });
      labels.emplace_back(label.key, label.value);
    }
    for (const auto& [stack, amount] : bucket.stacks) {
      values[index * 2] =
          heap_type.empty() ? amount.samples : query::whole_count(objects[{bucket.key, stack}]);
      values[index * 2 + 1] = amount.weight;
      pprof.add_sample(stack, values, labels);
    }
  }
}

}  // namespace

Result<void> export_pprof(const profile::Profile& profile, const ExportOptions& options, Sink& out) {
  const query::Symbols symbols(profile);
  PprofBuilder pprof(profile, symbols);
  const std::vector<query::Metric> all = query::find_metrics(profile).metrics;
  for (size_t i = 0; i < all.size(); ++i) add_pprof_metric(pprof, profile, all, i, options.weighting);
  pprof.add_comment(profile.recordings.front().target);
  uint64_t duration = 0;
  for (const profile::Recording& recording : profile.recordings) duration += recording.counters.duration_ns;
  const std::string bytes =
      pprof.finish(query::wall_span(profile).value_or(query::WallWindow()).begin, duration);
  if (bytes.size() > INT32_MAX)
    return fail("the profile is too large for pprof's 2 GiB: export a part, with --from and --to");
  LOCUS_ASSIGN(const std::string compressed, gzip(bytes));
  out.write(compressed);
  return {};
}

}  // namespace locus::output
