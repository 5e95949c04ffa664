#include "profile/write_profile.h"

#include "profile/writer.h"

namespace locus::profile {
namespace {

void copy_location(const Profile& profile, const Location& location, Writer& writer) {
  const LocationId id =
      writer.add_location(location.image, location.offset, location.is_return_address, location.kind);
  if (location.is_dispatch) writer.mark_as_dispatch(id);
  if (location.frame_count == 0 && location.kind != FrameKind::managed) return;
  const Function host = location.frame_count == 0
                            ? Function{.image = location.image}
                            : profile.functions[profile.frames_of(location).back().function];
  Names names{location.kind, {}, host.synthetic, host.start, profile.languages[location.language]};
  for (const SourceFrame& frame : profile.frames_of(location)) {
    names.frames.push_back({profile.strings[profile.functions[frame.function].name],
                            profile.strings[frame.file], frame.line, frame.execution,
                            profile.functions[frame.function].first_line});
  }
  writer.set_names(id, host.image, std::move(names));
}

std::vector<NamedAttribute> named_attributes(const Profile& profile, const SampleDetails& details) {
  std::vector<NamedAttribute> named;
  for (const Attribute& attribute : profile.attributes_of(details)) {
    named.push_back({profile.strings[attribute.key], attribute.number});
    if (attribute.text != kNone) named.back().value = profile.strings[attribute.text];
  }
  return named;
}

}  // namespace

Result<void> write_profile(const Profile& profile, UniqueFd file, const std::string& path) {
  Writer writer(std::move(file), path);
  for (const Recording& recording : profile.recordings) writer.add_recording(recording);
  for (const Event& event : profile.events) writer.add_event(event);
  for (const Image& image : profile.images) writer.add_image(image);
  for (const MappingSet& set : profile.mapping_sets) writer.add_mapping_set(set);
  for (const Process& process : profile.processes) writer.add_process(process);
  for (const Thread& thread : profile.threads) writer.add_thread(thread);
  for (const Mapping& mapping : profile.mappings) writer.add_mapping(mapping);
  for (const Location& location : profile.locations) copy_location(profile, location, writer);
  for (const CodeBlock& block : profile.embedded.blocks) writer.add_code_block(block);
  for (const CodeUse& use : profile.embedded.uses) writer.add_code_use(use);
  for (const SourceText& source : profile.embedded.sources) writer.add_source_text(source);

  std::vector<StackId> new_ids(profile.stacks.size(), kNone);
  std::vector<LocationId> frames;
  const auto copy_stack = [&](StackId stack) {
    if (stack == kNone) return kNone;
    if (new_ids[stack] == kNone) {
      frames.clear();
      for (StackId at = stack; at != kNone; at = profile.stacks[at].caller)
        frames.push_back(profile.stacks[at].location);
      new_ids[stack] = writer.intern_stack(frames);
    }
    return new_ids[stack];
  };
  for (const SampleDetails& details : profile.details)
    writer.add_details(named_attributes(profile, details), copy_stack(details.second_stack),
                       details.second_thread);
  for (Sample sample : profile.samples) {
    sample.stack = copy_stack(sample.stack);
    writer.add_sample(sample);
  }
  return writer.close();
}

}  // namespace locus::profile
