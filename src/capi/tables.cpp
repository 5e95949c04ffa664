// The functions that copy one row of a profile into a struct of the public header.
#include "capi/open_profile.h"
#include "query/symbols.h"

namespace locus::capi {
namespace {

using profile::Profile;

// Values pass from the model's enums to the header's as they are.
static_assert(LOCUS_NONE == profile::kNone);
static_assert(LOCUS_FOREVER == profile::kForever);
static_assert(LOCUS_IMAGE_MODULE == static_cast<int>(profile::ImageKind::module));
static_assert(LOCUS_CODE_UNKNOWN == static_cast<int>(profile::FrameKind::unknown));
static_assert(LOCUS_EXECUTION_COMPILED == static_cast<int>(profile::Execution::compiled));
static_assert(LOCUS_STACK_NOT_UNWOUND == static_cast<int>(StackEnd::not_unwound));

template <typename Row>
uint32_t count_of(const std::vector<Row>& rows) {
  return static_cast<uint32_t>(rows.size());
}

locus_status check_histogram(const Profile& data, uint32_t image, uint32_t event) {
  if (image != LOCUS_NONE) LOCUS_CHECK(check_index(image, data.images.size(), "image"));
  return check_index(event, data.events.size(), "event");
}

}  // namespace
}  // namespace locus::capi

using namespace locus;
using namespace locus::capi;

locus_status locus_get_info(const locus_profile* profile, locus_info* info) {
  return with_tables(profile, [&](const Profile& data) {
    return fill(info, {.sample_count = data.samples.size(),
                       .recording_count = count_of(data.recordings),
                       .event_count = count_of(data.events),
                       .process_count = count_of(data.processes),
                       .thread_count = count_of(data.threads),
                       .image_count = count_of(data.images),
                       .mapping_count = profile->mappings.count(),
                       .stack_count = count_of(data.stacks),
                       .location_count = count_of(data.locations),
                       .format_version = data.format_version});
  });
}

locus_status locus_get_recording(const locus_profile* profile, uint32_t index, locus_recording* recording) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_index(index, data.recordings.size(), "recording"));
    const auto& row = data.recordings[index];
    return fill(recording, {.engine = row.engine.c_str(),
                            .recorder_version = row.recorder_version.c_str(),
                            .host = row.host.c_str(),
                            .kernel_release = row.kernel_release.c_str(),
                            .arch = row.arch.c_str(),
                            .target = row.target.c_str(),
                            .call_graph = row.call_graph.c_str(),
                            .notes = profile->notes[index].data(),
                            .note_count = count_of(row.notes),
                            .cpu_count = row.cpus,
                            .start_unix_ns = row.start_unix_ns,
                            .duration_ns = row.counters.duration_ns,
                            .lost_samples = row.counters.lost,
                            .lost_records = row.counters.lost_records,
                            .throttles = row.counters.throttles,
                            .outside_samples = row.counters.outside,
                            .unsampled_ns = row.counters.unsampled_ns,
                            .is_finished = row.finished,
                            .labels = profile->labels[index].data(),
                            .label_count = count_of(row.labels),
                            .part = row.part,
                            .series = row.series.c_str(),
                            .begin_ns = row.begin_ns});
  });
}

locus_status locus_get_event(const locus_profile* profile, uint32_t index, locus_event* event) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_index(index, data.events.size(), "event"));
    const auto& row = data.events[index];
    const query::Amount& total = profile->histograms.total(index);
    return fill(event, {.name = profile->metrics.metrics[profile->metrics.of_event[index]].name.c_str(),
                        .period = row.period,
                        .frequency = row.frequency,
                        .samples = total.samples,
                        .weight = total.weight,
                        .is_time = row.unit == profile::Unit::nanoseconds,
                        .unit = static_cast<uint64_t>(row.unit),
                        .is_interval = row.is_interval});
  });
}

locus_status locus_get_process(const locus_profile* profile, uint32_t index, locus_process* process) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_index(index, data.processes.size(), "process"));
    const auto& row = data.processes[index];
    return fill(process, {.recording = row.recording,
                          .pid = row.pid,
                          .ns_pid = row.inner_pid,
                          .parent_pid = row.parent_pid,
                          .name = row.name.c_str(),
                          .arguments = profile->commands[index].data(),
                          .argument_count = count_of(row.command),
                          .cgroup = row.cgroup.c_str(),
                          .container = row.container.c_str(),
                          .start_ns = row.start_ns,
                          .end_ns = row.end_ns});
  });
}

locus_status locus_get_thread(const locus_profile* profile, uint32_t index, locus_thread* thread) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_index(index, data.threads.size(), "thread"));
    const auto& row = data.threads[index];
    return fill(thread,
                {.process = row.process, .tid = row.tid, .comm = row.comm.c_str(), .name = row.name.c_str()});
  });
}

locus_status locus_get_image(const locus_profile* profile, uint32_t index, locus_image* image) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_index(index, data.images.size(), "image"));
    const auto& row = data.images[index];
    return fill(image, {.path = row.path.c_str(),
                        .build_id = row.build_id.c_str(),
                        .content_id = row.content_id.c_str(),
                        .arch = row.arch.c_str(),
                        .problem = row.problem.c_str(),
                        .kind = static_cast<locus_image_kind>(row.kind),
                        .segment_count = count_of(row.segments)});
  });
}

locus_status locus_get_segment(const locus_profile* profile, uint32_t image, uint32_t index,
                               locus_segment* segment) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_index(image, data.images.size(), "image"));
    LOCUS_CHECK(check_index(index, data.images[image].segments.size(), "segment"));
    const Segment& row = data.images[image].segments[index];
    return fill(segment, {.offset = row.offset.value,
                          .vma = row.vma.value,
                          .file_size = row.file_size,
                          .memory_size = row.memory_size,
                          .flags = row.flags});
  });
}

locus_status locus_get_mapping(const locus_profile* profile, uint32_t index, locus_mapping* mapping) {
  return with_tables(profile, [&](const Profile& /*data*/) {
    LOCUS_CHECK(check_index(index, profile->mappings.count(), "mapping"));
    const auto row = profile->mappings.at(index);
    return fill(mapping, {.process = row.process,
                          .image = row.image,
                          .address = row.start.value,
                          .length = row.length,
                          .offset = row.offset.value,
                          .start_ns = row.start_ns,
                          .end_ns = row.end_ns});
  });
}

locus_status locus_get_histogram(const locus_profile* profile, uint32_t image, uint32_t event,
                                 locus_histogram* histogram) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_histogram(data, image, event));
    const Histogram& row = profile->histograms.of(image, event);
    return fill(
        histogram,
        {.samples = row.amount.samples, .weight = row.amount.weight, .bin_count = count_of(row.bins)});
  });
}

locus_status locus_get_bin(const locus_profile* profile, uint32_t image, uint32_t event, uint32_t index,
                           locus_bin* bin) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_histogram(data, image, event));
    const std::vector<Bin>& bins = profile->histograms.of(image, event).bins;
    LOCUS_CHECK(check_index(index, bins.size(), "bin"));
    const Bin& row = bins[index];
    const std::optional<Vma> vma = to_vma(data.images[image].segments, row.offset);
    return fill(bin, {.offset = row.offset.value,
                      .vma = vma.value_or(Vma()).value,
                      .samples = row.amount.samples,
                      .weight = row.amount.weight,
                      .location = row.location,
                      .has_vma = vma.has_value()});
  });
}

locus_status locus_get_sample(const locus_profile* profile, uint64_t index, locus_sample* sample) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_index(index, data.samples.size(), "sample"));
    const auto& row = data.samples[static_cast<size_t>(index)];
    return fill(sample, {.time_ns = row.time_ns,
                         .period = row.period,
                         .event = row.event,
                         .process = data.threads[row.thread].process,
                         .thread = row.thread,
                         .cpu = row.cpu,
                         .stack = row.stack,
                         .stack_end = static_cast<locus_stack_end>(row.end)});
  });
}

locus_status locus_get_stack(const locus_profile* profile, uint32_t index, locus_stack* stack) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_index(index, data.stacks.size(), "stack"));
    return fill(stack, {.location = data.stacks[index].location, .caller = data.stacks[index].caller});
  });
}

locus_status locus_get_location(const locus_profile* profile, uint32_t index, locus_location* location) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_index(index, data.locations.size(), "location"));
    const auto& row = data.locations[index];
    const std::optional<Vma> vma = data.vma_of(row);
    const std::string& language = data.languages[row.language];
    const bool is_other_language = query::name_of(row.kind, language) == "managed";
    return fill(location,
                {.offset = row.offset.value,
                 .vma = vma.value_or(Vma()).value,
                 .image = row.image,
                 .frame_count = row.frame_count,
                 .kind = is_other_language ? LOCUS_CODE_MANAGED : static_cast<locus_code_kind>(row.kind),
                 .has_vma = vma.has_value(),
                 .is_return_address = row.is_return_address,
                 .language = language.c_str()});
  });
}

locus_status locus_get_frame(const locus_profile* profile, uint32_t location, uint32_t index,
                             locus_frame* frame) {
  return with_tables(profile, [&](const Profile& data) {
    LOCUS_CHECK(check_index(location, data.locations.size(), "location"));
    const auto frames = data.frames_of(data.locations[location]);
    LOCUS_CHECK(check_index(index, frames.size(), "frame"));
    const auto& row = frames[index];
    const auto& function = data.functions[row.function];
    return fill(frame, {.function = data.strings[function.name].c_str(),
                        .file = data.strings[row.file].c_str(),
                        .function_offset = function.start.value_or(FileOffset()).value,
                        .line = row.line,
                        .execution = static_cast<locus_execution>(row.execution),
                        .has_function_offset = function.start.has_value(),
                        .is_inlined = index + 1 < frames.size(),
                        .is_synthetic = function.synthetic});
  });
}
