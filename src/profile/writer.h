// Appends to a profile file while a recording runs. For one thread. Additions wait in memory until
// flush(). Of what is flushed, 16 bytes a location stay, and bounded caches of names and stacks.
#pragma once

#include <memory>
#include <span>

#include "base/file.h"
#include "profile/model.h"

namespace locus::profile {

class Writer {
 public:
  // Writes nothing before the first flush(). `path` is for messages.
  Writer(UniqueFd file, std::string path);
  ~Writer();

  // Counters, notes and the end belong to the recording that was added last.
  uint32_t add_recording(const Recording& recording);
  void set_counters(const Counters& counters);
  // A note that is there already is not added again.
  void add_note(const std::string& note);

  EventId add_event(const Event& event);
  ImageId add_image(const Image& image);
  ProcessId add_process(const Process& process);
  // Replaces what was said of the process.
  void update_process(ProcessId id, const Process& process);
  ThreadId add_thread(const Thread& thread);
  MappingId add_mapping(const Mapping& mapping);
  void end_mapping(MappingId id, uint64_t end_ns);
  uint32_t add_mapping_set(const MappingSet& set);

  // Always a new location: the caller knows which ones it has.
  LocationId add_location(ImageId image, FileOffset offset, bool is_return_address, FrameKind kind);
  // At any time after add_location(). Later names replace earlier ones.
  void set_names(LocationId location, ImageId image, Names names);
  void mark_as_dispatch(LocationId location);
  // `locations` is leaf first. Returns kNone for none.
  StackId intern_stack(std::span<const LocationId> locations);
  DetailsId add_details(std::span<const NamedAttribute> attributes, StackId second_stack = kNone,
                        ThreadId second_thread = kNone);
  void add_sample(const Sample& sample);

  // Announces an interval whose length is not known yet, so that it survives if the recorder is killed: a
  // reader then lets it last until the recording's duration. Returns an ID for close_interval().
  uint32_t open_interval(const Sample& sample);
  // Withdraws that announcement, and adds the finished sample if there is one, both in the same chunk.
  void close_interval(uint32_t id, const std::optional<Sample>& finished);

  uint32_t add_code_block(const CodeBlock& block);
  void add_code_use(const CodeUse& use);
  void add_source_text(const SourceText& source);

  // After a failure the file stays readable up to the last good flush, and nothing more is written.
  Result<void> flush();
  // Marks the last recording as finished, and closes.
  Result<void> finish();
  // Flushes and ends the file. Nothing that is added later is written.
  Result<void> close();
  uint64_t bytes_written() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace locus::profile
