#include "store/merger.h"

#include "query/symbols.h"

namespace locus::query {
namespace {

uint32_t translate(const std::vector<uint32_t>& ids, uint32_t id) {
  return id == profile::kNone ? id : ids[id];
}

// How much is known of a location: nothing, its unwind range, its function, or also its line.
int knowledge(const profile::Profile& profile, const profile::Location& location) {
  if (location.frame_count == 0) return 0;
  const profile::SourceFrame& frame = profile.frames_of(location).back();
  if (profile.functions[frame.function].synthetic) return 1;
  return frame.line == 0 ? 2 : 3;
}

// Only then do the bytes at an offset stay what they were, whenever and wherever the image ran.
bool has_fixed_code(const profile::Image& image) {
  return image.kind != profile::ImageKind::anon && !(image.build_id.empty() && image.content_id.empty());
}

}  // namespace

Merger::IdMap Merger::add_events(const profile::Profile& part) {
  IdMap ids;
  absl::flat_hash_map<decltype(events_)::key_type, size_t> used;
  for (const profile::Event& event : part.events) {
    const std::tuple key(event.name, event.period, event.frequency);
    std::vector<profile::EventId>& alike = events_[key];
    const size_t rank = used[key]++;
    if (rank == alike.size()) {
      alike.push_back(static_cast<profile::EventId>(merged_.events.size()));
      merged_.events.push_back(event);
    }
    ids.push_back(alike[rank]);
  }
  return ids;
}

Merger::IdMap Merger::add_images(const profile::Profile& part) {
  IdMap ids;
  const size_t earlier = merged_.images.size();
  // The parts of a series also share images with no identity: each process's regions of generated code,
  // and what could not be read.
  std::vector<std::string> owners(part.images.size());
  for (const profile::Mapping& mapping : part.mappings) {
    const profile::Process& process = part.processes[mapping.process];
    const std::string& series = part.recordings[process.recording].series;
    if (!series.empty() && part.images[mapping.image].kind == profile::ImageKind::anon)
      owners[mapping.image] = fmt::format("{} {} ", series, process.start_ns);
  }
  for (const profile::Image& image : part.images) {
    auto id = static_cast<profile::ImageId>(merged_.images.size());
    std::string& owner = owners[ids.size()];
    if (image.kind != profile::ImageKind::anon && !has_fixed_code(image) && part.recordings.size() == 1)
      owner = part.recordings.front().series;
    if (!owner.empty()) {
      id = images_.try_emplace(owner + image.path, id).first->second;
    } else if (has_fixed_code(image)) {
      // What one part keeps under two paths, it does here too.
      const profile::ImageId same = images_.try_emplace(identity_of(image), id).first->second;
      id = images_.try_emplace(identity_of(image) + image.path, same < earlier ? same : id).first->second;
    }
    if (id == merged_.images.size()) {
      merged_.images.push_back(image);
    } else if (merged_.images[id].segments.empty() && !image.segments.empty()) {
      merged_.images[id].segments = image.segments;
      merged_.images[id].problem = image.problem;
    }
    ids.push_back(id);
  }
  return ids;
}

profile::StringId Merger::add_string(const std::string& text) {
  const auto [entry, is_new] = strings_.try_emplace(text, merged_.strings.size());
  if (is_new) merged_.strings.push_back(text);
  return entry->second;
}

profile::FunctionId Merger::add_function(const profile::Function& function) {
  const auto [entry, is_new] = functions_.try_emplace(
      {function.name, function.image, function.synthetic, function.start ? function.start->value + 1 : 0},
      merged_.functions.size());
  if (is_new) merged_.functions.push_back(function);
  return entry->second;
}

Merger::IdMap Merger::add_locations(const profile::Profile& part, const IdMap& images) {
  IdMap strings;
  for (const std::string& text : part.strings) strings.push_back(add_string(text));
  IdMap functions;
  for (profile::Function function : part.functions) {
    function.name = strings[function.name];
    function.image = translate(images, function.image);
    functions.push_back(add_function(function));
  }
  IdMap ids;
  for (const profile::Location& original : part.locations) {
    profile::Location location = original;
    location.image = translate(images, location.image);
    location.first_frame = static_cast<uint32_t>(merged_.source_frames.size());
    auto id = static_cast<profile::LocationId>(merged_.locations.size());
    const bool is_fixed =
        location.image != profile::kNone && has_fixed_code(merged_.images[location.image]) &&
        location.kind != profile::FrameKind::managed && location.kind != profile::FrameKind::jit;
    if (is_fixed) {
      id = locations_.try_emplace({location.image, location.offset.value, location.is_return_address}, id)
               .first->second;
    }
    ids.push_back(id);
    if (id == merged_.locations.size()) {
      merged_.locations.push_back(location);
    } else if (knowledge(part, original) > knowledge(merged_, merged_.locations[id])) {
      merged_.locations[id] = location;
    } else {
      continue;
    }
    for (const profile::SourceFrame& frame : part.frames_of(original)) {
      merged_.source_frames.push_back(
          {functions[frame.function], strings[frame.file], frame.line, frame.execution});
    }
  }
  return ids;
}

Merger::IdMap Merger::add_stacks(const profile::Profile& part, const IdMap& locations) {
  IdMap ids;
  ids.reserve(part.stacks.size());
  for (const profile::StackNode& original : part.stacks) {
    const profile::StackNode node{translate(ids, original.caller), locations[original.location]};
    const auto [entry, is_new] = stacks_.try_emplace({node.caller, node.location}, merged_.stacks.size());
    if (is_new) merged_.stacks.push_back(node);
    ids.push_back(entry->second);
  }
  return ids;
}

void Merger::add_embedded(const profile::Embedded& part, const IdMap& images, const IdMap& locations) {
  profile::Embedded& merged = merged_.embedded;
  IdMap blocks;
  for (const profile::CodeBlock& block : part.blocks) {
    const profile::ImageId image = images[block.image];
    auto id = static_cast<uint32_t>(merged.blocks.size());
    if (has_fixed_code(merged_.images[image]))
      id = blocks_.try_emplace({image, block.offset.value, block.bytes.size()}, id).first->second;
    if (id == merged.blocks.size()) merged.blocks.emplace_back(block).image = image;
    blocks.push_back(id);
  }
  for (const profile::CodeUse& use : part.uses)
    merged.uses.push_back({locations[use.location], blocks[use.block]});
  for (const profile::SourceText& source : part.sources)
    merged.sources.emplace_back(source).image = images[source.image];
}

Result<void> Merger::add(const profile::Profile& part) {
  const IdMap events = add_events(part);
  if (merged_.events.size() > UINT16_MAX) return fail("the profiles have more than 65,535 different events");
  const IdMap images = add_images(part);
  const IdMap locations = add_locations(part, images);
  const IdMap stacks = add_stacks(part, locations);
  add_embedded(part.embedded, images, locations);
  const auto first_recording = static_cast<uint32_t>(merged_.recordings.size());
  const auto first_process = static_cast<uint32_t>(merged_.processes.size());
  const auto first_thread = static_cast<uint32_t>(merged_.threads.size());

  merged_.format_version = part.format_version;
  merged_.recordings.insert(merged_.recordings.end(), part.recordings.begin(), part.recordings.end());
  for (const profile::Process& process : part.processes) {
    merged_.processes.emplace_back(process).recording += first_recording;
  }
  for (const profile::Thread& thread : part.threads)
    merged_.threads.emplace_back(thread).process += first_process;
  for (profile::Mapping mapping : part.mappings) {
    mapping.process += first_process;
    mapping.image = images[mapping.image];
    merged_.mappings.push_back(mapping);
  }
  for (profile::Sample sample : part.samples) {
    sample.thread += first_thread;
    sample.event = static_cast<uint16_t>(events[sample.event]);
    sample.stack = translate(stacks, sample.stack);
    merged_.samples.push_back(sample);
  }
  return {};
}

}  // namespace locus::query
