#include "push/pyroscope/pieces.h"

#include "output/exported_code.h"
#include "query/heap.h"

#include <algorithm>
#include <array>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "base/clock.h"
#include "output/export/pprof_builder.h"
#include "push/pyroscope/labels.h"

namespace locus::push {
namespace {

constexpr size_t kMaxPieceRows = 16000;  // Pyroscope's default limit
constexpr uint64_t kSliceNs = 60 * kSecond;
constexpr uint64_t kMaxSlices = 10000;

// The field numbers of Pyroscope's push.proto.
namespace field {
enum PushRequest { kSeries = 1 };
enum Series { kLabel = 1, kRawSample };
enum LabelPair { kName = 1, kValue };
enum RawSample { kPprof = 1, kId };
}  // namespace field

// A UUID of version 8, whose bits are the maker's to choose. A piece that is sent again has the same one.
std::string piece_id(const std::string& pprof, const std::vector<profile::Label>& labels) {
  const std::hash<std::string> hash;
  const uint64_t low = hash(pprof);
  uint64_t high = pprof.size();
  for (const profile::Label& label : labels)
    high = high * 0x100000001b3 + hash(label.key + '=' + label.value);
  return fmt::format("{:08x}-{:04x}-8{:03x}-8{:03x}-{:012x}", high >> 32U, (high >> 16U) & 0xffffU,
                     high & 0xfffU, low >> 52U, low & 0xffff'ffff'ffffU);
}

Result<std::string> push_request(const std::string& pprof, const std::vector<profile::Label>& labels) {
  LOCUS_ASSIGN(const std::string compressed, output::gzip(pprof));
  std::string request;
  {
    protozero::pbf_writer root(request);
    protozero::pbf_writer series(root, field::kSeries);
    for (const profile::Label& label : labels) {
      protozero::pbf_writer pair(series, field::kLabel);
      pair.add_string(field::kName, label.key);
      pair.add_string(field::kValue, label.value);
    }
    protozero::pbf_writer sample(series, field::kRawSample);
    sample.add_bytes(field::kPprof, compressed);
    sample.add_string(field::kId, piece_id(pprof, labels));
  }
  return request;
}

uint64_t time_in_part(const profile::Recording& recording, const profile::Sample& sample) {
  return sample.time_ns - std::min(sample.time_ns, recording.begin_ns);
}

}  // namespace

Pieces::Pieces(const profile::Profile& profile, const PieceOptions& options, const Warn& warn)
    : profile_(profile), symbols_(profile) {
  make_timelines(options, warn);
  make_rows();
}

void Pieces::make_timelines(const PieceOptions& options, const Warn& warn) {
  for (const profile::Recording& recording : profile_.recordings) {
    timelines_.push_back({.labels = recording_labels(recording, options.labels, warn),
                          .start_unix_ns = recording.start_unix_ns + recording.begin_ns,
                          .duration_ns = recording.counters.duration_ns});
  }
  // A recorder that was killed left no duration, or an early one.
  for (const profile::Sample& sample : profile_.samples) {
    const uint32_t index = query::recording_of(profile_, sample.thread);
    const profile::Recording& recording = profile_.recordings[index];
    if (!recording.finished)
      timelines_[index].duration_ns =
          std::max(timelines_[index].duration_ns, time_in_part(recording, sample));
  }
  uint64_t end = 0;
  for (const Timeline& timeline : timelines_)
    end = std::max(end, timeline.start_unix_ns + timeline.duration_ns);
  const uint64_t now = now_ns(CLOCK_REALTIME);
  for (size_t i = 0; i < timelines_.size(); ++i) {
    Timeline& timeline = timelines_[i];
    timeline.slices = std::clamp<uint64_t>((timeline.duration_ns + kSliceNs / 2) / kSliceNs, 1, kMaxSlices);
    if (profile_.recordings[i].start_unix_ns == 0) {
      timeline.start_unix_ns = now - timeline.duration_ns;
    } else if (options.ends_now) {
      timeline.start_unix_ns += now - end;
    }
  }
}

// Returns each process's source. Those of one recording have numbers in a row.
std::vector<uint32_t> Pieces::number_sources() {
  std::map<std::tuple<uint32_t, std::string, std::string>, std::vector<profile::ProcessId>> alike;
  for (profile::ProcessId id = 0; id < profile_.processes.size(); ++id) {
    const profile::Process& process = profile_.processes[id];
    alike[{process.recording, process_label(process), label_value(process.container)}].push_back(id);
  }
  std::vector<uint32_t> source_of(profile_.processes.size());
  for (const auto& [key, processes] : alike) {
    for (const profile::ProcessId id : processes) source_of[id] = static_cast<uint32_t>(sources_.size());
    sources_.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key)});
  }
  return source_of;
}

void Pieces::make_rows() {
  const std::vector<uint32_t> source_of = number_sources();
  const auto slice_and_source = [&](const profile::Sample& sample) {
    const uint32_t source = source_of[profile_.threads[sample.thread].process];
    const uint32_t recording = sources_[source].recording;
    const Timeline& timeline = timelines_[recording];
    // What is live is one reading, however old its blocks.
    const uint64_t slice = query::is_of_live_blocks(profile_.events[sample.event].name)
                               ? timeline.slices
                               : time_in_part(profile_.recordings[recording], sample) /
                                     std::max<uint64_t>(timeline.slice_ns(), 1);
    return std::min(slice, timeline.slices - 1) << 32U | source;
  };
  // Only a recording's first clock event is its CPU time: a second would count that time again.
  std::vector<const query::Metric*> cpu_metric(timelines_.size());
  const auto type_of = [&](const query::Metric& metric, uint32_t recording) -> ProfileType {
    if (cpu_metric[recording] == nullptr && output::is_cpu_time(metric.name)) cpu_metric[recording] = &metric;
    const std::string_view unit = query::name_of(metric.unit);
    if (cpu_metric[recording] == &metric) return {"process_cpu", "cpu", unit};
    if (const std::string_view heap_type = output::heap_type_of(metric.name); !heap_type.empty())
      return {"memory", fmt::format("{}_space", heap_type), unit, false, true};
    const std::string name = label_value(plain_name(metric.name));
    return {metric.is_interval ? name : label_value("perf_" + name), name, unit, metric.is_interval};
  };

  // A wait counts in each slice that it lasts through.
  const std::vector<profile::Sample> samples =
      query::split_intervals(profile_, [&](const profile::Sample& sample) {
        const uint32_t recording = query::recording_of(profile_, sample.thread);
        const uint64_t next = (slice_and_source(sample) >> 32U) + 1;
        if (next == timelines_[recording].slices) return profile::kForever;
        return profile_.recordings[recording].begin_ns + next * timelines_[recording].slice_ns();
      });
  const query::MetricTable table = query::find_metrics(profile_);
  for (const query::Metric& metric : table.metrics) {
    const size_t first_batch = batches_.size();
    for (const query::Bucket& bucket : query::tally(profile_, samples, metric, slice_and_source)) {
      const auto source = static_cast<uint32_t>(bucket.key);
      const uint32_t recording = sources_[source].recording;
      const uint64_t slice = bucket.key >> 32U;
      if (batches_.size() == first_batch || batches_.back().recording != recording ||
          batches_.back().slice != slice)
        batches_.push_back({type_of(metric, recording), recording, slice});
      for (const query::StackAmount& stack : bucket.stacks) rows_.push_back({source, stack});
      batches_.back().end_row = rows_.size();
    }
  }
}

std::string Pieces::encode(const Batch& batch, const Progress& from, size_t count) const {
  // Pyroscope's own name for waiting time has neither a count nor a period.
  const bool is_sampled = !batch.type.is_interval && !batch.type.is_heap;
  output::PprofBuilder pprof(profile_, symbols_);
  if (is_sampled) pprof.add_sample_type("samples", "count");
  pprof.add_sample_type(batch.type.sample_type, batch.type.unit);
  query::Amount total;
  for (const Row& row : std::span(rows_).subspan(static_cast<size_t>(from.rows), count)) {
    const std::array values = {row.stack.amount.samples, row.stack.amount.weight};
    const Source& source = sources_[row.source];
    pprof.add_sample(row.stack.stack, std::span(values).last(is_sampled ? 2 : 1),
                     {{"process", source.process}, {"container", source.container}});
    total += row.stack.amount;
  }
  if (batch.type.is_heap) pprof.set_period("space", "bytes", 1);
  if (is_sampled)
    pprof.set_period(batch.type.sample_type, batch.type.unit,
                     total.weight / std::max<uint64_t>(total.samples, 1));
  // Of the profiles that have one set of labels and one millisecond, a query takes all but one for replicas.
  const Timeline& timeline = timelines_[batch.recording];
  return pprof.finish(timeline.start_unix_ns + batch.slice * timeline.slice_ns() + from.pieces * kMillisecond,
                      timeline.slice_ns());
}

Result<Piece> Pieces::cut(const Progress& from, size_t max_size, std::string& request) const {
  const auto first = static_cast<size_t>(from.rows);
  const Batch& batch = *std::partition_point(batches_.begin(), batches_.end(),
                                             [&](const Batch& each) { return each.end_row <= first; });
  size_t count = std::min(batch.end_row - first, kMaxPieceRows);
  std::string pprof = encode(batch, from, count);
  while (pprof.size() > max_size && count > 1) {
    // Rows share names, so the size falls more slowly than their number.
    count = static_cast<size_t>(std::max<uint64_t>(uint64_t{count} * max_size / pprof.size() * 3 / 4, 1));
    pprof = encode(batch, from, count);
  }
  if (pprof.size() > INT32_MAX) return fail("a stack is too large for pprof");

  Piece piece{.size = pprof.size(),
              .rows = count,
              .next = {first + count, first + count == batch.end_row ? 0 : from.pieces + 1}};
  for (const Row& row : std::span(rows_).subspan(first, count)) piece.samples += row.stack.amount.samples;
  std::vector<profile::Label> labels = timelines_[batch.recording].labels;
  labels.push_back({"__name__", batch.type.name});
  LOCUS_ASSIGN(request, push_request(pprof, labels));
  return piece;
}

}  // namespace locus::push
