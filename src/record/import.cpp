#include "record/import.h"

#include <linux/perf_event.h>

#include <algorithm>

#include "capture/perf_data/perf_data.h"
#include "capture/perf_data/recorded_files.h"

namespace locus::record {
namespace {

std::string_view call_graph_of(const capture::RecordedEvent& event) {
  const capture::RecordLayout& layout = event.layout;
  if (event.stack_size != 0) return "dwarf";
  if ((layout.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) != 0) return "lbr";
  return (layout.sample_type & PERF_SAMPLE_CALLCHAIN) != 0 ? "fp" : "none";
}

profile::Recording describe_import(const capture::PerfData& data) {
  const capture::Metadata& metadata = data.metadata();
  profile::Recording recording;
  recording.engine = "perf.data";
  recording.recorder_version = LOCUS_VERSION;
  recording.host = metadata.host;
  recording.kernel_release = metadata.kernel_release;
  recording.arch = metadata.kernel_arch() != nullptr ? metadata.kernel_arch()->name : metadata.arch;
  recording.target = metadata.command;
  recording.cpus = metadata.cpus;
  if (metadata.wall_clock_offset) recording.start_unix_ns = *metadata.wall_clock_offset + data.start_time();
  recording.call_graph = "none";
  for (const capture::RecordedEvent& event : metadata.events) {
    if (recording.call_graph == "none") recording.call_graph = call_graph_of(event);
    recording.stack_size = std::max(recording.stack_size, event.stack_size);
  }
  return recording;
}

// Gives the pipeline the profile's event numbers, which leave out perf's events that only track mappings.
class ImportSink final : public events::Sink {
 public:
  ImportSink(const capture::Metadata& metadata, profile::Writer& writer)
      : metadata_(metadata), writer_(writer) {
    for (const capture::RecordedEvent& event : metadata.events) {
      if (!event.layout.side_band_only) id_of(event.layout.event);
    }
  }

  void connect(Pipeline& pipeline) { pipeline_ = &pipeline; }

  void on_sample(const events::Sample& recorded) override {
    events::Sample sample = recorded;
    sample.event = id_of(recorded.event);
    pipeline_->on_sample(sample);
  }

  void on_map(const events::Map& map) override {
    if (map.path.ends_with(".dump") && map.path.find("/jit-") != std::string_view::npos &&
        !metadata_.events.front().has_monotonic_clock) {
      pipeline_->note(
          "the recording's clock is not that of its jitdump, so code that replaced other code may have the "
          "wrong name; record with `perf record -k mono`");
    }
    pipeline_->on_map(map);
  }

  void on_fork(const events::Fork& fork) override { pipeline_->on_fork(fork); }
  void on_exec(const events::Exec& exec) override { pipeline_->on_exec(exec); }
  void on_rename(const events::Rename& rename) override { pipeline_->on_rename(rename); }
  void on_exit(const events::Exit& exit) override { pipeline_->on_exit(exit); }
  void on_loss(const events::Loss& loss) override { pipeline_->on_loss(loss); }
  void on_kernel_code(const events::KernelCode& code) override { pipeline_->on_kernel_code(code); }

 private:
  profile::EventId id_of(uint32_t index) {
    if (index >= ids_.size()) ids_.resize(index + 1, profile::kNone);
    if (ids_[index] == profile::kNone) {
      const capture::RecordedEvent& event = metadata_.events[index];
      ids_[index] = writer_.add_event({event.name, event.period, event.frequency,
                                       event.is_time ? profile::Unit::nanoseconds : profile::Unit::count});
    }
    return ids_[index];
  }

  const capture::Metadata& metadata_;
  profile::Writer& writer_;
  Pipeline* pipeline_ = nullptr;
  std::vector<profile::EventId> ids_;
};

std::optional<std::string> architecture_warning(const capture::Metadata& metadata, uint32_t stack_size) {
  if (metadata.kernel_arch() != nullptr) return std::nullopt;
  constexpr std::string_view kEffect = "samples keep their leaf and any call chain, but no stack is unwound";
  if (!metadata.arch.empty())
    return fmt::format("locus does not know the architecture {}: {}", metadata.arch, kEffect);
  if (stack_size != 0) return fmt::format("the recording does not name its architecture: {}", kEffect);
  return std::nullopt;
}

}  // namespace

bool is_perf_data(Bytes start) { return capture::has_perf_magic(start); }

Result<Tally> import_perf_data(const std::string& input, profile::Writer& writer,
                               const ImportOptions& options) {
  std::shared_ptr<const RootDir> sysroot;
  if (!options.sysroot.empty()) {
    LOCUS_ASSIGN(sysroot, RootDir::open(options.sysroot));
  }
  // Warnings wait here until there is a pipeline to keep them as notes.
  std::vector<std::string> early_notes;
  Pipeline* noter = nullptr;
  const Warn note = [&](const std::string& message) {
    noter != nullptr ? noter->note(message) : early_notes.push_back(message);
  };
  LOCUS_ASSIGN(const auto data, capture::PerfData::open(input, note));
  const profile::Recording recording = describe_import(*data);
  if (const auto warning = architecture_warning(data->metadata(), recording.stack_size)) note(*warning);
  LOCUS_ASSIGN(const auto kernel, KernelSpace::create({.live = false,
                                                       .vmlinux = options.vmlinux,
                                                       .sysroot = options.sysroot,
                                                       .debug_dirs = options.debug_dirs,
                                                       .release = recording.kernel_release,
                                                       .arch = recording.arch},
                                                      note));
  capture::RecordedFiles files(data->metadata(), data->ended_by(), sysroot, options.debug_dirs);

  writer.add_recording(recording);
  ImportSink sink(data->metadata(), writer);
  const std::unique_ptr<Pipeline> pipeline =
      Pipeline::create(writer, *kernel,
                       {.tracking = {.live = false, .recorded_root = files.root_of_processes()},
                        .images = &files,
                        .debug_dirs = options.debug_dirs,
                        .start_time = data->start_time(),
                        .warn = options.warn});
  sink.connect(*pipeline);
  noter = pipeline.get();
  for (const std::string& message : early_notes) note(message);
  LOCUS_TRY(data->replay(sink, note, [&] { return pipeline->flush(); }));
  if (const auto shortfall = files.shortfall()) note(*shortfall);
  LOCUS_TRY(pipeline->finish());
  return pipeline->tally();
}

}  // namespace locus::record
