#include "profile/table_decoder.h"

#include <algorithm>
#include <limits>

namespace locus::profile {
namespace {

// A later version may add values to an enum.
template <typename Enum>
Enum known_or(uint64_t value, Enum highest, Enum fallback) {
  return value <= static_cast<uint64_t>(highest) ? static_cast<Enum>(value) : fallback;
}

FrameKind frame_kind(uint64_t value) { return known_or(value, FrameKind::unknown, FrameKind::unknown); }

CutCause cut_cause(uint64_t value) { return known_or(value, CutCause::wrong_table, CutCause::unknown); }

uint32_t minus_one(uint64_t code) { return static_cast<uint32_t>(code - 1); }

}  // namespace

Result<void> TableDecoder::decode_chunk(Bytes tables) {
  ByteReader in(tables);
  bool sound = afford(tables.size(), 1);
  uint64_t kind = 0;
  while (sound && !in.at_end()) {
    kind = in.uleb128();
    rows_ = in.uleb128();
    const uint64_t column_count = in.uleb128();
    ByteReader sizes = in;
    for (uint64_t i = 0; i < column_count && in.ok(); ++i) in.uleb128();
    columns_ = {};
    for (uint64_t i = 0; i < column_count && in.ok(); ++i) {
      const Bytes column = in.bytes(sizes.uleb128());
      if (i < kKnownColumns) columns_[static_cast<size_t>(i)] = ColumnReader(column);
    }
    sound = in.ok() && decode_table(kind);
  }
  if (over_budget_) return fail("it describes far more data than a file of its size can hold");
  if (!exceeded_.empty()) return fail("it has {}", exceeded_);
  if (!sound) return fail("a table of kind {} is inconsistent", kind);
  return {};
}

bool TableDecoder::afford(uint64_t count, size_t item_size) {
  over_budget_ = over_budget_ || count > budget_ / item_size;
  if (!over_budget_) budget_ -= count * item_size;
  return !over_budget_;
}

bool TableDecoder::is_within(uint64_t count, uint32_t limit, std::string_view what) {
  if (count > limit) exceeded_ = fmt::format("more than {} {}", limit, what);
  return count <= limit;
}

bool TableDecoder::columns_ok() const {
  return std::all_of(columns_.begin(), columns_.end(), [](const ColumnReader& each) { return each.ok(); });
}

bool TableDecoder::decode_table(uint64_t kind) {
  struct Known {
    bool (TableDecoder::*decode)();
    size_t row_size;
  };
  // In the order of TableKind.
  static constexpr std::array<Known, 23> kTables = {{
      {&TableDecoder::recordings, sizeof(Recording)},
      {&TableDecoder::progress, sizeof(Counters)},
      {&TableDecoder::notes, sizeof(std::string)},
      {&TableDecoder::events, sizeof(Event)},
      {&TableDecoder::images, sizeof(Image)},
      {&TableDecoder::processes, sizeof(Process)},
      {&TableDecoder::threads, sizeof(Thread)},
      {&TableDecoder::mappings, sizeof(Mapping)},
      {&TableDecoder::mapping_ends, sizeof(uint64_t)},
      {&TableDecoder::locations, sizeof(Location)},
      {&TableDecoder::strings, sizeof(std::string)},
      {&TableDecoder::functions, sizeof(Function)},
      {&TableDecoder::names, sizeof(LocationId)},
      {&TableDecoder::stacks, sizeof(StackNode)},
      {&TableDecoder::samples, sizeof(Sample)},
      {&TableDecoder::code_blocks, sizeof(CodeBlock)},
      {&TableDecoder::code_uses, sizeof(CodeUse)},
      {&TableDecoder::source_texts, sizeof(SourceText)},
      {&TableDecoder::details, sizeof(SampleDetails)},
      {&TableDecoder::open_intervals, 2 * sizeof(Sample)},
      {&TableDecoder::closed_intervals, sizeof(uint64_t)},
      {&TableDecoder::shared_mappings, sizeof(Mapping) + sizeof(MappingSet)},
      {&TableDecoder::dispatch_locations, sizeof(LocationId)},
  }};
  if (kind == 0 || kind > kTables.size()) return true;
  const Known& table = kTables[static_cast<size_t>(kind - 1)];
  return afford(rows_, table.row_size) && (this->*table.decode)();
}

bool TableDecoder::recordings() {
  auto [engine, version, host, kernel, arch, target, call_graph, stack_size, cpus, start, labels, series,
        part, begin, user_only] = columns<15>();
  for (uint64_t row = 0; row < rows_; ++row) {
    Recording recording{engine.text(),
                        version.text(),
                        host.text(),
                        kernel.text(),
                        arch.text(),
                        target.text(),
                        call_graph.text(),
                        static_cast<uint32_t>(stack_size.number()),
                        static_cast<uint32_t>(cpus.number()),
                        start.number()};
    const uint64_t label_count = labels.number();
    if (!afford(label_count, sizeof(Label))) return false;
    while (recording.labels.size() < label_count && labels.ok())
      recording.labels.push_back({labels.text(), labels.text()});
    recording.series = series.text();
    recording.part = static_cast<uint32_t>(part.number());
    recording.begin_ns = begin.number();
    recording.is_user_only = user_only.number() != 0;
    if (!columns_ok()) return false;
    profile_.recordings.push_back(std::move(recording));
  }
  return true;
}

bool TableDecoder::progress() {
  auto [recording, finished, duration, lost, lost_records, throttles, outside, unsampled, in_kernel, exited,
        closed, unread, lost_frees] = columns<13>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t id = recording.number();
    const bool is_finished = finished.number() != 0;
    const Counters counters{lost.number(),      lost_records.number(), throttles.number(), outside.number(),
                            unsampled.number(), duration.number(),     in_kernel.number(), exited.number(),
                            closed.number(),    unread.number(),       lost_frees.number()};
    if (!columns_ok() || id >= profile_.recordings.size()) return false;
    profile_.recordings[id].counters = counters;
    profile_.recordings[id].finished = is_finished;
  }
  return true;
}

bool TableDecoder::notes() {
  auto [recording, text] = columns<2>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t id = recording.number();
    std::string note = text.text();
    if (!columns_ok() || id >= profile_.recordings.size()) return false;
    profile_.recordings[id].notes.push_back(std::move(note));
  }
  return true;
}

bool TableDecoder::events() {
  auto [name, period, frequency, in_nanoseconds, shapes, in_bytes] = columns<6>();
  for (uint64_t row = 0; row < rows_; ++row) {
    Event event{name.text(), period.number(), frequency.number()};
    const bool is_time = in_nanoseconds.number() != 0;
    const bool is_bytes = in_bytes.number() != 0;
    event.unit = is_time ? Unit::nanoseconds : is_bytes ? Unit::bytes : Unit::count;
    const StoredShape shape = known_or(shapes.number(), StoredShape::intervals, StoredShape::points);
    // In files that do not state it, only this event has intervals.
    event.is_interval = is_time && (shape == StoredShape::unstated ? event.name == kWaitEvent
                                                                   : shape == StoredShape::intervals);
    if (!columns_ok() || profile_.events.size() > UINT16_MAX) return false;
    profile_.events.push_back(std::move(event));
  }
  return true;
}

bool TableDecoder::images() {
  auto [kind, path, build_id, content_id, arch, problem, segments] = columns<7>();
  for (uint64_t row = 0; row < rows_; ++row) {
    Image image{known_or(kind.number(), ImageKind::module, ImageKind::anon),
                path.text(),
                build_id.text(),
                content_id.text(),
                arch.text(),
                {},
                problem.text()};
    for (uint64_t left = segments.number(); left > 0 && segments.ok(); --left) {
      image.segments.push_back({FileOffset(segments.number()), Vma(segments.number()), segments.number(),
                                segments.number(), static_cast<uint32_t>(segments.number())});
    }
    if (!columns_ok() || !afford(image.segments.size(), sizeof(Segment))) return false;
    profile_.images.push_back(std::move(image));
  }
  return true;
}

bool TableDecoder::processes() {
  auto [ids, recording, pid, inner_pid, parent_pid, name, command, cgroup, container, start, lifetime,
        mapping_set] = columns<12>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t id = ids.delta();
    const uint64_t owner = recording.number();
    Process process{static_cast<uint32_t>(owner), static_cast<int32_t>(pid.delta()),
                    static_cast<int32_t>(inner_pid.delta()), static_cast<int32_t>(parent_pid.delta()),
                    name.text()};
    const uint64_t words = command.number();
    if (!afford(words, sizeof(std::string))) return false;
    for (uint64_t i = 0; i < words && command.ok(); ++i) process.command.push_back(command.text());
    process.cgroup = cgroup.text();
    process.container = container.text();
    process.start_ns = start.delta();
    process.end_ns = decode_end(process.start_ns, lifetime.number());
    const uint64_t set = mapping_set.number();
    if (!columns_ok() || owner >= profile_.recordings.size() || id > profile_.processes.size() ||
        set > profile_.mapping_sets.size())
      return false;
    process.mapping_set = static_cast<uint32_t>(set - 1);
    if (id == profile_.processes.size()) profile_.processes.emplace_back();
    profile_.processes[id] = std::move(process);
  }
  return true;
}

bool TableDecoder::threads() {
  auto [process, tid, comm, name] = columns<4>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t owner = process.delta();
    Thread thread{static_cast<ProcessId>(owner), static_cast<int32_t>(tid.delta()), comm.text(), name.text()};
    if (!columns_ok() || owner >= profile_.processes.size()) return false;
    profile_.threads.push_back(std::move(thread));
  }
  return true;
}

bool TableDecoder::mappings() {
  auto [process, image, address, length, offset, start, lifetime] = columns<7>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t owner = process.delta();
    const uint64_t mapped = image.number();
    Mapping mapping{static_cast<ProcessId>(owner),   static_cast<ImageId>(mapped),
                    RuntimeAddress(address.delta()), length.number(),
                    FileOffset(offset.number()),     start.delta()};
    mapping.end_ns = decode_end(mapping.start_ns, lifetime.number());
    if (!columns_ok() || owner >= profile_.processes.size() || mapped >= profile_.images.size()) return false;
    profile_.mappings.push_back(mapping);
  }
  return true;
}

bool TableDecoder::shared_mappings() {
  auto [set, image, address, length, offset] = columns<5>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t id = set.delta();
    const uint64_t mapped = image.delta();
    const Mapping mapping{kNone, static_cast<ImageId>(mapped), RuntimeAddress(address.delta()),
                          length.number(), FileOffset(offset.number())};
    if (!columns_ok() || id > profile_.mapping_sets.size() || mapped >= profile_.images.size()) return false;
    if (id == profile_.mapping_sets.size()) profile_.mapping_sets.emplace_back();
    profile_.mapping_sets[id].push_back(mapping);
  }
  return true;
}

bool TableDecoder::dispatch_locations() {
  auto [location] = columns<1>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t id = location.delta();
    if (!columns_ok() || id >= profile_.locations.size()) return false;
    profile_.locations[id].is_dispatch = true;
  }
  return true;
}

bool TableDecoder::mapping_ends() {
  auto [mapping, end] = columns<2>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t id = mapping.delta();
    const uint64_t end_ns = end.delta();
    if (!columns_ok() || id >= profile_.mappings.size()) return false;
    profile_.mappings[id].end_ns = end_ns;
  }
  return true;
}

bool TableDecoder::locations() {
  auto [images, offsets, returns, kinds] = columns<4>();
  absl::flat_hash_map<uint64_t, uint64_t> last_offset;
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t image = images.delta();
    const uint64_t offset = last_offset[image] += offsets.difference();
    Location location{minus_one(image), FileOffset(offset), returns.number() != 0,
                      frame_kind(kinds.number())};
    const auto language = profile_.intern_language(location.kind == FrameKind::managed ? kFirstLanguage : "");
    if (!columns_ok() || image > profile_.images.size() || !language) return false;
    location.language = *language;
    profile_.locations.push_back(location);
  }
  return true;
}

bool TableDecoder::strings() {
  auto [length, bytes] = columns<2>();
  for (uint64_t row = 0; row < rows_; ++row) {
    std::string text = bytes.raw(length.number());
    if (!columns_ok()) return false;
    profile_.strings.push_back(std::move(text));
  }
  return true;
}

bool TableDecoder::functions() {
  auto [names, images, flags, starts, first_lines] = columns<5>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t name = names.delta();
    const uint64_t image = images.delta();
    const uint64_t bits = flags.number();
    Function function{static_cast<StringId>(name), minus_one(image), (bits & 1U) != 0};
    if ((bits & 2U) != 0) function.start = FileOffset(starts.delta());
    function.first_line = static_cast<uint32_t>(first_lines.number());
    if (!columns_ok() || name >= profile_.strings.size() || image > profile_.images.size()) return false;
    profile_.functions.push_back(function);
  }
  return true;
}

bool TableDecoder::names() {
  auto [ids, kinds, depths, functions, files, lines, executions, languages] = columns<8>();
  std::vector<Location>& locations = profile_.locations;
  std::vector<LocationId> named;
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t id = ids.delta();
    if (!ids.ok() || id >= locations.size() || (!named.empty() && id <= named.back())) return false;
    named.push_back(static_cast<LocationId>(id));
  }
  std::stable_sort(named.begin(), named.end(), [&](LocationId a, LocationId b) {
    return std::pair(plus_one(locations[a].image), locations[a].offset.value) <
           std::pair(plus_one(locations[b].image), locations[b].offset.value);
  });
  for (const LocationId id : named) {
    const uint64_t stored_kind = kinds.number();
    const bool is_other_language = stored_kind == kManagedInOtherLanguage;
    const FrameKind kind = is_other_language ? FrameKind::managed : frame_kind(stored_kind);
    const auto language = is_other_language            ? profile_.intern_language(languages.text())
                          : kind == FrameKind::managed ? profile_.intern_language(kFirstLanguage)
                                                       : LanguageId{0};
    if (!language)
      return is_within(profile_.languages.size(), std::numeric_limits<LanguageId>::max(), "languages");
    const uint64_t depth = depths.number();
    const size_t first = profile_.source_frames.size();
    if (!is_within(depth, kMaxFramesAtLocation, "inlined calls at one address")) return false;
    if (!afford(depth, sizeof(SourceFrame)) || first + depth >= kNone) return false;
    for (uint64_t i = 0; i < depth; ++i) {
      const uint64_t function = functions.delta();
      const uint64_t file = files.delta();
      if (!functions.ok() || function >= profile_.functions.size() || file >= profile_.strings.size())
        return false;
      profile_.source_frames.push_back(
          {static_cast<FunctionId>(function), static_cast<StringId>(file),
           static_cast<uint32_t>(lines.delta()),
           known_or(executions.number(), Execution::compiled, Execution::unspecified)});
    }
    if (!columns_ok()) return false;
    locations[id].kind = kind;
    locations[id].language = *language;
    locations[id].first_frame = static_cast<uint32_t>(first);
    locations[id].frame_count = static_cast<uint32_t>(depth);
  }
  return true;
}

bool TableDecoder::stacks() {
  auto [callers, lengths, choices, steps, ids, restarts] = columns<6>();
  std::vector<StackNode>& nodes = profile_.stacks;
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t distance = callers.number();
    const uint64_t length = lengths.number();
    if (restarts.number() != 0) successors_.clear();
    if (distance > nodes.size() || !afford(length, sizeof(StackNode)) || nodes.size() + length >= kNone)
      return false;
    StackId caller = distance == 0 ? kNone : static_cast<StackId>(nodes.size() - distance);
    const uint64_t depth = caller == kNone ? 0 : depths_[caller];
    if (!is_within(depth + length, kMaxStackDepth, "frames in one stack")) return false;
    for (uint64_t i = 0; i < length; ++i) {
      std::vector<LocationId>& successors = successors_[caller == kNone ? kNone : nodes[caller].location];
      const uint64_t choice = choices.number();
      uint64_t location = kNone;
      if (choice < kFirstSuccessor) {
        location = choice == kLocationById ? ids.number() : steps.delta();
        successors.push_back(static_cast<LocationId>(location));
      } else if (choice - kFirstSuccessor < successors.size()) {
        location = successors[static_cast<size_t>(choice - kFirstSuccessor)];
      }
      if (location >= profile_.locations.size() || !choices.ok()) return false;
      nodes.push_back({caller, static_cast<LocationId>(location)});
      depths_.push_back(static_cast<uint16_t>(depth + i + 1));
      caller = static_cast<StackId>(nodes.size() - 1);
    }
    if (!columns_ok()) return false;
  }
  return true;
}

bool TableDecoder::samples() {
  auto [events, cpus, threads, periods, times, stacks, ends, details, cuts] = columns<9>();
  absl::flat_hash_map<std::pair<uint16_t, uint32_t>, SampleTrack> tracks;
  uint64_t highest_stack = 0;
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t event = events.number();
    if (event >= profile_.events.size()) return false;
    Sample sample{.cpu = minus_one(cpus.number()), .event = static_cast<uint16_t>(event)};
    SampleTrack& track = tracks[{sample.event, sample.cpu}];
    track.thread += threads.difference();
    track.period += periods.difference();
    track.time_ns +=
        times.difference() + (profile_.events[sample.event].unit == Unit::nanoseconds ? track.period : 0);
    const uint64_t code = stacks.number();
    const uint64_t stack = code % 2 == 1 ? highest_stack += code / 2 + 1 : code / 2;
    sample.time_ns = track.time_ns;
    sample.period = track.period;
    sample.stack = minus_one(stack);
    sample.thread = static_cast<ThreadId>(track.thread);
    sample.end = known_or(ends.number(), StackEnd::not_unwound, StackEnd::not_unwound);
    sample.cut = cut_cause(cuts.number());
    const uint64_t details_code = details.delta();
    sample.details = minus_one(details_code);
    if (!columns_ok() || !are_known(track.thread, stack, details_code)) return false;
    profile_.samples.push_back(sample);
  }
  return true;
}

bool TableDecoder::are_known(uint64_t thread, uint64_t stack, uint64_t details) const {
  return thread < profile_.threads.size() && stack <= profile_.stacks.size() &&
         details <= profile_.details.size();
}

bool TableDecoder::details() {
  auto [stacks, threads, counts, keys, is_text, texts, numbers] = columns<7>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t stack = stacks.number();
    const uint64_t thread = threads.number();
    const uint64_t count = counts.number();
    const size_t first = profile_.attributes.size();
    if (!afford(count, sizeof(Attribute)) || first + count >= kNone) return false;
    for (uint64_t i = 0; i < count; ++i) {
      const uint64_t key = keys.number();
      const bool has_text = is_text.number() != 0;
      const uint64_t text = has_text ? texts.number() : 0;
      if (std::max(key, text) >= profile_.strings.size()) return false;
      profile_.attributes.push_back({static_cast<StringId>(key),
                                     has_text ? static_cast<StringId>(text) : kNone,
                                     has_text ? 0 : numbers.number()});
    }
    if (!columns_ok() || stack > profile_.stacks.size() || thread > profile_.threads.size()) return false;
    profile_.details.push_back(
        {static_cast<uint32_t>(first), static_cast<uint32_t>(count), minus_one(stack), minus_one(thread)});
  }
  return true;
}

bool TableDecoder::open_intervals() {
  auto [events, cpus, threads, times, stacks, ends, details, cuts] = columns<8>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const uint64_t event = events.number();
    const uint64_t thread = threads.delta();
    const uint64_t stack = stacks.number();
    const uint64_t details_code = details.number();
    const Sample sample{.time_ns = times.delta(),
                        .stack = minus_one(stack),
                        .thread = static_cast<ThreadId>(thread),
                        .cpu = minus_one(cpus.number()),
                        .event = static_cast<uint16_t>(event),
                        .end = known_or(ends.number(), StackEnd::not_unwound, StackEnd::not_unwound),
                        .cut = cut_cause(cuts.number()),
                        .details = minus_one(details_code)};
    if (!columns_ok() || !are_known(thread, stack, details_code)) return false;
    if (event >= profile_.events.size() || !profile_.events[sample.event].is_interval) return false;
    open_intervals_.emplace(interval_count_++, sample);
  }
  return true;
}

bool TableDecoder::closed_intervals() {
  auto [ids] = columns<1>();
  for (uint64_t row = 0; row < rows_; ++row) {
    if (open_intervals_.erase(ids.delta()) == 0 || !columns_ok()) return false;
  }
  return true;
}

void TableDecoder::finish_open_intervals() {
  for (auto [id, sample] : std::exchange(open_intervals_, {})) {
    const Process& process = profile_.processes[profile_.threads[sample.thread].process];
    const Recording& recording = profile_.recordings[process.recording];
    const uint64_t end_ns = recording.begin_ns + recording.counters.duration_ns;
    if (end_ns <= sample.time_ns) continue;
    sample.period = end_ns - sample.time_ns;
    profile_.samples.push_back(sample);
  }
}

bool TableDecoder::code_blocks() {
  auto [image, offset, bytes, is_excerpt, mode, texts, depth, start, function, file, line] = columns<11>();
  for (uint64_t row = 0; row < rows_; ++row) {
    CodeBlock block{static_cast<ImageId>(image.number()), FileOffset(offset.delta()), bytes.text(),
                    is_excerpt.number() != 0, known_or(mode.number(), ArmMode::thumb, ArmMode::unknown)};
    const uint64_t text_count = texts.number();
    const uint64_t frame_count = depth.number();
    if (!afford(text_count, sizeof(std::string)) || !afford(frame_count, sizeof(CodeFrame))) return false;
    while (block.texts.size() < text_count && texts.ok()) block.texts.push_back(texts.text());
    while (block.frames.size() < frame_count) {
      const CodeFrame frame{static_cast<uint32_t>(start.delta()), static_cast<uint32_t>(function.number()),
                            static_cast<uint32_t>(file.number()), static_cast<uint32_t>(line.delta())};
      const bool in_order = block.frames.empty() || block.frames.back().offset <= frame.offset;
      if (!in_order || std::max(frame.function, frame.file) >= block.texts.size()) return false;
      block.frames.push_back(frame);
    }
    if (!columns_ok() || block.image >= profile_.images.size()) return false;
    profile_.embedded.blocks.push_back(std::move(block));
  }
  return true;
}

bool TableDecoder::code_uses() {
  auto [location, block] = columns<2>();
  for (uint64_t row = 0; row < rows_; ++row) {
    const CodeUse use{static_cast<LocationId>(location.delta()), static_cast<uint32_t>(block.delta())};
    if (!columns_ok() || use.location >= profile_.locations.size()) return false;
    if (use.block >= profile_.embedded.blocks.size()) return false;
    profile_.embedded.uses.push_back(use);
  }
  return true;
}

bool TableDecoder::source_texts() {
  auto [image, file, is_newer, count, line, text] = columns<6>();
  for (uint64_t row = 0; row < rows_; ++row) {
    SourceText source{static_cast<ImageId>(image.number()), file.text(), is_newer.number() != 0};
    const uint64_t line_count = count.number();
    if (!afford(line_count, sizeof(source.lines[0]))) return false;
    while (source.lines.size() < line_count && columns_ok())
      source.lines.emplace_back(static_cast<uint32_t>(line.delta()), text.text());
    if (!columns_ok() || source.image >= profile_.images.size()) return false;
    profile_.embedded.sources.push_back(std::move(source));
  }
  return true;
}

}  // namespace locus::profile
