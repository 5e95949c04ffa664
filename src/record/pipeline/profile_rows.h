// Puts images, locations, processes, threads and mappings into the profile, each when a sample first
// needs it, so that what was never sampled costs nothing.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "profile/writer.h"
#include "record/pipeline/naming_thread.h"
#include "record/tracking/observer.h"

namespace locus::record {

// A frame in a form that outlives the part of the recording in which it was seen.
struct KeptFrame {
  std::shared_ptr<CodeImage> image;  // with none, `offset` is the run-time address
  FileOffset offset;
  bool is_return_address = false;
  profile::Names names;  // the kind; and for generated code, the rest
  bool is_dispatch = false;
};

class ProfileRows final : public TrackingObserver {
 public:
  ProfileRows(profile::Writer& writer, uint64_t start_time, NamingThread& naming)
      : writer_(&writer), start_time_(start_time), naming_(naming) {}

  profile::Writer& writer() override { return *writer_; }
  uint32_t part() const { return part_; }
  // From here on, everything goes into another file. The IDs in processes are the caller's to reset.
  void begin_part(profile::Writer& writer);
  void request_names(NamingThread::Request request);
  uint64_t relative(uint64_t time) const override { return time - std::min(time, start_time_); }

  profile::ImageId image(CodeImage& image);
  profile::LocationId location(CodeImage& image, FileOffset offset, bool is_return_address,
                               profile::FrameKind kind) {
    if (image.part != part_) this->image(image);
    const auto [entry, is_new] = image.locations.try_emplace(offset.value * 2 + (is_return_address ? 1 : 0));
    if (is_new) entry->second = add_location(image, offset, is_return_address, kind);
    return entry->second;
  }
  static void prefetch(const CodeImage& image, FileOffset offset, bool is_return_address) {
    image.locations.prefetch(offset.value * 2 + (is_return_address ? 1 : 0));
  }
  // For an address in no image.
  profile::LocationId unplaced(RuntimeAddress address, bool is_return_address, profile::FrameKind kind);
  profile::LocationId location(const KeptFrame& frame);
  profile::StackId stack(std::span<const KeptFrame> frames);
  void mark_as_dispatch(profile::LocationId location);

  // The image of a language's frames that have no code of their own. Their offsets only tell them apart.
  const std::shared_ptr<CodeImage>& script_image(std::string_view language);
  // For a frame with the calls that are inlined in it. `offset` is empty in a script_image().
  profile::LocationId script_location(std::span<const runtime::ScriptFrame> frames, std::string_view language,
                                      CodeImage& image, std::optional<FileOffset> offset,
                                      bool is_return_address);
  static profile::Names script_names(std::span<const runtime::ScriptFrame> frames, std::string_view language);
  // The marker of script frames that could not be read.
  profile::LocationId unread_marker(std::string_view language);
  static profile::Names unread_names(std::string_view language);

  void add_process(TrackedProcess& process);
  profile::ThreadId thread(TrackedProcess& process, int32_t tid, TrackedThread& thread);
  void update(const TrackedProcess& process) override;
  void begin_mapping(const TrackedProcess& process, CodeMapping& mapping) override;
  void end_mapping(const CodeMapping& mapping, uint64_t time) override;

 private:
  uint32_t mapping_set(CodeSpace& space);
  profile::LocationId add_location(CodeImage& image, FileOffset offset, bool is_return_address,
                                   profile::FrameKind kind);

  profile::Writer* writer_;
  uint32_t part_ = 0;
  uint64_t start_time_;
  NamingThread& naming_;
  absl::flat_hash_map<std::tuple<uint64_t, bool, profile::FrameKind>, profile::LocationId> unplaced_;
  absl::flat_hash_map<std::string_view, std::shared_ptr<CodeImage>> script_images_;
  // By image, offset * 2 + is_return_address, and a hash of the frames.
  absl::flat_hash_map<std::tuple<profile::ImageId, uint64_t, uint64_t>, profile::LocationId>
      script_locations_;
  uint64_t next_script_offset_ = 1;
  absl::flat_hash_set<profile::LocationId> dispatch_;
};

}  // namespace locus::record
