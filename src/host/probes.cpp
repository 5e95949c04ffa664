#include "host/probes.h"

#include <cxxabi.h>
#include <elf.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <unistd.h>

#include <set>

#include "base/text.h"
#include "elf/symbols.h"
#include "host/event_catalog.h"
#include "host/probe_definition.h"

namespace locus::host {
namespace {

// As given; or for a bare name, a program or a library of that name.
std::string find_probed_file(const std::string& name) {
  if (name.find('/') != std::string::npos || access(name.c_str(), F_OK) == 0) return name;
  const char* path = std::getenv("PATH");
  std::vector<std::string> patterns;
  for (const std::string_view directory : split(path != nullptr ? path : "", ':'))
    patterns.push_back(fmt::format("{}/{}", directory, name));
  for (const char* directory : {"/usr/lib/*-linux-*", "/usr/lib64", "/usr/lib"}) {
    for (const char* suffix : {"", ".so.[0-9]*"})
      patterns.push_back(fmt::format("{}/{}{}", directory, name, suffix));
  }
  for (const std::string& pattern : patterns) {
    glob_t matches{};
    glob(pattern.c_str(), 0, nullptr, &matches);
    const std::vector<std::string> found(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    globfree(&matches);
    for (const std::string& each : found) {
      if (const auto file = elf::ElfFile::open(each); file && (*file)->arch() == &arch::native()) return each;
    }
  }
  return name;
}

// A C++ function goes by its name too, with its parameters or without.
bool is_called(std::string_view symbol, std::string_view function) {
  if (symbol == function) return true;
  const std::string_view last_part =
      function.substr(0, function.find('(')).substr(function.substr(0, function.find('(')).rfind(':') + 1);
  if (!symbol.starts_with("_Z") || symbol.find(last_part) == std::string_view::npos) return false;
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(std::string(symbol).c_str(), nullptr, nullptr, nullptr), std::free);
  const std::string_view name = text ? text.get() : "";
  // Rust adds a hash.
  return name == function ||
         (name.starts_with(function) && !name.ends_with(']') &&
          (name[function.size()] == '(' || name.substr(function.size()).starts_with("::h")));
}

// Places are as the kernel takes them: an offset in the file, and perhaps that of a semaphore.
Result<std::set<std::string>> find_function(const elf::ElfFile& file, std::string_view function) {
  std::set<std::string> places;
  std::vector<std::string> names;
  for (const elf::SymbolList& list : {elf::SymbolList::full(file), elf::SymbolList::dynamic(file)}) {
    for (size_t index = 0; index < list.size(); ++index) {
      const elf::Symbol symbol = list[index];
      if ((symbol.type != STT_FUNC && symbol.type != STT_GNU_IFUNC) || symbol.section == SHN_UNDEF) continue;
      constexpr size_t kMostSuggestions = 50'000;
      if (names.size() < kMostSuggestions) names.emplace_back(list.name(symbol));
      if (!is_called(list.name(symbol), function)) continue;
      if (symbol.type == STT_GNU_IFUNC)
        return fail(
            "{} only chooses among several versions, for the CPU at hand\nProbe the one that a profile shows",
            function);
      if (const auto offset = to_offset(file.segments(), symbol.vma))
        places.insert(fmt::format("{:#x}", offset->value));
    }
  }
  if (places.empty())
    return fail("{} has no function '{}'\nThe nearest symbol is '{}'; an inlined function has none",
                file.name(), function, printable(nearest_name(function, names)));
  return places;
}

// The notes are those of SystemTap's sys/sdt.h.
Result<std::set<std::string>> find_markers(const elf::ElfFile& file, std::string_view marker) {
  std::set<std::string> places;
  std::vector<std::string> names;
  const elf::Section* base = file.section(".stapsdt.base");
  for (ByteReader notes(file.section_content(".note.stapsdt").value_or(Bytes()));
       notes.ok() && !notes.at_end();) {
    const auto [name_size, size, type] = notes.read<std::array<uint32_t, 3>>();
    notes.skip((uint64_t{name_size} + 3) / 4 * 4);
    ByteReader note(notes.bytes((uint64_t{size} + 3) / 4 * 4));
    const auto address = [&] { return file.is_64_bit() ? note.u64() : uint64_t{note.u32()}; };
    const uint64_t place = address();
    // A prelinked file has moved since the note was made.
    const uint64_t noted_base = address();
    const uint64_t shift = base != nullptr ? base->vma.value - noted_base : 0;
    const uint64_t semaphore = address();
    const std::string_view provider = note.c_string();
    names.push_back(fmt::format("{}:{}", provider, note.c_string()));
    const auto offset = to_offset(file.segments(), Vma(place + shift));
    if (!note.ok() || names.back() != marker || !offset) continue;
    const auto counter = semaphore != 0 ? to_offset(file.segments(), Vma(semaphore + shift)) : std::nullopt;
    places.insert(
        fmt::format("{:#x}{}", offset->value, counter ? fmt::format("({:#x})", counter->value) : ""));
  }
  if (names.empty()) return fail("{} has no USDT probes", file.name());
  if (places.empty())
    return fail("{} has no USDT probe '{}'\nThe nearest is '{}'; 'readelf -n' lists them all", file.name(),
                marker, printable(nearest_name(marker, names)));
  return places;
}

Result<EventSpec> define_probe(std::string_view text, std::string_view list,
                               const std::vector<std::string>& places) {
  auto definition = ProbeDefinition::create(list, places);
  if (!definition) return fail("cannot set the probe '{}': {}", text, definition.error().message);
  return EventSpec{.name = std::string(text),
                   .type = PERF_TYPE_TRACEPOINT,
                   .config = (*definition)->id(),
                   .user = true,
                   .kernel = true,
                   .period = 1,
                   .changes_files = list == ProbeDefinition::kOfUserCode,
                   .definition = std::move(*definition)};
}

Result<EventSpec> make_user_probe(std::string_view text, std::string_view rest, bool is_marker) {
  const size_t colon = rest.find(':');
  if (colon == std::string_view::npos || colon == 0 || colon + 1 == rest.size())
    return fail("the event '{}' should read {}", text,
                is_marker ? "usdt:FILE:PROVIDER:NAME" : "uprobe:FILE:FUNCTION");
  const std::string path = find_probed_file(std::string(rest.substr(0, colon)));
  LOCUS_ASSIGN(const UniqueFd opened, open_file(path, O_RDONLY | O_NONBLOCK));
  LOCUS_ASSIGN(const auto file, elf::ElfFile::open(opened, path));
  LOCUS_ASSIGN(const auto offsets, (is_marker ? find_markers : find_function)(*file, rest.substr(colon + 1)));
  std::vector<std::string> places;
  places.reserve(offsets.size());
  // The kernel's syntax has no way to quote a path.
  for (const std::string& offset : offsets)
    places.push_back(fmt::format("/proc/self/fd/{}:{}", opened.get(), offset));
  return define_probe(text, ProbeDefinition::kOfUserCode, places);
}

Result<EventSpec> make_watchpoint(std::string_view text, std::string_view rest) {
  const size_t colon = std::min(rest.find(':'), rest.size());
  const std::string_view access = colon < rest.size() ? rest.substr(colon + 1) : "rw";
  const size_t slash = std::min(rest.find('/'), colon);
  const auto address = parse_number(rest.substr(0, slash), rest.starts_with("0x") ? 16 : 10);
  const uint64_t usual_length = access == "x" && !arch::native().has_link_register ? sizeof(long) : 4;
  const auto length = slash < colon ? parse_number(rest.substr(slash + 1, colon - slash - 1)) : usual_length;
  const uint32_t type = access == "r"                      ? HW_BREAKPOINT_R
                        : access == "w"                    ? HW_BREAKPOINT_W
                        : access == "rw" || access == "wr" ? HW_BREAKPOINT_RW
                        : access == "x"                    ? HW_BREAKPOINT_X
                                                           : HW_BREAKPOINT_EMPTY;
  if (!address || !length || type == HW_BREAKPOINT_EMPTY)
    return fail("the event '{}' should read mem:ADDRESS[/LENGTH][:ACCESS], with r, w, rw or x as the access",
                text);
  return EventSpec{.name = std::string(text),
                   .type = PERF_TYPE_BREAKPOINT,
                   .config1 = *address,
                   .config2 = *length,
                   .breakpoint_type = type,
                   .period = 1};
}

}  // namespace

bool is_probe(std::string_view text) {
  return text.starts_with("uprobe:") || text.starts_with("usdt:") || text.starts_with("kprobe:") ||
         text.starts_with("mem:");
}

Result<EventSpec> make_probe(std::string_view text) {
  const std::string_view rest = text.substr(text.find(':') + 1);
  if (text.starts_with("mem:")) return make_watchpoint(text, rest);
  if (!text.starts_with("kprobe:")) return make_user_probe(text, rest, text.starts_with("usdt:"));
  if (rest.empty() || !is_made_of(rest, "_."))
    return fail("the event '{}' should read kprobe:FUNCTION", text);
  return define_probe(text, ProbeDefinition::kOfKernel, {std::string(rest)});
}

}  // namespace locus::host
