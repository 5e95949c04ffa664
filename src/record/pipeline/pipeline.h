// The way of a sample: events in, a profile out. Every engine feeds one of these from one thread;
// it starts one more, which names locations.
#pragma once

#include <memory>

#include "capture/rule_sink.h"
#include "events/events.h"
#include "process/image_source.h"
#include "profile/writer.h"
#include "record/pipeline/heap_tracker.h"
#include "record/tracking/kernel_space.h"
#include "record/tracking/options.h"

namespace locus::record {

class FileSeries;

struct PipelineOptions {
  TrackingOptions tracking;
  // The files of an import. Those of live processes come from /proc.
  process::ImageSource* images = nullptr;
  std::vector<std::string> debug_dirs;
  // The event time that becomes time 0.
  uint64_t start_time = 0;
  // Live samples with PID 0 are of the idle task, or of tasks outside our PID namespace.
  bool keep_idle = false;
  bool sees_other_namespaces = false;
  // Store the code and source of sampled functions. Only for live events.
  bool embed = false;
  // Store the addresses that threads wait on.
  bool wall = false;
  std::optional<HeapOptions> heap;
  // For a recording that rotates: where the files after the first come from.
  FileSeries* series = nullptr;
  // An engine that unwinds stacks itself, or null.
  capture::RuleSink* rules = nullptr;
  // Warnings also become notes of the profile. Called on the feeding thread only.
  Warn warn;
};

struct Tally {
  uint64_t samples = 0;
  // By event: the periods of the samples that were unwound, and of those whose stack is whole.
  struct Stacks {
    uint64_t unwound = 0;
    uint64_t whole = 0;
  };
  std::vector<Stacks> stacks;
  profile::Counters counters;
};

class Pipeline : public events::Sink {
 public:
  // The caller has added the recording and its events to `writer`.
  static std::unique_ptr<Pipeline> create(profile::Writer& writer, KernelSpace& kernel,
                                          PipelineOptions options);

  // Warns, once for each distinct text, and keeps the text as a note.
  virtual void note(const std::string& message) = 0;
  // For what only the engine knows. The pipeline counts losses and the duration itself.
  virtual profile::Counters& counters() = 0;
  virtual Tally tally() const = 0;
  // With those that have only just ended.
  virtual std::vector<int32_t> running_processes() const = 0;
  // True if samples near `time` should be read at once: JIT code may be replaced before a later read.
  virtual bool wants_samples_soon(uint64_t time) const = 0;
  // The same while a script runs new code, some of which is freed within milliseconds.
  virtual bool wants_samples_at_once(uint64_t time) const = 0;
  // Whether advance() has work to go on with, so that it should be called again at once.
  virtual bool is_busy() const = 0;
  // Every event up to `time` has been sent, so a part that ends by then can be finished.
  virtual void advance(uint64_t time) = 0;
  // Writes what has come so far, with the names that are ready.
  virtual Result<void> flush() = 0;
  // Waits for the remaining names and closes the profile.
  virtual Result<void> finish() = 0;
};

}  // namespace locus::record
