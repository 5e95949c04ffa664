#include "store/code_merger.h"

#include "query/symbols.h"

namespace locus::store {
namespace {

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

IdMap CodeMerger::add_events(const profile::Profile& part) {
  IdMap ids;
  absl::flat_hash_map<decltype(events_)::key_type, size_t> used;
  for (const profile::Event& event : part.events) {
    const std::tuple key(event.name, event.period, event.frequency, event.unit, event.is_interval);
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

IdMap CodeMerger::add_images(const profile::Profile& part) {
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
      const profile::ImageId same = images_.try_emplace(query::identity_of(image), id).first->second;
      id = images_.try_emplace(query::identity_of(image) + image.path, same < earlier ? same : id)
               .first->second;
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

profile::StringId CodeMerger::add_string(const std::string& text) {
  const auto [entry, is_new] = strings_.try_emplace(text, merged_.strings.size());
  if (is_new) merged_.strings.push_back(text);
  return entry->second;
}

profile::FunctionId CodeMerger::add_function(const profile::Function& function) {
  const auto [entry, is_new] =
      functions_.try_emplace({function.name, function.image, function.synthetic,
                              function.start ? function.start->value + 1 : 0, function.first_line},
                             merged_.functions.size());
  if (is_new) merged_.functions.push_back(function);
  return entry->second;
}

// The ID of the same location in the result, or the next free one.
profile::LocationId CodeMerger::identify(const profile::Profile& part, const profile::Location& original,
                                         const profile::Location& translated) {
  const auto next = static_cast<profile::LocationId>(merged_.locations.size());
  const bool is_generated =
      original.kind == profile::FrameKind::managed || original.kind == profile::FrameKind::jit;
  if (!is_generated && translated.image != profile::kNone &&
      has_fixed_code(merged_.images[translated.image])) {
    return locations_
        .try_emplace({translated.image, original.offset.value, original.is_return_address, original.variant},
                     next)
        .first->second;
  }
  if (generated_ == GeneratedCode::never_same) return next;
  std::vector<uint64_t> key = {static_cast<uint64_t>(original.kind), translated.language};
  const bool by_names_alone =
      generated_ == GeneratedCode::same_names && is_generated && original.frame_count > 0;
  if (!by_names_alone)
    key.insert(key.end(), {translated.image, original.offset.value, original.is_return_address});
  for (const profile::SourceFrame& frame : part.frames_of(original)) {
    key.insert(
        key.end(),
        {add_string(part.strings[part.functions[frame.function].name]), add_string(part.strings[frame.file]),
         frame.line, static_cast<uint64_t>(frame.execution), part.functions[frame.function].first_line});
  }
  return generated_locations_.try_emplace(std::move(key), next).first->second;
}

Result<IdMap> CodeMerger::add_locations(const profile::Profile& part, const IdMap& images) {
  // Most locations of a later part are known already, so names are looked up only when they are needed.
  IdMap functions(part.functions.size(), profile::kNone);
  IdMap files(part.strings.size(), profile::kNone);
  const auto add_frame = [&](const profile::SourceFrame& frame) {
    if (functions[frame.function] == profile::kNone) {
      profile::Function function = part.functions[frame.function];
      function.name = add_string(part.strings[function.name]);
      function.image = translate(images, function.image);
      functions[frame.function] = add_function(function);
    }
    if (files[frame.file] == profile::kNone) files[frame.file] = add_string(part.strings[frame.file]);
    merged_.source_frames.push_back(
        {functions[frame.function], files[frame.file], frame.line, frame.execution});
  };
  std::vector<profile::LanguageId> languages;
  for (const std::string& name : part.languages) {
    const std::optional<profile::LanguageId> language = merged_.intern_language(name);
    if (!language) return fail("the profiles have more than 255 different languages");
    languages.push_back(*language);
  }

  IdMap ids;
  ids.reserve(part.locations.size());
  for (const profile::Location& original : part.locations) {
    profile::Location location = original;
    location.image = translate(images, location.image);
    location.language = languages[location.language];
    location.first_frame = static_cast<uint32_t>(merged_.source_frames.size());
    const profile::LocationId id = identify(part, original, location);
    ids.push_back(id);
    if (id < merged_.locations.size())
      location.is_dispatch = merged_.locations[id].is_dispatch |= original.is_dispatch;
    if (id == merged_.locations.size()) {
      merged_.locations.push_back(location);
    } else if (knowledge(part, original) > knowledge(merged_, merged_.locations[id])) {
      merged_.locations[id] = location;
    } else {
      continue;
    }
    for (const profile::SourceFrame& frame : part.frames_of(original)) add_frame(frame);
  }
  return ids;
}

profile::StackId CodeMerger::add_stack(profile::StackId caller, profile::LocationId location) {
  const auto [entry, is_new] = stacks_.try_emplace({caller, location}, merged_.stacks.size());
  if (is_new) merged_.stacks.push_back({caller, location});
  return entry->second;
}

IdMap CodeMerger::add_stacks(const profile::Profile& part, const IdMap& locations) {
  std::vector<uint8_t> used(part.stacks.size());
  const auto use = [&](profile::StackId stack) {
    for (; stack != profile::kNone && used[stack] == 0; stack = part.stacks[stack].caller) used[stack] = 1;
  };
  for (const profile::Sample& sample : part.samples) {
    use(sample.stack);
    if (sample.details != profile::kNone) use(part.details[sample.details].second_stack);
  }
  IdMap ids(part.stacks.size(), profile::kNone);
  for (size_t id = 0; id < ids.size(); ++id) {
    if (used[id] != 0)
      ids[id] = add_stack(translate(ids, part.stacks[id].caller), locations[part.stacks[id].location]);
  }
  return ids;
}

void CodeMerger::add_embedded(const profile::Embedded& part, const IdMap& images, const IdMap& locations) {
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

Result<CodeIds> CodeMerger::add(const profile::Profile& part) {
  CodeIds ids{add_events(part), add_images(part)};
  if (merged_.events.size() > UINT16_MAX) return fail("the profiles have more than 65,535 different events");
  LOCUS_ASSIGN(ids.locations, add_locations(part, ids.images));
  merged_.format_version = part.format_version;
  return ids;
}

}  // namespace locus::store
