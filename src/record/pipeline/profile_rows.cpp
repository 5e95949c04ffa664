#include "record/pipeline/profile_rows.h"

#include <absl/hash/hash.h>

namespace locus::record {

void ProfileRows::begin_part(profile::Writer& writer) {
  writer_ = &writer;
  ++part_;
  unplaced_.clear();
  script_locations_.clear();
  dispatch_.clear();
}

void ProfileRows::request_names(NamingThread::Request request) {
  request.part = part_;
  naming_.request(std::move(request));
}

profile::ImageId ProfileRows::image(CodeImage& image) {
  if (image.part != part_) {
    image.part = part_;
    image.id = profile::kNone;
    image.locations.clear();
  }
  if (image.id == profile::kNone) image.id = writer_->add_image(image.description);
  return image.id;
}

profile::LocationId ProfileRows::add_location(CodeImage& image, FileOffset offset, bool is_return_address,
                                              profile::FrameKind kind) {
  const profile::LocationId id = writer_->add_location(this->image(image), offset, is_return_address, kind);
  if (image.namer)
    request_names({.namer = image.namer,
                   .location = id,
                   .image = image.id,
                   .offset = offset,
                   .is_return_address = is_return_address,
                   .interpreter = image.interpreter});
  return id;
}

profile::LocationId ProfileRows::unplaced(RuntimeAddress address, bool is_return_address,
                                          profile::FrameKind kind) {
  const auto [entry, is_new] = unplaced_.try_emplace({address.value, is_return_address, kind});
  if (is_new)
    entry->second = writer_->add_location(profile::kNone, FileOffset(address.value), is_return_address, kind);
  return entry->second;
}

profile::LocationId ProfileRows::location(const KeptFrame& frame) {
  const profile::FrameKind kind = frame.names.kind;
  if (!frame.image) return unplaced(RuntimeAddress(frame.offset.value), frame.is_return_address, kind);
  if (frame.image->description.kind != profile::ImageKind::anon || kind == profile::FrameKind::kernel)
    return location(*frame.image, frame.offset, frame.is_return_address, kind);
  const profile::LocationId id = add_location(*frame.image, frame.offset, frame.is_return_address, kind);
  writer_->set_names(id, frame.image->id, frame.names);
  return id;
}

profile::StackId ProfileRows::stack(std::span<const KeptFrame> frames) {
  std::vector<profile::LocationId> locations;
  locations.reserve(frames.size());
  for (const KeptFrame& frame : frames) {
    locations.push_back(location(frame));
    if (frame.is_dispatch) mark_as_dispatch(locations.back());
  }
  return writer_->intern_stack(locations);
}

void ProfileRows::mark_as_dispatch(profile::LocationId location) {
  if (dispatch_.insert(location).second) writer_->mark_as_dispatch(location);
}

const std::shared_ptr<CodeImage>& ProfileRows::script_image(std::string_view language) {
  std::shared_ptr<CodeImage>& image = script_images_[language];
  if (!image)
    image = std::make_shared<CodeImage>(CodeImage{{profile::ImageKind::anon, fmt::format("[{}]", language)}});
  return image;
}

profile::Names ProfileRows::script_names(std::span<const runtime::ScriptFrame> frames,
                                         std::string_view language) {
  profile::Names names{.kind = profile::FrameKind::managed, .language = std::string(language)};
  for (const runtime::ScriptFrame& frame : frames) {
    const runtime::ScriptFunction& function = *frame.function;
    names.frames.push_back({function.name, function.file, frame.line, frame.execution, function.first_line});
  }
  return names;
}

profile::LocationId ProfileRows::script_location(std::span<const runtime::ScriptFrame> frames,
                                                 std::string_view language, CodeImage& image,
                                                 std::optional<FileOffset> offset, bool is_return_address) {
  uint64_t hash = 0;
  for (const runtime::ScriptFrame& frame : frames)
    hash = absl::HashOf(hash, frame.function->hash, frame.line, frame.execution);
  const uint64_t place = offset ? offset->value * 2 + (is_return_address ? 1 : 0) : 0;
  const auto [entry, is_new] = script_locations_.try_emplace({this->image(image), place, hash});
  if (is_new) {
    entry->second = writer_->add_location(image.id, offset ? *offset : FileOffset(next_script_offset_++),
                                          is_return_address, profile::FrameKind::managed);
    writer_->set_names(entry->second, image.id, script_names(frames, language));
  }
  return entry->second;
}

profile::Names ProfileRows::unread_names(std::string_view language) {
  return {profile::FrameKind::unknown, {{fmt::format("[{} frames not read]", language)}}};
}

profile::LocationId ProfileRows::unread_marker(std::string_view language) {
  CodeImage& owner = *script_image(language);
  const auto [entry, is_new] = script_locations_.try_emplace({image(owner), UINT64_MAX, 0});
  if (is_new)
    entry->second = location(KeptFrame{script_image(language), FileOffset(), false, unread_names(language)});
  return entry->second;
}

uint32_t ProfileRows::mapping_set(CodeSpace& space) {
  // The stamp has the part, counted from 1, above the set's ID in it.
  const uint64_t part = uint64_t{part_} + 1;
  if (space.stamp() >> 32U != part) {
    profile::MappingSet set;
    space.for_each([&](const CodeMapping& mapping) {
      set.push_back({profile::kNone, image(*mapping.payload.image), mapping.start,
                     mapping.end - mapping.start, mapping.offset});
    });
    space.stamp() = part << 32U | writer_->add_mapping_set(set);
  }
  return static_cast<uint32_t>(space.stamp());
}

void ProfileRows::add_process(TrackedProcess& process) {
  if (process.shares_space_since) process.description.mapping_set = mapping_set(process.space);
  process.id = writer_->add_process(process.description);
  if (!process.shares_space_since)
    process.space.for_each([&](CodeMapping& mapping) { begin_mapping(process, mapping); });
}

profile::ThreadId ProfileRows::thread(TrackedProcess& process, int32_t tid, TrackedThread& thread) {
  if (process.id == profile::kNone) add_process(process);
  if (thread.id == profile::kNone)
    thread.id = writer_->add_thread({process.id, tid, thread.comm, thread.runtime_name});
  return thread.id;
}

void ProfileRows::update(const TrackedProcess& process) {
  if (process.id != profile::kNone) writer_->update_process(process.id, process.description);
}

void ProfileRows::begin_mapping(const TrackedProcess& process, CodeMapping& mapping) {
  mapping.payload.id = profile::kNone;
  if (process.id == profile::kNone) return;
  mapping.payload.id =
      writer_->add_mapping({process.id, image(*mapping.payload.image), mapping.start,
                            mapping.end - mapping.start, mapping.offset, relative(mapping.payload.since)});
}

void ProfileRows::end_mapping(const CodeMapping& mapping, uint64_t time) {
  if (mapping.payload.id != profile::kNone) writer_->end_mapping(mapping.payload.id, relative(time));
}

}  // namespace locus::record
