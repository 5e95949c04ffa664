#include "output/report/fields.h"

#include <algorithm>

#include "query/commands.h"
#include "query/heap.h"
#include "query/packages.h"
#include "query/waits.h"

namespace locus::output {
namespace {

std::vector<Field> fields_of_key(query::Key key) {
  using enum Field;
  switch (key) {
    case query::Key::function:
      return {function, image, kind};
    case query::Key::image:
      return {image};
    case query::Key::line:
      return {file, line, function, image, kind};
    case query::Key::file:
      return {file};
    case query::Key::directory:
      return {directory};
    case query::Key::package:
      return {package};
    case query::Key::language:
      return {language};
    case query::Key::time:
      return {time_ns};
    case query::Key::address:
      return {image, offset, vma, function, kind};
    case query::Key::comm:
      return {comm};
    case query::Key::process:
      return {pid, process, command};
    case query::Key::thread:
      return {pid, tid, comm, thread_name};
    case query::Key::cpu:
      return {cpu};
    case query::Key::container:
      return {container};
    case query::Key::host:
      return {host};
    case query::Key::label:
      return {label};
    case query::Key::type:
      return {type};
    case query::Key::wait:
      return {wait};
    case query::Key::lock:
      return {lock, object};
    case query::Key::waker:
      return {waker};
  }
  return {};
}

std::string task_value(Field field, const query::Grouping& grouping, const query::TaskGroup& task) {
  const profile::Profile& profile = grouping.profile();
  const profile::Thread& thread = profile.threads[task.thread];
  const profile::Process& process = profile.processes[thread.process];
  switch (field) {
    case Field::time_ns:
      return std::to_string(task.time_ns);
    case Field::host:
      return profile.recordings[process.recording].host;
    case Field::label:
      return grouping.labels_of(process.recording);
    case Field::container:
      return process.container;
    case Field::pid:
      return profile.is_summed_by_server() ? "" : std::to_string(process.pid);
    case Field::process:
      return process.name;
    case Field::tid:
      return std::to_string(thread.tid);
    case Field::thread_name:
      return thread.name;
    case Field::comm:
      return thread.comm;
    case Field::cpu:
      return task.cpu == profile::kNone ? "" : std::to_string(task.cpu);
    case Field::type:
      return std::string(query::type_of(profile, *task.example));
    case Field::wait:
      return std::string(grouping.wait_labels().reason(*task.example));
    case Field::lock:
      return std::string(grouping.wait_labels().lock(*task.example));
    case Field::waker:
      return std::string(grouping.wait_labels().waker(*task.example));
    case Field::object: {
      const profile::Wait* wait = query::wait_of(profile, *task.example);
      return wait != nullptr && wait->object != 0 ? fmt::format("{:#x}", wait->object) : "";
    }
    default:
      return query::command_line(process);
  }
}

std::string frame_value(Field field, const query::Grouping& grouping, const query::FrameGroup& frame) {
  const profile::Profile& profile = grouping.profile();
  const query::Symbols& symbols = grouping.symbols();
  if (field == Field::kind) return std::string(symbols.kind_name(frame.symbol));
  if (field == Field::package) return query::package_of(symbols, frame.symbol, profile.strings[frame.file]);
  if (frame.location == profile::kNone) return "";
  const profile::Location& location = profile.locations[frame.location];
  const std::optional<Vma> vma = field == Field::vma ? profile.vma_of(location) : std::nullopt;
  switch (field) {
    case Field::image:
      if (location.image == profile::kNone) return "";
      return grouping.has(query::Key::address) ? profile.images[location.image].path
                                               : std::string(symbols.home(frame.symbol));
    case Field::offset:
      return fmt::format("{:#x}", location.offset.value);
    case Field::vma:
      return vma ? fmt::format("{:#x}", vma->value) : "";
    case Field::file:
      return profile.strings[frame.file];
    case Field::directory:
      return query::directory_of(symbols, frame.symbol, profile.strings[frame.file]);
    case Field::language:
      return std::string(symbols.language(frame.symbol));
    case Field::line:
      return frame.line == 0 ? "" : std::to_string(frame.line);
    default:
      return symbols[frame.symbol].name.empty() ? "" : symbols.label(frame.symbol);
  }
}

}  // namespace

std::string_view name_of(Field field) {
  constexpr std::array<std::string_view, 26> kNames = {
      "time_ns", "host", "label", "container", "pid",     "process",  "command", "tid",     "thread_name",
      "comm",    "cpu",  "type",  "wait",      "object",  "lock",     "waker",   "image",   "offset",
      "vma",     "file", "line",  "directory", "package", "language", "kind",    "function"};
  return kNames[static_cast<size_t>(field)];
}

std::vector<Field> fields_of(const query::Grouping& grouping) {
  std::vector<Field> fields;
  const std::vector<profile::Recording>& recordings = grouping.profile().recordings;
  const auto is_elsewhere = [&](const profile::Recording& each) {
    return each.host != recordings.front().host;
  };
  if ((grouping.has(query::Key::process) || grouping.has(query::Key::thread)) &&
      std::any_of(recordings.begin(), recordings.end(), is_elsewhere)) {
    fields.push_back(Field::host);
  }
  for (const query::Key key : grouping.keys()) {
    for (const Field field : fields_of_key(key)) {
      if (std::find(fields.begin(), fields.end(), field) == fields.end()) fields.push_back(field);
    }
  }
  return fields;
}

std::string value_of(Field field, const query::Grouping& grouping, const query::Row& row) {
  if (!describes_frame(field)) return task_value(field, grouping, grouping.tasks()[row.task]);
  return row.frame == profile::kNone ? "" : frame_value(field, grouping, grouping.frames()[row.frame]);
}

}  // namespace locus::output
