#include "host/event_names.h"

#include <fnmatch.h>
#include <linux/perf_event.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "host/event_catalog.h"
#include "host/event_pfm.h"
#include "host/event_sysfs.h"
#include "host/machine.h"
#include "host/probes.h"

namespace locus::host {
namespace {

using EventSpecs = std::vector<EventSpec>;

// A comma between slashes separates the terms of one event, and one between braces the members of a group. A
// probe may have paths and parameters.
std::vector<std::string_view> split_event_list(std::string_view list) {
  std::vector<std::string_view> events;
  bool in_terms = false;
  bool in_group = false;
  size_t start = 0;
  for (size_t at = 0; at <= list.size(); ++at) {
    if (at < list.size() && list[at] == '/' && !is_probe(trim(list.substr(start, at - start))))
      in_terms = !in_terms;
    if (at < list.size() && std::string_view("{}()").find(list[at]) != std::string_view::npos)
      in_group = list[at] == '{' || list[at] == '(';
    if (at < list.size() && (in_terms || in_group || list[at] != ',')) continue;
    const std::string_view event = trim(list.substr(start, at - start));
    if (!event.empty()) events.push_back(event);
    start = at + 1;
  }
  return events;
}

bool are_modifiers(std::string_view text) {
  return text.find_first_not_of(":ukp") == std::string_view::npos &&
         std::count(text.begin(), text.end(), 'p') <= 3;
}

Failure unknown_modifier(std::string_view text) {
  return fail(
      "unknown modifier in the event '{}': use :u for user code, :k for the kernel, or :p to :ppp for "
      "precision",
      text);
}

// Where the modifiers start, or the length if there are none.
size_t find_modifiers(std::string_view text) {
  if (const size_t slash = text.find('/'); slash != std::string_view::npos)
    return std::min(text.find('/', slash + 1), text.size() - 1) + 1;
  size_t colon = text.find(':');
  while (colon != std::string_view::npos && !are_modifiers(text.substr(colon)))
    colon = text.find(':', colon + 1);
  return std::min(colon, text.size());
}

void apply_modifiers(std::string_view modifiers, EventSpec& event) {
  event.name += modifiers;
  event.precision = static_cast<uint8_t>(std::count(modifiers.begin(), modifiers.end(), 'p'));
  if (modifiers.find_first_of("uk") == std::string_view::npos) return;
  event.user = modifiers.find('u') != std::string_view::npos;
  event.kernel = modifiers.find('k') != std::string_view::npos;
}

std::optional<EventSpec> find_generic_or_raw(std::string_view name) {
  for (EventSpec& event : generic_events()) {
    if (event.name == name) return std::move(event);
  }
  const auto code = name.starts_with('r') ? parse_number(name.substr(1), 16) : std::nullopt;
  if (!code) return std::nullopt;
  return EventSpec{std::string(name), PERF_TYPE_RAW, *code};
}

Result<EventSpecs> find_tracepoints(const std::string& pattern, const EventSources& sources) {
  EventSpecs events;
  const auto directory = tracepoint_directory(sources);
  if (!directory) return events;
  for (const std::string& name : list_tracepoints(*directory)) {
    if (fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
    std::string path = name;
    path[path.find(':')] = '/';
    LOCUS_ASSIGN(const std::string text, read_file(fmt::format("{}/{}/id", *directory, path)));
    const auto id = parse_number(trim(text));
    if (!id) return fail("the tracepoint '{}' has no valid ID", name);
    // With the kernel left out for want of permission, it would silently count nothing.
    events.push_back(
        {.name = name, .type = PERF_TYPE_TRACEPOINT, .config = *id, .user = true, .kernel = true});
  }
  return events;
}

Failure unknown_event(std::string_view name, const EventSources& sources) {
  const EventCatalog catalog = list_events(sources);
  std::vector<std::string> names;
  for (const ListedEvent& event : catalog.events) {
    names.push_back(event.name);
    if (event.kind == EventKind::libpfm) names.push_back(event.name.substr(event.name.find("::") + 2));
  }
  std::string gaps;
  if (name.find_first_of(":._") != std::string_view::npos) {
    for (const std::string& gap : catalog.gaps) gaps += "\nNote that " + gap;
  }
  return fail("unknown event '{}'\nThe nearest name is '{}'; 'locus events' lists them all{}", name,
              nearest_name(name, names), gaps);
}

// The cheaper sources go first, so that libpfm4 is loaded only for its own names and for mistakes.
Result<EventSpecs> find_events(const std::string& name, const EventSources& sources) {
  const auto alone = [](EventSpec event) { return EventSpecs{std::move(event)}; };
  if (name.find('/') != std::string::npos) return parse_sysfs_event(name, sources.devices).map(alone);
  if (auto event = find_generic_or_raw(name)) return alone(std::move(*event));
  if (const size_t colon = name.find(':'); colon != std::string::npos) {
    if (find_generic_or_raw(name.substr(0, colon))) return unknown_modifier(name);
    auto tracepoints = find_tracepoints(name, sources);
    if (!tracepoints || !tracepoints->empty()) return tracepoints;
  }
  LOCUS_ASSIGN(EventSpecs events, find_sysfs_events(name, sources.devices));
  if (!events.empty()) return events;
  LOCUS_ASSIGN(std::optional<EventSpec> event, find_pfm_event(name));
  // libpfm4's names are in capitals, or have "::".
  if (!event && name.find(':') != std::string::npos && name.find("::") == std::string::npos &&
      std::islower(static_cast<unsigned char>(name[0])) != 0) {
    if (const auto directory = tracepoint_directory(sources); !directory)
      return fail("cannot look up the event '{}': {}", name, directory.error().message);
  }
  if (!event) return unknown_event(name, sources);
  read_pmu_cpus(sources.devices, *event);
  return alone(std::move(*event));
}

Result<void> add_events(std::string_view text, std::string_view group_modifiers, uint32_t group,
                        const EventSources& sources, EventSpecs& events) {
  if (is_probe(text)) {
    LOCUS_ASSIGN(events.emplace_back(), make_probe(text));
    events.back().group = group;
    return {};
  }
  const size_t end = find_modifiers(text);
  std::string modifiers(text.substr(end));
  modifiers +=
      modifiers.empty() ? group_modifiers : group_modifiers.substr(group_modifiers.starts_with(':') ? 1 : 0);
  if (!are_modifiers(modifiers)) return unknown_modifier(std::string(text.substr(0, end)) + modifiers);
  LOCUS_ASSIGN(EventSpecs found, find_events(std::string(text.substr(0, end)), sources));
  for (EventSpec& event : found) {
    apply_modifiers(modifiers, event);
    event.group = group;
    const auto is_same = [&](const EventSpec& other) {
      return other.name == event.name && other.group == group;
    };
    if (std::ranges::none_of(events, is_same)) events.push_back(std::move(event));
  }
  return {};
}

}  // namespace

bool EventSpec::is_clock() const {
  return type == PERF_TYPE_SOFTWARE &&
         (config == PERF_COUNT_SW_CPU_CLOCK || config == PERF_COUNT_SW_TASK_CLOCK);
}

bool EventSpec::is_generic_hardware() const {
  return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
}

bool EventSpec::is_for_any_core() const {
  return is_generic_hardware() || (type == PERF_TYPE_RAW && cpus.empty());
}

bool EventSpec::is_only_in_kernel() const {
  return type == PERF_TYPE_SOFTWARE &&
         (config == PERF_COUNT_SW_CONTEXT_SWITCHES || config == PERF_COUNT_SW_CPU_MIGRATIONS);
}

Result<std::vector<EventSpec>> parse_events(const std::vector<std::string>& arguments,
                                            const EventSources& sources) {
  EventSpecs events;
  uint32_t groups = 0;
  for (const std::string& argument : arguments) {
    for (const std::string_view text : split_event_list(argument)) {
      if (text.find_first_of("{}") == std::string_view::npos) {
        LOCUS_TRY(add_events(text, "", 0, sources, events));
        continue;
      }
      const size_t close = text.find_first_of("{}", 1);
      if (!text.starts_with('{') || close == std::string_view::npos || text[close] != '}')
        return fail("the group '{}' should read {{EVENT,EVENT,...}}", text);
      ++groups;
      for (const std::string_view member : split_event_list(text.substr(1, close - 1)))
        LOCUS_TRY(add_events(member, text.substr(close + 1), groups, sources, events));
    }
  }
  if (events.empty()) return fail("an event's name is missing");
  return events;
}

void select_event(const EventSpec& event, bool kernel_allowed, perf_event_attr& attr) {
  attr.type = event.type;
  attr.config = event.config;
  attr.config1 = event.config1;
  attr.config2 = event.config2;
  attr.bp_type = event.breakpoint_type;
  attr.exclude_user = event.kernel && !event.user;
  attr.exclude_kernel = !event.kernel && (event.user || !kernel_allowed);
  // Some PMUs refuse any exclusion, so none is set that is not needed.
  attr.exclude_hv = attr.exclude_kernel | attr.exclude_user;
}

std::vector<CoreType> hybrid_core_types(const std::string& devices) {
  std::vector<CoreType> types;
  for (const std::string& name : list_directory(devices).value_or(std::vector<std::string>())) {
    // Only the PMU of a kind of core has a "cpus" file; others have "cpumask".
    const auto cpus = read_file(fmt::format("{}/{}/cpus", devices, name));
    if (!cpus) continue;
    const auto type =
        parse_number<uint32_t>(trim(read_file(fmt::format("{}/{}/type", devices, name)).value_or("")));
    if (type) types.push_back({*type, parse_cpu_list(*cpus)});
  }
  if (types.size() < 2) types.clear();
  return types;
}

const CoreType* core_type_of(int cpu, const std::vector<CoreType>& core_types) {
  const auto found = std::ranges::find_if(
      core_types, [&](const CoreType& type) { return std::ranges::count(type.cpus, cpu) > 0; });
  return found == core_types.end() ? nullptr : &*found;
}

void select_core_type(const CoreType& core_type, perf_event_attr& attr) {
  if (attr.type == PERF_TYPE_RAW) {
    attr.type = core_type.pmu_type;
  } else {
    attr.config |= uint64_t{core_type.pmu_type} << 32U;
  }
}

}  // namespace locus::host
