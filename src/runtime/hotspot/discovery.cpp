// There are three sources, and each fills in only what the ones before it left open: the JVM's memory,
// its hsperfdata counters, and its command line. Yama can deny the first, and a flag remove the second.
#include "runtime/hotspot/discovery.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "elf/elf_file.h"
#include "process/mapped_file.h"
#include "runtime/hotspot/hotspot_runtime.h"
#include "runtime/hotspot/jvm_library.h"
#include "runtime/hotspot/launcher.h"
#include "runtime/hotspot/perf_counters.h"

namespace locus::runtime::hotspot {
namespace {

using process::MapsEntry;

constexpr size_t kLongestCommand = 4096;
constexpr size_t kLargestSmallFile = size_t{2} << 20U;

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string_view without_suffix(std::string_view text, std::string_view suffix) {
  if (text.ends_with(suffix)) text.remove_suffix(suffix.size());
  return text;
}

std::string map_file_link(int32_t pid, const MapsEntry& mapping) {
  return fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, mapping.start.value, mapping.end.value);
}

// The very file that is mapped. It is read and never mapped here, unless it is a library.
Result<UniqueFd> open_mapped_file(const JvmProcess& jvm, const MapsEntry& mapping) {
  const events::Map map = mapping.as_event({now_ns(), jvm.pid, jvm.pid});
  const std::string program = read_link(fmt::format("/proc/{}/exe", jvm.pid)).value_or("");
  process::Roots roots;
  process::MappedFiles files(roots);
  while (true) {
    auto mapped = files.open(map, {jvm.pid, map.time, program}, jvm.root.get());
    if (mapped) return std::move(mapped->file);
    if (mapped.error().code != EINPROGRESS || now_ns() > map.time + kFuseTimeout)
      return Failure(mapped.error());
    usleep(10'000);
  }
}

// The ID in ".../hsperfdata_USER/ID", or "".
std::string_view counters_id(std::string_view path) {
  path = without_suffix(path, " (deleted)");
  const std::string_view name = base_name(path);
  if (name.size() == path.size()) return {};
  if (!base_name(path.substr(0, path.size() - name.size() - 1)).starts_with("hsperfdata_")) return {};
  return without_suffix(name, "-disabled");
}

// A tool such as jstat also maps the files of other JVMs: by their PIDs, and not for writing.
const MapsEntry* find_own_counters(const JvmProcess& jvm, const std::vector<MapsEntry>& maps) {
  const MapsEntry* best = nullptr;
  for (const MapsEntry& mapping : maps) {
    const std::string_view id = counters_id(mapping.path);
    if (id == std::to_string(jvm.status.inner_pid)) return &mapping;
    constexpr size_t kLongestPid = 7;
    if (id.empty() || (id.size() <= kLongestPid && parse_number(id))) continue;
    struct stat link {};
    const bool writable =
        lstat(map_file_link(jvm.pid, mapping).c_str(), &link) == 0 && (link.st_mode & S_IWUSR) != 0;
    if (best == nullptr || writable) best = &mapping;
  }
  return best;
}

// The JVM's command is the class or jar and then its arguments, with nothing to mark a space in a path.
std::string main_of(std::string_view command, const LauncherArguments& launcher) {
  if (mentions(launcher.main, " ") && command.starts_with(launcher.main)) return launcher.main;
  return std::string(take_word(command));
}

void learn_from_memory(JvmProcess& jvm, const MapsEntry& code, const LauncherArguments& launcher) {
  const auto file = open_mapped_file(jvm, code);
  if (!file) return;
  const auto library = locate_jvm_library(
      {code.path, code.start, code.offset, elf::ElfFile::open(*file, code.path).value_or(nullptr)});
  if (!library) return;
  jvm.is_hotspot = library->find_symbol("gHotSpotVMStructs").has_value();
  if (library->arch == nullptr || library->arch->word_size != kWord) return;
  ProcessMemory memory(jvm.pid, code.start, is_jvm_library);
  const auto structs = VmStructs::read(memory, library->find_symbol);
  if (!structs) return;
  jvm.version = read_java_version(memory, *structs).text;
  const uint64_t command = structs->field("Arguments::_java_command").read(memory);
  jvm.main = main_of(memory.c_string(command, kLongestCommand).value_or(""), launcher);

  // The fifth Java thread starts after the one that handles signals.
  constexpr uint64_t kThreadsOnceStarted = 5;
  const uint64_t threads = structs->field("Threads::_number_of_threads").read(memory);
  auto flags = read_flags(memory, *structs, {"DisableAttachMechanism", "ReduceSignalUsage"});
  if (flags.size() != 2) return;
  jvm.settings = {.started = threads >= kThreadsOnceStarted,
                  .attach_disabled = flags["DisableAttachMechanism"],
                  .ignores_signals = flags["ReduceSignalUsage"]};
}

bool reduces_signal_usage(std::string_view options) {
  return mentions(options, "-Xrs") || mentions(options, "+ReduceSignalUsage");
}

void learn_from_counters(JvmProcess& jvm, const MapsEntry& mapping, const LauncherArguments& launcher) {
  const auto file = open_mapped_file(jvm, mapping);
  if (!file) return;
  PerfCounters counters =
      parse_perf_counters(as_bytes(read_all(file->get(), kLargestSmallFile).value_or("")));
  if (jvm.version.empty()) jvm.version = counters["java.property.java.version"];
  if (jvm.main.empty()) jvm.main = main_of(counters["sun.rt.javaCommand"], launcher);
  const std::string& capabilities = counters["sun.rt.jvmCapabilities"];
  if (jvm.settings || capabilities.empty()) return;
  jvm.settings = {
      .started = parse_number(counters["sun.rt.vmInitDoneTime"]).value_or(0) != 0,
      .attach_disabled = capabilities[0] != '1',
      .ignores_signals = reduces_signal_usage(counters["java.rt.vmArgs"] + counters["java.rt.vmFlags"])};
}

// From the file "release" of the JDK, two to four folders above its libjvm.so.
std::string version_of_installation(const JvmProcess& jvm, std::string path) {
  constexpr std::string_view kKey = "JAVA_VERSION=\"";
  if (path.ends_with(" (deleted)")) return {};
  for (int level = 0; level < 5 && mentions(path, "/"); ++level) {
    path.resize(path.rfind('/'));
    const auto file = open_within_reach(*jvm.root, jvm.user, path + "/release");
    const std::string text = file ? read_all(file->get(), kLargestSmallFile).value_or("") : "";
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with(kKey)) return std::string(without_suffix(line.substr(kKey.size()), "\""));
    }
  }
  return {};
}

void learn_from_launcher(JvmProcess& jvm, const LauncherArguments& launcher) {
  const std::string program = read_link(fmt::format("/proc/{}/exe", jvm.pid)).value_or("");
  if (base_name(without_suffix(program, " (deleted)")) != "java") return;
  if (jvm.main.empty()) jvm.main = launcher.main;
  if (jvm.settings || launcher.has_option_files) return;
  const auto environment = read_file(fmt::format("/proc/{}/environ", jvm.pid), kLargestSmallFile);
  if (!environment) return;
  std::string options = launcher.options;
  for (const std::string_view variable : split(*environment, '\0')) {
    const std::string_view name = variable.substr(0, variable.find('='));
    if (name != "JAVA_TOOL_OPTIONS" && name != "_JAVA_OPTIONS" && name != "JDK_JAVA_OPTIONS") continue;
    if (mentions(variable, "@") || mentions(variable, "-XX:Flags=") || mentions(variable, "VMOptionsFile"))
      return;
    options += variable;
  }
  const std::vector<int32_t> threads = process::list_threads(jvm.pid);
  // Java 8 does not name its threads, but neither does it catch SIGQUIT before it is ready.
  const bool started =
      jvm.version.starts_with("1.8") || std::any_of(threads.begin(), threads.end(), [](int32_t tid) {
        const auto status = process::read_status(tid);
        return status && status->name == "Service Thread";
      });
  jvm.settings = {.started = started,
                  .attach_disabled = mentions(options, "+DisableAttachMechanism"),
                  .ignores_signals = reduces_signal_usage(options)};
}

}  // namespace

Result<JvmProcess> inspect_jvm(int32_t pid) {
  JvmProcess jvm{.pid = pid};
  auto handle = open_file(fmt::format("/proc/{}", pid), O_RDONLY | O_DIRECTORY);
  if (!handle) return fail("there is no process {}", pid);
  jvm.handle = std::move(*handle);
  const auto maps = process::read_maps(pid);
  if (!maps) {
    errno = maps.error().code;
    return fail_errno("cannot look at process {} (only its user and root can)", pid);
  }
  // Its code, if that has been mapped yet.
  const MapsEntry* library = nullptr;
  for (const MapsEntry& mapping : *maps) {
    if (is_jvm_library(mapping.path) && (library == nullptr || !library->executable)) library = &mapping;
  }
  if (library == nullptr) return fail("process {} is not a JVM: it has not loaded libjvm.so", pid);
  LOCUS_ASSIGN(jvm.status, process::read_status(pid));
  if (jvm.status.tgid != pid) return fail("{} is a thread of process {}", pid, jvm.status.tgid);
  LOCUS_ASSIGN(jvm.root, RootDir::open(fmt::format("/proc/{}/root", pid)));
  LOCUS_ASSIGN(jvm.user, process::read_credentials(pid));
  // All of the above was read by PID.
  if (faccessat(jvm.handle.get(), "stat", F_OK, 0) != 0) return fail("process {} has ended", pid);
  jvm.cgroup = process::read_cgroups(pid).value_or(process::CgroupInfo{});

  const MapsEntry* counters = find_own_counters(jvm, *maps);
  jvm.id =
      counters != nullptr ? std::string(counters_id(counters->path)) : std::to_string(jvm.status.inner_pid);
  const LauncherArguments launcher =
      parse_launcher_arguments(process::read_command_line(pid).value_or(std::vector<std::string>{}));
  learn_from_memory(jvm, *library, launcher);
  if (counters != nullptr) learn_from_counters(jvm, *counters, launcher);
  if (jvm.version.empty()) jvm.version = version_of_installation(jvm, library->path);
  learn_from_launcher(jvm, launcher);
  return jvm;
}

size_t for_each_jvm(const std::function<void(const JvmProcess&)>& found) {
  size_t denied = 0;
  for (const int32_t pid : process::list_processes()) {
    const auto jvm = inspect_jvm(pid);
    if (jvm) {
      found(*jvm);
    } else if (jvm.error().code == EACCES || jvm.error().code == EPERM) {
      const auto status = process::read_status(pid);
      if (status && status->name == "java") ++denied;
    }
  }
  return denied;
}

}  // namespace locus::runtime::hotspot
