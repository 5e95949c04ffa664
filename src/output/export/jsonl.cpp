// One sample a line. The text of each thread and location is made once, and then only copied.
#include "output/export/exports.h"
#include "output/json.h"
#include "output/summary.h"
#include "query/metric.h"
#include "query/symbols.h"
#include "query/waits.h"

namespace locus::output {
namespace {

std::string address_members(const profile::Profile& profile, const profile::Location& location) {
  const std::string& language = profile.languages[location.language];
  const std::string kind = fmt::format(
      R"("kind":"{}","language":{})", query::name_of(location.kind, language), json_string_or_null(language));
  if (location.image == profile::kNone) {
    return fmt::format(R"({},"image":null,"offset":null,"vma":null,"address":"{:#x}")", kind,
                       location.offset.value);
  }
  const std::optional<Vma> vma = profile.vma_of(location);
  return fmt::format(R"({},"image":{},"offset":"{:#x}","vma":{})", kind,
                     json_string(profile.images[location.image].path), location.offset.value,
                     vma ? fmt::format("\"{:#x}\"", vma->value) : "null");
}

std::string frame_objects(const profile::Profile& profile, const profile::Location& location) {
  const std::string address = address_members(profile, location);
  if (location.frame_count == 0) {
    return fmt::format(R"({{{},"function":null,"file":null,"line":null,"inlined":false}})", address);
  }
  std::string json;
  for (const profile::SourceFrame& frame : profile.frames_of(location)) {
    const profile::Function& function = profile.functions[frame.function];
    const bool inlined = &frame != &profile.frames_of(location).back();
    json += fmt::format(R"({{{},"function":{},"file":{},"line":{},"inlined":{})", address,
                        json_string_or_null(profile.strings[function.name]),
                        json_string_or_null(profile.strings[frame.file]),
                        frame.line != 0 ? std::to_string(frame.line) : "null", inlined);
    if (function.synthetic) json += R"(,"synthetic":true)";
    if (frame.execution == profile::Execution::interpreted) json += R"(,"execution":"interpreted")";
    if (frame.execution == profile::Execution::compiled) json += R"(,"execution":"compiled")";
    json += inlined ? "}," : "}";
  }
  return json;
}

std::string thread_members(const profile::Profile& profile, const profile::Thread& thread) {
  const profile::Process& process = profile.processes[thread.process];
  std::string json = fmt::format(R"("pid":{},"tid":{},"comm":{})", process.pid, thread.tid,
                                 json_string_or_null(thread.comm));
  if (!thread.name.empty()) json += R"(,"thread_name":)" + json_string(thread.name);
  if (process.inner_pid != 0 && process.inner_pid != process.pid)
    json += fmt::format(R"(,"ns_pid":{})", process.inner_pid);
  if (!process.container.empty()) json += R"(,"container":)" + json_string(process.container);
  if (const profile::Recording& recording = profile.recordings[process.recording]; !recording.labels.empty())
    json += R"(,"labels":)" + json_labels(recording);
  if (profile.recordings.size() > 1) {
    json += fmt::format(R"(,"recording":{},"host":{})", process.recording,
                        json_string_or_null(profile.recordings[process.recording].host));
  }
  return json;
}

std::string attribute_members(const profile::Profile& profile, const profile::SampleDetails& details) {
  std::string json;
  for (const profile::Attribute& attribute : profile.attributes_of(details)) {
    json += fmt::format("{}{}:{}", json.empty() ? "" : ",", json_string(profile.strings[attribute.key]),
                        attribute.text == profile::kNone ? std::to_string(attribute.number)
                                                         : json_string(profile.strings[attribute.text]));
  }
  return json;
}

}  // namespace

Result<void> export_jsonl(const profile::Profile& profile, const ExportOptions& /*options*/, Sink& out) {
  const query::MetricTable table = query::find_metrics(profile);
  std::vector<std::string> events;
  events.reserve(table.of_event.size());
  for (const uint32_t metric : table.of_event) events.push_back(json_string(table.metrics[metric].name));
  std::vector<std::string> threads(profile.threads.size());
  std::vector<std::string> locations(profile.locations.size());
  const auto write_frames = [&](profile::StackId leaf) {
    for (profile::StackId at = leaf; at != profile::kNone; at = profile.stacks[at].caller) {
      const profile::LocationId id = profile.stacks[at].location;
      if (locations[id].empty()) locations[id] = frame_objects(profile, profile.locations[id]);
      if (at != leaf) out.write(",");
      out.write(locations[id]);
    }
    out.write("]");
  };
  const auto write_wait = [&](const profile::Wait& wait, const profile::SampleDetails& details) {
    out.print(R"(,"wait":{{"reason":"{}","length_ns":{},"runnable_ns":{},"object":{},"symbol":{},"waker":)",
              query::name_of(wait.reason),
              profile.is_summed_by_server() ? "null" : std::to_string(wait.length_ns),
              wait.runnable_ns ? std::to_string(*wait.runnable_ns) : "null",
              wait.object != 0 ? fmt::format("\"{:#x}\"", wait.object) : "null",
              json_string_or_null(profile.strings[wait.object_name]));
    if (wait.waker == profile::WakerKind::unknown) return out.write("null}");
    out.print(R"({{"kind":"{}",{},"frames":[)", query::name_of(wait.waker),
              details.second_thread == profile::kNone
                  ? R"("pid":null,"tid":null)"
                  : thread_members(profile, profile.threads[details.second_thread]));
    write_frames(details.second_stack);
    out.write("}}");
  };
  const auto write_details = [&](const profile::SampleDetails& details) {
    if (details.wait) return write_wait(*details.wait, details);
    if (details.block)
      out.print(R"(,"size":{},"type":{})", details.block->size,
                json_string_or_null(profile.strings[details.block->type]));
    if (details.attribute_count > 0)
      out.print(R"(,"attributes":{{{}}})", attribute_members(profile, details));
    if (details.second_stack == profile::kNone && details.second_thread == profile::kNone) return;
    out.write(R"(,"second_stack":{)");
    if (details.second_thread != profile::kNone)
      out.print("{},", thread_members(profile, profile.threads[details.second_thread]));
    out.write(R"("frames":[)");
    write_frames(details.second_stack);
    out.write("}");
  };
  for (const profile::Sample& sample : profile.samples) {
    std::string& thread = threads[sample.thread];
    if (thread.empty()) thread = thread_members(profile, profile.threads[sample.thread]);
    out.print(R"({{"time_ns":{},{},"cpu":{},"event":{},"period":{},"stack":"{}","frames":[)", sample.time_ns,
              thread, sample.cpu == profile::kNone ? "null" : std::to_string(sample.cpu),
              events[sample.event], sample.period, name_of(sample.end));
    write_frames(sample.stack);
    if (profile.is_summed_by_server()) out.print(R"(,"count":{})", sample.count);
    if (sample.details != profile::kNone) write_details(profile.details[sample.details]);
    out.write("}\n");
  }
  return {};
}

}  // namespace locus::output
