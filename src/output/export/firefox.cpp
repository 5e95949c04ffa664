// The Firefox Profiler's processed format, in version 49, which the profiler upgrades on loading.
// Every track has tables of its own, and a thread has a track for each event.
#include <algorithm>
#include <map>

#include "base/text.h"
#include "output/export/exports.h"
#include "output/exported_code.h"
#include "output/interner.h"
#include "output/json.h"
#include "query/metric.h"

namespace locus::output {
namespace {

// In the order of FrameKind. With managed frames other than Java's, the profile's languages follow.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kFirefoxCategories = {
    {{"Native", "blue"},
     {"Kernel", "orange"},
     {"Java", "green"},
     {"JIT", "yellow"},
     {"Generated", "purple"},
     {"Other", "grey"}}};

double in_ms(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; }

std::string id_or_null(uint32_t id) { return id == profile::kNone ? "null" : std::to_string(id); }

// One of the format's tables: an object of equally long arrays.
template <typename Row>
class ColumnTable {
 public:
  ColumnTable(JsonWriter& json, std::string_view name, const std::vector<Row>& rows)
      : json_(json), rows_(rows) {
    json.key(name).begin_object().key("length").number(rows.size());
  }
  ~ColumnTable() { json_.end_object(); }

  // `cell` gives a number, or JSON text.
  template <typename Cell>
  ColumnTable& column(std::string_view name, Cell cell) {
    json_.key(name).begin_array();
    for (const Row& row : rows_) json_.raw(fmt::format("{}", cell(row)));
    json_.end_array();
    return *this;
  }
  ColumnTable& member(std::string_view name, std::string_view value) {
    json_.key(name).raw(value);
    return *this;
  }
  ColumnTable& constant(std::initializer_list<std::string_view> names, std::string_view value) {
    for (const std::string_view name : names) column(name, [value](const Row&) { return value; });
    return *this;
  }

 private:
  JsonWriter& json_;
  const std::vector<Row>& rows_;
};

class FirefoxTrack {
 public:
  FirefoxTrack(const profile::Profile& profile, const query::Symbols& symbols)
      : profile_(profile), symbols_(symbols) {}

  void write_samples(const std::vector<const profile::Sample*>& samples, const query::Metric& metric,
                     query::Weighting weighting, JsonWriter& json) {
    ColumnTable table(json, "samples", samples);
    table.column("stack", [this](auto* sample) { return stack_of(sample->stack); })
        .column("time", [](auto* sample) { return in_ms(sample->time_ns); });
    if (metric.is_weighed_by_samples(weighting)) {
      table.member("weight", "null").member("weightType", R"("samples")");
    } else if (metric.is_time()) {
      table.column("weight", [](auto* sample) { return in_ms(sample->period); })
          .member("weightType", R"("tracing-ms")");
    } else {
      table.column("weight", [](auto* sample) { return sample->period; })
          .member("weightType", metric.unit == profile::Unit::bytes ? R"("bytes")" : R"("samples")");
    }
  }

  // After write_samples(), which finds what is used.
  void write_tables(JsonWriter& json) {
    ColumnTable(json, "stackTable", stacks_.values())
        .column("prefix", [](auto& stack) { return id_or_null(stack.first); })
        .column("frame", [](auto& stack) { return stack.second; })
        .column("category", [this](auto& stack) { return category(frames_.values()[stack.second]); })
        .constant({"subcategory"}, "0");
    ColumnTable(json, "frameTable", frames_.values())
        .column("address", [this](auto& frame) { return address(frame); })
        .column("inlineDepth",
                [this](auto& frame) { return symbols_at(frame.first).size() - 1 - frame.second; })
        .column("category", [this](auto& frame) { return category(frame); })
        .column("func", [this](auto& frame) { return function(frame); })
        .column("line",
                [this](auto& frame) {
                  return id_or_null(source(frame).line != 0 ? source(frame).line : profile::kNone);
                })
        .constant({"subcategory"}, "0")
        .constant({"nativeSymbol", "innerWindowID", "implementation", "column"}, "null");
    ColumnTable(json, "funcTable", functions_.values())
        .column("name", [this](auto symbol) { return strings_(symbols_.standalone_label(symbol)); })
        .column("resource",
                [this](auto symbol) {
                  return symbols_[symbol].image == profile::kNone
                             ? -1
                             : int64_t{resources_(symbols_[symbol].image)};
                })
        .column("fileName",
                [this](auto symbol) {
                  return id_or_null(files_[symbol] != 0 ? strings_(profile_.strings[files_[symbol]])
                                                        : profile::kNone);
                })
        .constant({"isJS", "relevantForJS"}, "false")
        .constant({"lineNumber", "columnNumber"}, "null");
    ColumnTable(json, "resourceTable", resources_.values())
        .column("lib", [](auto image) { return image; })
        .column("name",
                [this](auto image) {
                  return strings_(std::string(query::short_image_name(profile_.images[image].path)));
                })
        .constant({"host"}, "null")
        .constant({"type"}, "1");  // a library
    const std::vector<int> none;
    ColumnTable(json, "nativeSymbols", none).constant({"libIndex", "address", "name", "functionSize"}, "");
    ColumnTable(json, "markers", none)
        .constant({"data", "name", "startTime", "endTime", "phase", "category"}, "");
    json.key("stringArray").texts(strings_.values());
  }

 private:
  // A location or none, and one of its frames, counted from the innermost.
  using Frame = std::pair<profile::LocationId, uint32_t>;

  std::span<const query::SymbolId> symbols_at(profile::LocationId location) const {
    return location == profile::kNone ? std::span(&query::Symbols::kNowhere, 1) : symbols_.at(location);
  }
  query::SymbolId symbol_of(const Frame& frame) const { return symbols_at(frame.first)[frame.second]; }
  int category(const Frame& frame) const {
    const query::SymbolId id = symbol_of(frame);
    if (symbols_.kind_name(id) != "managed") return static_cast<int>(symbols_[id].kind);
    return static_cast<int>(kFirefoxCategories.size()) + symbols_[id].language;
  }
  profile::SourceFrame source(const Frame& frame) const {
    return frame.first == profile::kNone ? profile::SourceFrame{}
                                         : source_of(profile_, frame.first, frame.second);
  }

  uint32_t function(const Frame& frame) {
    if (profile::StringId& file = files_[symbol_of(frame)]; file == 0) file = source(frame).file;
    return functions_(symbol_of(frame));
  }

  // Relative to the image's first segment, or -1. The profiler keeps addresses in 32 bits.
  int64_t address(const Frame& frame) const {
    if (symbols_[symbol_of(frame)].image == profile::kNone) return -1;
    const profile::Location& location = profile_.locations[frame.first];
    if (location.image == profile::kNone) return -1;
    const std::vector<Segment>& segments = profile_.images[location.image].segments;
    const std::optional<Vma> vma = to_vma(segments, lookup_offset(location));
    return vma && *vma - segments.front().vma <= INT32_MAX ? static_cast<int64_t>(*vma - segments.front().vma)
                                                           : -1;
  }

  uint32_t stack_of(profile::StackId leaf) {
    if (leaf == profile::kNone) return stacks_({profile::kNone, frames_({profile::kNone, 0})});
    std::vector<profile::StackId> missing;
    for (; leaf != profile::kNone && !stack_ids_.contains(leaf); leaf = profile_.stacks[leaf].caller)
      missing.push_back(leaf);
    uint32_t stack = leaf == profile::kNone ? profile::kNone : stack_ids_[leaf];
    for (; !missing.empty(); missing.pop_back()) {
      const profile::LocationId location = profile_.stacks[missing.back()].location;
      for (size_t i = symbols_.at(location).size(); i-- > 0;)
        stack = stacks_({stack, frames_({location, static_cast<uint32_t>(i)})});
      stack_ids_[missing.back()] = stack;
    }
    return stack;
  }

  const profile::Profile& profile_;
  const query::Symbols& symbols_;
  absl::flat_hash_map<profile::StackId, uint32_t> stack_ids_;
  absl::flat_hash_map<query::SymbolId, profile::StringId> files_;
  Interner<std::pair<uint32_t, uint32_t>> stacks_;
  Interner<Frame> frames_;
  Interner<query::SymbolId> functions_;
  Interner<profile::ImageId> resources_;
  Interner<std::string> strings_;
};

// The first 16 bytes of a build ID as a little-endian GUID, and an age of 0.
std::string breakpad_id(std::string build_id) {
  build_id.resize(32, '0');
  std::string id;
  for (const size_t byte : {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15})
    id += build_id.substr(byte * 2, 2);
  std::transform(id.begin(), id.end(), id.begin(), [](unsigned char c) { return std::toupper(c); });
  return id + '0';
}

void write_firefox_meta(const profile::Profile& profile, JsonWriter& json) {
  const profile::Recording& recording = profile.recordings.front();
  const profile::Event event = profile.events.empty() ? profile::Event{} : profile.events.front();
  const double period_ms =
      event.unit == profile::Unit::nanoseconds && event.period != 0 ? in_ms(event.period) : 1;
  json.key("meta").begin_object().key("version").number(29).key("preprocessedProfileVersion").number(49);
  json.key("interval").number(event.frequency != 0 ? 1e3 / static_cast<double>(event.frequency) : period_ms);
  json.key("startTime")
      .number(in_ms(recording.start_unix_ns))
      .key("processType")
      .number(0)
      .key("stackwalk")
      .number(1);
  json.key("product").text(recording.target).key("importedFrom").text("locus " LOCUS_VERSION);
  json.key("oscpu").text("Linux " + recording.kernel_release).key("abi").text(recording.arch);
  for (const char* flag : {"symbolicated", "symbolicationNotSupported", "usesOnlyOneStackType",
                           "doesNotUseFrameImplementation", "sourceCodeIsNotOnSearchfox"}) {
    json.key(flag).boolean(true);
  }
  json.key("markerSchema").raw("[]").key("categories").begin_array();
  std::vector<std::pair<std::string_view, std::string_view>> categories(kFirefoxCategories.begin(),
                                                                        kFirefoxCategories.end());
  const auto is_other_language = [&](const profile::Location& location) {
    return query::name_of(location.kind, profile.languages[location.language]) == "managed";
  };
  if (std::any_of(profile.locations.begin(), profile.locations.end(), is_other_language)) {
    for (const std::string& language : profile.languages)
      categories.emplace_back(language.empty() ? std::string_view("Managed") : language, "green");
  }
  for (const auto& [name, color] : categories) {
    json.begin_object()
        .key("name")
        .text(name)
        .key("color")
        .text(color)
        .key("subcategories")
        .raw(R"(["Other"])")
        .end_object();
  }
  json.end_array().end_object().key("libs").begin_array();
  for (const profile::Image& image : profile.images) {
    const std::string_view name = query::short_image_name(image.path);
    json.begin_object().key("name").text(name).key("debugName").text(name).key("arch").text(image.arch);
    json.key("path")
        .text(image.path)
        .key("debugPath")
        .text(image.path)
        .key("codeId")
        .text_or_null(image.build_id);
    json.key("breakpadId").text(breakpad_id(image.build_id)).end_object();
  }
  json.end_array();
}

// The profiler tells processes and threads apart by their IDs alone, so a repeated one gets a suffix.
class UniqueIds {
 public:
  std::string operator()(int32_t id) {
    const uint32_t earlier = uses_[id]++;
    return earlier == 0 ? std::to_string(id) : fmt::format("{}.{}", id, earlier);
  }

 private:
  absl::flat_hash_map<int32_t, uint32_t> uses_;
};

}  // namespace

Result<void> export_firefox(const profile::Profile& profile, const ExportOptions& options, Sink& out) {
  const query::Symbols symbols(profile);
  const query::MetricTable table = query::find_metrics(profile);
  std::map<std::tuple<profile::ProcessId, int32_t, uint32_t>, std::vector<const profile::Sample*>> tracks;
  for (const profile::Sample& sample : profile.samples) {
    const profile::Thread& thread = profile.threads[sample.thread];
    tracks[{thread.process, thread.tid, table.of_event[sample.event]}].push_back(&sample);
  }
  JsonWriter json(out);
  write_firefox_meta(profile, json.begin_object());
  json.key("threads").begin_array();
  UniqueIds pids;
  UniqueIds tids;
  absl::flat_hash_map<profile::ProcessId, std::string> pid_of;
  for (auto& [key, samples] : tracks) {
    const auto& [process_id, tid, metric] = key;
    std::stable_sort(samples.begin(), samples.end(),
                     [](auto* a, auto* b) { return a->time_ns < b->time_ns; });
    const profile::Thread& thread = profile.threads[samples.back()->thread];
    const profile::Process& process = profile.processes[process_id];
    const bool is_first = !pid_of.contains(process_id);
    if (is_first) pid_of[process_id] = pids(process.pid);
    std::string name = thread.name.empty() ? thread.comm : thread.name;
    if (table.metrics.size() > 1) name += fmt::format(" ({})", table.metrics[metric].name);
    json.begin_object().key("name").text(name).key("isMainThread").boolean(is_first && tid == process.pid);
    json.key("processName").text(process.name).key("processType").text("default");
    json.key("pid").text(pid_of[process_id]).key("tid").text(tids(tid)).key("pausedRanges").raw("[]");
    json.key("processStartupTime")
        .number(in_ms(process.start_ns))
        .key("registerTime")
        .number(in_ms(process.start_ns));
    json.key("processShutdownTime").null().key("unregisterTime").null();
    FirefoxTrack track(profile, symbols);
    track.write_samples(samples, table.metrics[metric], options.weighting, json);
    track.write_tables(json);
    json.end_object();
  }
  json.end_array().end_object();
  out.write("\n");
  return {};
}

}  // namespace locus::output
