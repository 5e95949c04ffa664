#include "output/html/view_data.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "output/exported_code.h"
#include "output/html/view_source.h"
#include "output/html/view_tree.h"
#include "output/interner.h"
#include "output/report/diff.h"
#include "query/heap.h"
#include "query/wait_labels.h"
#include "query/waits.h"

namespace locus::output {
namespace {

// The samples of one metric in one thread, whatever names the thread went by.
struct ViewTrack {
  uint32_t metric = 0;
  profile::ThreadId thread = 0;  // under its last name
  std::vector<const profile::Sample*> samples;
};

struct ViewLine {
  uint32_t function = 0;
  uint32_t file = 0;
  uint32_t line = 0;

  bool operator==(const ViewLine&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const ViewLine& value) {  // NOLINT(readability-identifier-naming): Abseil's
    return H::combine(std::move(hash), value.function, value.file, value.line);
  }
};

// Only what the samples use goes into the page, so a filter also keeps names out of it.
class ViewEncoder {
 public:
  ViewEncoder(const profile::Profile& profile, const query::Symbols& symbols, const ViewOptions& options)
      : profile_(profile),
        symbols_(symbols),
        options_(options),
        comparison_(options.comparison),
        labels_(profile, symbols),
        metrics_(query::find_metrics(profile)),
        tree_(build_flame_tree(profile, symbols,
                               comparison_ ? comparison_->names.of_symbol : std::span<const uint32_t>())),
        leaf_of_stack_(tree_.leaves.size(), profile::kNone) {}

  std::string encode_columns() {
    find_tracks();
    for (size_t node = 1; node < tree_.nodes.size(); ++node)
      put(tree_.nodes[node - 1].depth + 1 - tree_.nodes[node].depth);
    for (const FlameTree::Node& node : std::span(tree_.nodes).subspan(1))
      put(uint64_t{functions_(node.function)} * 2 + (node.inlined ? 1 : 0));
    for (const profile::Recording& recording : profile_.recordings)
      begin_ns_ = std::min(begin_ns_, recording.begin_ns);
    for (const ViewTrack& track : tracks_) encode_samples(track);
    for (const auto& [node, line] : leaves_.values()) put(node);
    for (const auto& [node, line] : leaves_.values()) put(line);
    return std::move(columns_);
  }

  // After encode_columns(), which finds what is used.
  void write_json(JsonWriter& json) {
    json.begin_object().key("title").text(printable(options_.title));
    json.key("quality").text(options_.quality.text).key("summary").raw(options_.quality.json);
    json.key("nodes").number(tree_.nodes.size()).key("leaves").number(leaves_.values().size());
    json.key("events").begin_array();
    for (const query::Metric& metric : metrics_.metrics) {
      json.begin_object().key("name").text(printable(metric.name));
      json.key("unit")
          .text(query::name_of(metric.unit))
          .key("isInterval")
          .boolean(metric.is_interval)
          .end_object();
    }
    json.end_array();
    write_tracks(json);
    write_states(json);
    json.key("resident").begin_array();
    for (const auto& [time_ns, bytes] : options_.resident_sizes)
      json.begin_array().number(microseconds_of(time_ns)).number(bytes).end_array();
    json.end_array();
    write_functions(json);
    write_lines(json);
    if (comparison_ != nullptr) write_comparison(json);
    json.end_object();
  }

 private:
  void put(uint64_t number) {
    for (; number >= 0x80; number >>= 7U) columns_ += static_cast<char>(number | 0x80U);
    columns_ += static_cast<char>(number);
  }

  void find_tracks() {
    Interner<std::tuple<uint32_t, profile::ProcessId, int32_t>> ids;
    for (const profile::Sample& sample : profile_.samples) {
      const uint32_t metric = metrics_.of_event[sample.event];
      if (comparison_ != nullptr && metrics_.metrics[metric].name != comparison_->metric.name) continue;
      const profile::Thread& thread = profile_.threads[sample.thread];
      const uint32_t id = ids({metric, thread.process, thread.tid});
      if (id == tracks_.size()) tracks_.push_back({metric});
      tracks_[id].thread = std::max(tracks_[id].thread, sample.thread);
      tracks_[id].samples.push_back(&sample);
    }
    const auto earlier = [](const auto* a, const auto* b) { return a->time_ns < b->time_ns; };
    for (ViewTrack& track : tracks_) {
      if (!std::is_sorted(track.samples.begin(), track.samples.end(), earlier))
        std::stable_sort(track.samples.begin(), track.samples.end(), earlier);
    }
  }

  // A leaf is a node of the tree with a source line.
  uint32_t leaf_of(const profile::Sample& sample) {
    uint32_t& leaf = leaf_of_stack_[static_cast<profile::StackId>(sample.stack + 1)];
    if (leaf != profile::kNone) return leaf;
    const uint32_t node = tree_.leaf_of(sample);
    const profile::SourceFrame source = sample.stack == profile::kNone
                                            ? profile::SourceFrame{}
                                            : source_of(profile_, profile_.stacks[sample.stack].location, 0);
    const bool has_line = source.line != 0 && comparison_ == nullptr;
    const uint32_t line = has_line ? 1 + lines_({functions_(tree_.nodes[node].function),
                                                 files_(profile_.strings[source.file]), source.line})
                                   : 0;
    return leaf = leaves_({node, line});
  }

  void encode_samples(const ViewTrack& track) {
    uint64_t time = 0;
    for (const profile::Sample* sample : track.samples) {
      const uint64_t next = microseconds_of(sample->time_ns);
      put(next - std::exchange(time, next));
    }
    uint64_t last_period = 0;
    for (const profile::Sample* sample : track.samples) {
      const uint64_t period = query::nonzero_amount_of(*sample).weight;
      put(period == last_period ? 0 : period);
      last_period = period;
    }
    for (const profile::Sample* sample : track.samples) put(leaf_of(*sample));
    if (has_ends(track)) encode_ends(track);
    if (!has_states(track)) return;
    for (const profile::Sample* sample : track.samples) put(state_of(*sample));
    for (const profile::Sample* sample : track.samples) put(queued_ns(*sample) / 1000);
  }

  // A part of a series, or a window, may begin long after time 0.
  uint64_t microseconds_of(uint64_t time_ns) const { return (time_ns - std::min(time_ns, begin_ns_)) / 1000; }

  bool has_ends(const ViewTrack& track) const {
    return comparison_ == nullptr && metrics_.metrics[track.metric].name == query::kLiveEvent;
  }

  // 0 for a block that stays; else twice its life plus one, and one more if it was freed and not just lost.
  void encode_ends(const ViewTrack& track) {
    for (const profile::Sample* sample : track.samples) {
      const profile::Block* block = query::block_of(profile_, *sample);
      const bool stays = block == nullptr || block->gone_ns == profile::kForever;
      put(stays ? 0
                : (microseconds_of(std::max(block->gone_ns, sample->time_ns)) -
                   microseconds_of(sample->time_ns)) *
                          2 +
                      (block->freed_ns == profile::kForever ? 1 : 2));
    }
  }

  bool has_states(const ViewTrack& track) const {
    return metrics_.metrics[track.metric].name == query::kWallEvent;
  }

  uint32_t thread_number(profile::ThreadId id) {
    return threads_({profile_.threads[id].process, profile_.threads[id].tid});
  }

  uint32_t state_of(const profile::Sample& sample) {
    const profile::ThreadId waker = query::wait_of(profile_, sample) != nullptr
                                        ? profile_.details[sample.details].second_thread
                                        : profile::kNone;
    return states_({labels_.reason(sample), labels_.lock(sample), labels_.waker(sample),
                    waker == profile::kNone ? -1 : int64_t{thread_number(waker)}});
  }

  uint64_t queued_ns(const profile::Sample& sample) const {
    const profile::Wait* wait = query::wait_of(profile_, sample);
    if (wait == nullptr || wait->length_ns == 0) return 0;
    return std::min(sample.period,
                    wait->runnable_ns.value_or(0) * std::max<uint64_t>(sample.period / wait->length_ns, 1));
  }

  void write_states(JsonWriter& json) const {
    json.key("idle")
        .begin_object()
        .key("threads")
        .number(options_.idle.count)
        .key("time")
        .number(options_.idle.time_ns);
    json.end_object().key("states").begin_array();
    for (const auto& [reason, lock, waker, thread] : states_.values()) {
      json.begin_object().key("reason").text(reason).key("lock").text(printable(lock));
      json.key("waker").text(printable(waker)).key("wakerThread").number(thread).end_object();
    }
    json.end_array();
  }

  void write_tracks(JsonWriter& json) {
    json.key("tracks").begin_array();
    for (const ViewTrack& track : tracks_) {
      const profile::Thread& thread = profile_.threads[track.thread];
      const profile::Process& process = profile_.processes[thread.process];
      json.begin_object().key("event").number(track.metric).key("samples").number(track.samples.size());
      json.key("process").number(thread.process).key("pid").number(process.pid);
      json.key("thread").number(thread_number(track.thread)).key("hasStates").boolean(has_states(track));
      json.key("processName").text(printable(process.name)).key("tid").number(thread.tid);
      json.key("name").text(printable(thread.name.empty() ? thread.comm : thread.name));
      json.key("hasEnds").boolean(has_ends(track));
      json.key("isAfter").boolean(
          comparison_ == nullptr ||
          comparison_->runs[comparison_->run_of_recording[process.recording]].is_after);
      json.end_object();
    }
    json.end_array();
  }

  void write_functions(JsonWriter& json) const {
    json.key("functions").begin_array();
    for (const uint32_t function : functions_.values()) {
      const query::CommonFunction named =
          comparison_ != nullptr ? comparison_->names.functions[function]
                                 : query::CommonFunction{symbols_.standalone_label(function), function};
      json.begin_object().key("name").text(printable(named.name));
      json.key("image").text(printable(query::short_image_name(symbols_.home(named.example))));
      json.key("kind").text(symbols_.kind_name(named.example)).end_object();
    }
    json.end_array();
  }

  Result<std::vector<std::string>> source_text(std::string_view path,
                                               const std::vector<uint32_t>& lines) const {
    if (!options_.with_source) return fail("it was left out by --no-source");
    return read_source_lines(std::string(path), lines, profile_.recordings.front().start_unix_ns);
  }

  void write_lines(JsonWriter& json) const {
    std::vector<std::vector<uint32_t>> numbers(files_.values().size());
    for (const ViewLine& line : lines_.values()) numbers[line.file].push_back(line.line);
    std::vector<std::vector<std::string>> texts;
    json.key("files").begin_array();
    for (size_t file = 0; file < numbers.size(); ++file) {
      const Result<std::vector<std::string>> found = source_text(files_.values()[file], numbers[file]);
      texts.push_back(found.value_or(std::vector<std::string>(numbers[file].size())));
      json.begin_object().key("path").text(printable(files_.values()[file]));
      json.key("problem").text(found ? "" : found.error().message).end_object();
    }
    json.end_array().key("lines").begin_array();
    std::vector<size_t> taken(numbers.size());
    for (const ViewLine& line : lines_.values()) {
      json.begin_object().key("fn").number(line.function).key("file").number(line.file);
      json.key("line").number(line.line).key("text").text(printable(texts[line.file][taken[line.file]++]));
      json.end_object();
    }
    json.end_array();
  }

  void write_comparison(JsonWriter& json) {
    json.key("comparison").begin_object().key("runsBefore").number(comparison_->run_count(false));
    json.key("runsAfter").number(comparison_->run_count(true));
    write_estimate(comparison_->total, json.key("total"));
    json.key("changes").begin_array();
    for (const query::FunctionChange& change : comparison_->functions) {
      json.begin_object().key("fn").number(functions_(change.function));
      write_estimate(change.self, json.key("self"));
      write_estimate(change.share, json.key("share"));
      json.end_object();
    }
    json.end_array().end_object();
  }

  const profile::Profile& profile_;
  const query::Symbols& symbols_;
  const ViewOptions& options_;
  const query::Comparison* comparison_;
  query::WaitLabels labels_;
  query::MetricTable metrics_;
  FlameTree tree_;
  std::vector<uint32_t> leaf_of_stack_;
  std::vector<ViewTrack> tracks_;
  Interner<std::pair<profile::ProcessId, int32_t>> threads_;
  // The reason, the lock, the waker and its thread.
  Interner<std::tuple<std::string_view, std::string_view, std::string_view, int64_t>> states_;
  Interner<uint32_t> functions_;
  Interner<std::string_view> files_;
  Interner<ViewLine> lines_;
  Interner<std::pair<uint32_t, uint32_t>> leaves_;
  uint64_t begin_ns_ = profile::kForever;
  std::string columns_;
};

}  // namespace

Result<std::string> captured_output(const std::function<void(Sink&)>& fill) {
  const UniqueFd file(memfd_create("locus-view", MFD_CLOEXEC));
  if (!file) return fail_errno("cannot create a file in memory");
  Sink sink(file.get(), "a file in memory");
  fill(sink);
  LOCUS_TRY(sink.finish());
  lseek(file.get(), 0, SEEK_SET);
  return read_all(file.get(), SIZE_MAX);
}

Result<ViewData> encode_view_data(const profile::Profile& profile, const query::Symbols& symbols,
                                  const ViewOptions& options) {
  ViewEncoder encoder(profile, symbols, options);
  ViewData data = {.columns = encoder.encode_columns()};
  LOCUS_ASSIGN(data.json, captured_output([&](Sink& out) {
                 JsonWriter json(out);
                 encoder.write_json(json);
               }));
  return data;
}

}  // namespace locus::output
