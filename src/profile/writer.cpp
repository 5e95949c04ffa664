#include "profile/writer.h"

#include <absl/container/flat_hash_set.h>

#include "profile/code_encoder.h"
#include "profile/stack_encoder.h"

namespace locus::profile {
namespace {

// Rough upper sizes of rows, by which a chunk is ended long before it reaches the format's limit.
constexpr size_t kSmallRow = 32;
constexpr size_t kLargeRow = 1024;
constexpr size_t kChunkTarget = size_t{8} << 20U;

}  // namespace

struct Writer::State {
  State(UniqueFd file, std::string path) : out(std::move(file), std::move(path)) {}

  void encode_progress();
  void end_chunk();
  void count(size_t bytes) {
    waiting_bytes += bytes;
    if (waiting_bytes >= kChunkTarget) end_chunk();
  }

  ChunkWriter out;
  size_t waiting_bytes = 0;
  bool closed = false;

  // Of the last recording.
  Counters counters;
  bool finished = false;
  bool progress_changed = false;
  absl::flat_hash_set<std::string> known_notes;

  uint32_t recording_count = 0;
  uint32_t image_count = 0;
  uint32_t process_count = 0;
  uint32_t thread_count = 0;
  uint32_t mapping_count = 0;
  uint32_t set_count = 0;
  uint32_t block_count = 0;
  uint32_t details_count = 0;
  uint32_t interval_count = 0;
  uint64_t sample_count = 0;
  std::vector<bool> event_is_time;

  // Of the samples in this chunk.
  absl::flat_hash_map<std::pair<uint16_t, uint32_t>, SampleTrack> tracks;
  uint64_t highest_stack = 0;

  TableWriter<TableKind::recordings, 15> recordings;
  TableWriter<TableKind::progress, 13> progress;
  TableWriter<TableKind::notes, 2> notes;
  TableWriter<TableKind::events, 6> events;
  TableWriter<TableKind::images, 7> images;
  TableWriter<TableKind::processes, 12> processes;
  TableWriter<TableKind::threads, 4> threads;
  TableWriter<TableKind::mappings, 7> mappings;
  TableWriter<TableKind::mapping_ends, 2> mapping_ends;
  TableWriter<TableKind::shared_mappings, 5> shared_mappings;
  CodeEncoder code;
  TableWriter<TableKind::dispatch_locations, 1> dispatch_locations;
  StackEncoder stacks;
  TableWriter<TableKind::details, 7> details;
  TableWriter<TableKind::samples, 9> samples;
  TableWriter<TableKind::open_intervals, 8> open_intervals;
  TableWriter<TableKind::closed_intervals, 1> closed_intervals;
  TableWriter<TableKind::code_blocks, 11> blocks;
  TableWriter<TableKind::code_uses, 2> uses;
  TableWriter<TableKind::source_texts, 6> sources;
};

void Writer::State::encode_progress() {
  if (!progress_changed || recording_count == 0) return;
  progress_changed = false;
  auto& [recording, done, duration, lost, lost_records, throttles, outside, unsampled, in_kernel, exited,
         closed_programs, unread_scripts, lost_frees] = progress.add_row();
  recording.number(recording_count - 1);
  done.number(finished ? 1 : 0);
  duration.number(counters.duration_ns);
  lost.number(counters.lost);
  lost_records.number(counters.lost_records);
  throttles.number(counters.throttles);
  outside.number(counters.outside);
  unsampled.number(counters.unsampled_ns);
  in_kernel.number(counters.unwound_in_kernel);
  exited.number(counters.exited_tasks);
  closed_programs.number(counters.closed_programs);
  unread_scripts.number(counters.unread_scripts);
  lost_frees.number(counters.lost_frees);
}

// A table comes after those that it refers to.
void Writer::State::end_chunk() {
  encode_progress();
  recordings.move_to(out);
  progress.move_to(out);
  notes.move_to(out);
  events.move_to(out);
  images.move_to(out);
  shared_mappings.move_to(out);
  processes.move_to(out);
  threads.move_to(out);
  mappings.move_to(out);
  mapping_ends.move_to(out);
  code.move_to(out);
  dispatch_locations.move_to(out);
  stacks.move_to(out);
  details.move_to(out);
  samples.move_to(out);
  open_intervals.move_to(out);
  closed_intervals.move_to(out);
  blocks.move_to(out);
  uses.move_to(out);
  sources.move_to(out);
  out.end_chunk();
  tracks.clear();
  highest_stack = 0;
  waiting_bytes = 0;
}

Writer::Writer(UniqueFd file, std::string path)
    : state_(std::make_unique<State>(std::move(file), std::move(path))) {}

Writer::~Writer() = default;

uint32_t Writer::add_recording(const Recording& recording) {
  state_->encode_progress();
  auto& [engine, version, host, kernel, arch, target, call_graph, stack_size, cpus, start, labels, series,
         part, begin, user_only] = state_->recordings.add_row();
  engine.text(recording.engine);
  version.text(recording.recorder_version);
  host.text(recording.host);
  kernel.text(recording.kernel_release);
  arch.text(recording.arch);
  target.text(recording.target);
  call_graph.text(recording.call_graph);
  stack_size.number(recording.stack_size);
  cpus.number(recording.cpus);
  start.number(recording.start_unix_ns);
  labels.number(recording.labels.size());
  for (const Label& label : recording.labels) {
    labels.text(label.key);
    labels.text(label.value);
  }
  series.text(recording.series);
  part.number(recording.part);
  begin.number(recording.begin_ns);
  user_only.number(recording.is_user_only ? 1 : 0);
  const uint32_t id = state_->recording_count++;
  state_->finished = recording.finished;
  state_->known_notes.clear();
  set_counters(recording.counters);
  for (const std::string& note : recording.notes) add_note(note);
  return id;
}

void Writer::set_counters(const Counters& counters) {
  state_->counters = counters;
  state_->progress_changed = true;
}

void Writer::add_note(const std::string& note) {
  if (state_->recording_count == 0 || !state_->known_notes.insert(note).second) return;
  auto& [recording, text] = state_->notes.add_row();
  recording.number(state_->recording_count - 1);
  text.text(note);
}

EventId Writer::add_event(const Event& event) {
  auto& [name, period, frequency, in_nanoseconds, shape, in_bytes] = state_->events.add_row();
  const bool is_time = event.unit == Unit::nanoseconds;
  name.text(event.name);
  period.number(event.period);
  frequency.number(event.frequency);
  in_nanoseconds.number(is_time ? 1 : 0);
  shape.number(static_cast<uint64_t>(event.is_interval ? StoredShape::intervals : StoredShape::points));
  in_bytes.number(event.unit == Unit::bytes ? 1 : 0);
  state_->event_is_time.push_back(is_time);
  return static_cast<EventId>(state_->event_is_time.size() - 1);
}

ImageId Writer::add_image(const Image& image) {
  auto& [kind, path, build_id, content_id, arch, problem, segments] = state_->images.add_row();
  kind.number(static_cast<uint64_t>(image.kind));
  path.text(image.path);
  build_id.text(image.build_id);
  content_id.text(image.content_id);
  arch.text(image.arch);
  problem.text(image.problem);
  segments.number(image.segments.size());
  for (const Segment& segment : image.segments) {
    for (const uint64_t value : {segment.offset.value, segment.vma.value, segment.file_size,
                                 segment.memory_size, uint64_t{segment.flags}}) {
      segments.number(value);
    }
  }
  state_->count(kLargeRow + image.segments.size() * kSmallRow);
  return state_->image_count++;
}

ProcessId Writer::add_process(const Process& process) {
  update_process(state_->process_count, process);
  return state_->process_count++;
}

void Writer::update_process(ProcessId id, const Process& process) {
  auto& [ids, recording, pid, inner_pid, parent_pid, name, command, cgroup, container, start, lifetime,
         mapping_set] = state_->processes.add_row();
  ids.delta(id);
  recording.number(process.recording);
  pid.delta(static_cast<uint32_t>(process.pid));
  inner_pid.delta(static_cast<uint32_t>(process.inner_pid));
  parent_pid.delta(static_cast<uint32_t>(process.parent_pid));
  name.text(process.name);
  command.number(process.command.size());
  size_t size = kLargeRow;
  for (const std::string& word : process.command) {
    command.text(word);
    size += word.size() + 1;
  }
  cgroup.text(process.cgroup);
  container.text(process.container);
  start.delta(process.start_ns);
  lifetime.number(encode_end(process.start_ns, process.end_ns));
  mapping_set.number(plus_one(process.mapping_set));
  state_->count(size);
}

ThreadId Writer::add_thread(const Thread& thread) {
  auto& [process, tid, comm, name] = state_->threads.add_row();
  process.delta(thread.process);
  tid.delta(static_cast<uint32_t>(thread.tid));
  comm.text(thread.comm);
  name.text(thread.name);
  state_->count(kSmallRow + thread.name.size());
  return state_->thread_count++;
}

MappingId Writer::add_mapping(const Mapping& mapping) {
  auto& [process, image, address, length, offset, start, lifetime] = state_->mappings.add_row();
  process.delta(mapping.process);
  image.number(mapping.image);
  address.delta(mapping.start.value);
  length.number(mapping.length);
  offset.number(mapping.offset.value);
  start.delta(mapping.start_ns);
  lifetime.number(encode_end(mapping.start_ns, mapping.end_ns));
  state_->count(kSmallRow);
  return state_->mapping_count++;
}

uint32_t Writer::add_mapping_set(const MappingSet& set) {
  for (const Mapping& mapping : set) {
    auto& [id, image, address, length, offset] = state_->shared_mappings.add_row();
    id.delta(state_->set_count);
    image.delta(mapping.image);
    address.delta(mapping.start.value);
    length.number(mapping.length);
    offset.number(mapping.offset.value);
    state_->count(kSmallRow);
  }
  return state_->set_count++;
}

void Writer::end_mapping(MappingId id, uint64_t end_ns) {
  auto& [mapping, end] = state_->mapping_ends.add_row();
  mapping.delta(id);
  end.delta(end_ns);
  state_->count(kSmallRow);
}

LocationId Writer::add_location(ImageId image, FileOffset offset, bool is_return_address, FrameKind kind) {
  state_->count(kSmallRow);
  return state_->code.add_location(image, offset, is_return_address, kind);
}

void Writer::set_names(LocationId location, ImageId image, Names names) {
  size_t size = kSmallRow;
  for (const NamedFrame& frame : names.frames) size += kSmallRow + frame.function.size() + frame.file.size();
  state_->code.set_names(location, image, std::move(names));
  state_->count(size);
}

void Writer::mark_as_dispatch(LocationId location) {
  state_->dispatch_locations.add_row()[0].delta(location);
  state_->count(kSmallRow);
}

StackId Writer::intern_stack(std::span<const LocationId> locations) {
  const uint32_t nodes_before = state_->stacks.node_count();
  const StackId stack = state_->stacks.intern(locations);
  state_->count((state_->stacks.node_count() - nodes_before) * sizeof(StackNode));
  return stack;
}

DetailsId Writer::add_details(std::span<const NamedAttribute> attributes, StackId second_stack,
                              ThreadId second_thread) {
  auto& [stack, thread, count, key, is_text, text, number] = state_->details.add_row();
  stack.number(plus_one(second_stack));
  thread.number(plus_one(second_thread));
  count.number(attributes.size());
  size_t size = kSmallRow;
  for (const NamedAttribute& attribute : attributes) {
    const auto* words = std::get_if<std::string>(&attribute.value);
    key.number(state_->code.intern_string(attribute.key));
    is_text.number(words != nullptr ? 1 : 0);
    if (words != nullptr) {
      text.number(state_->code.intern_string(*words));
    } else {
      number.number(std::get<uint64_t>(attribute.value));
    }
    size += kSmallRow + attribute.key.size() + (words != nullptr ? words->size() : 0);
  }
  state_->count(size);
  return state_->details_count++;
}

void Writer::add_sample(const Sample& sample) {
  State& state = *state_;
  auto& [event, cpu, thread, period, time, stack, end, details, cut] = state.samples.add_row();
  event.number(sample.event);
  cpu.number(plus_one(sample.cpu));
  SampleTrack& track = state.tracks[{sample.event, sample.cpu}];
  const bool is_time = sample.event < state.event_is_time.size() && state.event_is_time[sample.event];
  thread.difference(sample.thread - track.thread);
  period.difference(sample.period - track.period);
  time.difference(sample.time_ns - track.time_ns - (is_time ? sample.period : 0));
  track = {sample.time_ns, sample.period, sample.thread};

  // A new stack lies a short step above the highest so far. An old one keeps one code, and so repeats.
  const uint64_t code = plus_one(sample.stack);
  stack.number(code > state.highest_stack ? (code - state.highest_stack) * 2 - 1 : code * 2);
  state.highest_stack = std::max(state.highest_stack, code);
  end.number(static_cast<uint64_t>(sample.end));
  details.delta(plus_one(sample.details));
  cut.number(static_cast<uint64_t>(sample.cut));
  ++state.sample_count;
  state.count(kSmallRow);
}

uint32_t Writer::open_interval(const Sample& sample) {
  auto& [event, cpu, thread, time, stack, end, details, cut] = state_->open_intervals.add_row();
  event.number(sample.event);
  cpu.number(plus_one(sample.cpu));
  thread.delta(sample.thread);
  time.delta(sample.time_ns);
  stack.number(plus_one(sample.stack));
  end.number(static_cast<uint64_t>(sample.end));
  details.number(plus_one(sample.details));
  cut.number(static_cast<uint64_t>(sample.cut));
  state_->count(kSmallRow);
  return state_->interval_count++;
}

void Writer::close_interval(uint32_t id, const std::optional<Sample>& finished) {
  // Not counted, so that no chunk can end between this row and the sample's.
  state_->closed_intervals.add_row()[0].delta(id);
  if (finished) add_sample(*finished);
}

uint32_t Writer::add_code_block(const CodeBlock& block) {
  auto& [image, offset, bytes, is_excerpt, mode, texts, depth, start, function, file, line] =
      state_->blocks.add_row();
  const size_t texts_before = texts.bytes().size();
  image.number(block.image);
  offset.delta(block.offset.value);
  bytes.text(block.bytes);
  is_excerpt.number(block.is_excerpt ? 1 : 0);
  mode.number(static_cast<uint64_t>(block.mode));
  texts.number(block.texts.size());
  for (const std::string& text : block.texts) texts.text(text);
  depth.number(block.frames.size());
  for (const CodeFrame& frame : block.frames) {
    start.delta(frame.offset);
    function.number(frame.function);
    file.number(frame.file);
    line.delta(frame.line);
  }
  state_->count(block.bytes.size() + texts.bytes().size() - texts_before +
                (block.frames.size() + 1) * kSmallRow);
  return state_->block_count++;
}

void Writer::add_code_use(const CodeUse& use) {
  auto& [location, block] = state_->uses.add_row();
  location.delta(use.location);
  block.delta(use.block);
  state_->count(kSmallRow);
}

void Writer::add_source_text(const SourceText& source) {
  auto& [image, file, is_newer, count, line, text] = state_->sources.add_row();
  const size_t text_before = text.bytes().size();
  image.number(source.image);
  file.text(source.file);
  is_newer.number(source.is_newer ? 1 : 0);
  count.number(source.lines.size());
  for (const auto& [number, content] : source.lines) {
    line.delta(number);
    text.text(content);
  }
  state_->count(source.file.size() + text.bytes().size() - text_before +
                (source.lines.size() + 1) * kSmallRow);
}

Result<void> Writer::flush() {
  if (state_->closed) return {};
  state_->end_chunk();
  return state_->out.write();
}

Result<void> Writer::finish() {
  state_->finished = true;
  state_->progress_changed = true;
  return close();
}

Result<void> Writer::close() {
  if (state_->closed) return {};
  state_->end_chunk();
  state_->out.end_file(state_->sample_count);
  LOCUS_TRY(state_->out.write());
  state_->closed = true;
  return {};
}

uint64_t Writer::bytes_written() const { return state_->out.bytes_written(); }

}  // namespace locus::profile
