#include "output/html/view_data.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "output/exported_code.h"
#include "output/html/view_code.h"
#include "output/html/view_tree.h"
#include "output/interner.h"
#include "output/report/diff.h"
#include "query/function_names.h"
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
                               comparison_ ? comparison_->names.of_symbol : std::span<const uint32_t>(),
                               comparison_ == nullptr)),
        leaf_of_stack_(tree_.leaves.size(), profile::kNone),
        code_(symbols, options, functions_) {}

  std::string encode_columns() {
    find_tracks();
    for (size_t node = 1; node < tree_.nodes.size(); ++node)
      put(tree_.nodes[node - 1].depth + 1 - tree_.nodes[node].depth);
    for (const FlameTree::Node& node : std::span(tree_.nodes).subspan(1))
      put(uint64_t{functions_(node.function)} * 2 + (node.inlined ? 1 : 0));
    for (const FlameTree::Node& node : tree_.nodes)
      put(code_.line_number(tree_.nodes[node.parent].function, node.call_file, node.call_line));
    for (const profile::Recording& recording : profile_.recordings)
      begin_ns_ = std::min(begin_ns_, recording.begin_ns);
    for (const ViewTrack& track : tracks_) encode_samples(track);
    for (size_t column = 0; column < 3; ++column) {
      for (const auto& leaf : leaves_.values()) put(leaf[column]);
    }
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
    json.key("isSummed").boolean(profile_.is_summed_by_server());
    json.key("begin").number(begin_ns_).key("command").begin_array();
    for (const auto& [flag, value] : options_.arguments) json.texts({flag, printable(value)});
    json.end_array();
    code_.write_json(json);
    if (comparison_ != nullptr) write_comparison(json);
    write_functions(json);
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

  // A leaf is a node of the tree with a source line and an instruction.
  uint32_t leaf_of(const profile::Sample& sample) {
    uint32_t& leaf = leaf_of_stack_[static_cast<profile::StackId>(sample.stack + 1)];
    if (leaf != profile::kNone) return leaf;
    const uint32_t node = tree_.leaf_of(sample);
    if (sample.stack == profile::kNone) return leaf = leaves_({node, 0, 0});
    const profile::LocationId location = profile_.stacks[sample.stack].location;
    const profile::SourceFrame source = source_of(profile_, location, 0);
    return leaf = leaves_({node, code_.line_number(tree_.nodes[node].function, source.file, source.line),
                           code_.instruction_number(location)});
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
    if (profile_.is_summed_by_server()) {
      for (const profile::Sample* sample : track.samples) put(sample->count);
    }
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
    absl::flat_hash_map<std::string_view, uint32_t> namesakes;
    for (query::SymbolId id = 0; comparison_ == nullptr && id < symbols_.size(); ++id)
      ++namesakes[symbols_[id].name];
    json.key("functions").begin_array();
    for (const uint32_t function : functions_.values()) {
      const auto [name, id] = comparison_ != nullptr
                                  ? comparison_->names.functions[function]
                                  : query::CommonFunction{symbols_.standalone_label(function), function};
      json.begin_object().key("name").text(printable(name));
      if (const std::string bare = query::bare_name(name, symbols_[id].kind); bare != name)
        json.key("bare").text(printable(bare));
      if (namesakes[symbols_[id].name] > 1 && !symbols_[id].name.empty())
        json.key("qualified").text(printable(symbols_.qualified_label(id)));
      if (!symbols_.language(id).empty()) json.key("language").text(printable(symbols_.language(id)));
      json.key("image").text(printable(query::short_image_name(symbols_.home(id))));
      json.key("kind").text(symbols_.kind_name(id)).end_object();
    }
    json.end_array();
  }

  void write_comparison(JsonWriter& json) {
    json.key("comparison").begin_object().key("runsBefore").number(comparison_->run_count(false));
    json.key("runsAfter").number(comparison_->run_count(true));
    json.key("drift").number(comparison_->drift);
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
  ViewCode code_;
  Interner<std::array<uint32_t, 3>> leaves_;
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
