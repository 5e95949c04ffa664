#include "cli/input.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/text.h"
#include "store/directory.h"
#include "output/layout.h"
#include "profile/reader.h"
#include "store/join_parts.h"
#include "record/import.h"
#include "symbolize/late_names.h"

namespace locus::cli {
namespace {

Result<UniqueFd> memory_file() {
  UniqueFd file(memfd_create("locus", MFD_CLOEXEC));
  if (!file) return fail_errno("cannot create a file in memory");
  return file;
}

// A pipe cannot be read twice or by offset, so it is copied.
Result<UniqueFd> copy_of_pipe(const UniqueFd& pipe, const std::string& path) {
  LOCUS_ASSIGN(UniqueFd copy, memory_file());
  for (;;) {
    const Result<std::string> piece = read_all(pipe.get(), size_t{1} << 20U);
    if (!piece) return fail("{}: {}", path, piece.error().message);
    if (piece->empty()) return copy;
    LOCUS_TRY(write_all(copy.get(), *piece));
  }
}

Result<UniqueFd> open_input(const std::string& path) {
  Result<UniqueFd> file = path == "-" ? UniqueFd(dup(STDIN_FILENO)) : open_file(path, O_RDONLY | O_NOCTTY);
  if (!file && file.error().code == ENOENT && path == kDefaultProfile) {
    return fail("there is no {} here: make one with 'locus record -- COMMAND', or name a file{}", path,
                access("perf.data", R_OK) == 0 ? ", such as perf.data" : "");
  }
  if (!file) return file;
  struct stat status {};
  if (fstat(file->get(), &status) != 0) return fail_errno("cannot examine {}", path);
  if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) return copy_of_pipe(*file, path);
  return file;
}

bool is_perf_data(const UniqueFd& file) {
  // perf record --threads makes a directory, with the header in its file "data".
  const UniqueFd inner(openat(file.get(), "data", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::array<uint8_t, 8> start{};
  return read_at((inner ? inner : file).get(), 0, start.data(), start.size()) && record::is_perf_data(start);
}

bool is_directory_of_profiles(const std::string& path) {
  const auto directory = open_file(path, O_RDONLY | O_DIRECTORY);
  return path != "-" && directory && !is_perf_data(*directory);
}

// Returns a profile file.
Result<UniqueFd> import_to_memory(const std::string& path, const record::ImportOptions& options) {
  LOCUS_ASSIGN(UniqueFd imported, memory_file());
  profile::Writer writer(UniqueFd(dup(imported.get())), "the imported profile");
  LOCUS_TRY(record::import_perf_data(path, writer, options));
  return imported;
}

Result<void> parse_numbers(std::string_view option, const std::vector<std::string>& lists,
                           std::vector<int64_t>& numbers) {
  for (const std::string& list : lists) {
    if (split(list, ',').empty()) return usage_error(fmt::format("{}: a number is missing", option));
    for (const std::string_view word : split(list, ',')) {
      const std::optional<int64_t> number = parse_number<int64_t>(word);
      if (!number) return usage_error(fmt::format("{}: '{}' is not a number", option, word));
      numbers.push_back(*number);
    }
  }
  return {};
}

}  // namespace

void ProfileInput::add_options(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"FILE", &files_, "",
        "Profiles, directories of them or perf.data files, read as one; - is stdin (default: profile.locus)"},
       {"--sysroot", &sysroot_, "DIR", "Name code that has no symbols from the files under DIR"},
       {"--debug-dir", &debug_dirs_, "DIR", "Name code that has no symbols from the debug files in DIR"}});
  window_.add_options(options);
}

std::vector<std::string> ProfileInput::paths() const {
  return files_.empty() ? std::vector<std::string>{kDefaultProfile} : files_;
}

Result<profile::Profile> ProfileInput::read(const std::string& path, const Warn& warn) const {
  LOCUS_ASSIGN(UniqueFd file, open_input(path));
  const bool is_import = is_perf_data(file);
  if (is_import) {
    struct stat status {};
    const bool can_reopen = path != "-" && stat(path.c_str(), &status) == 0 && !S_ISFIFO(status.st_mode);
    LOCUS_ASSIGN(file,
                 import_to_memory(can_reopen ? path : fmt::format("/proc/self/fd/{}", file.get()),
                                  {.sysroot = sysroot_, .debug_dirs = debug_dirs_, .warn = print_warning}));
  }
  LOCUS_ASSIGN(profile::Profile profile, profile::read_profile(file, path, warn));
  if (profile.recordings.empty()) return fail("{} holds no recording", path);
  if (!is_import && !(sysroot_.empty() && debug_dirs_.empty())) {
    LOCUS_TRY(symbolize::add_late_names(profile, {sysroot_, debug_dirs_}, print_warning));
  }
  return profile;
}

Result<std::optional<profile::Profile>> ProfileInput::read_in_window(const std::string& path,
                                                                     const Warn& warn) {
  LOCUS_ASSIGN(std::optional<profile::Profile> profile, read(path, warn));
  if (!window_.is_given()) return profile;
  const std::optional<query::WallWindow> span = query::wall_span(*profile);
  if (!span) return fail("{} does not say when it was recorded: use --from and --to", path);
  LOCUS_ASSIGN(const query::WallWindow window, window_.window_for(*span));
  if (!query::cut_to_window(*profile, window)) profile.reset();
  return profile;
}

Result<void> ProfileInput::add_directory(const std::string& directory, query::Merger& merger) {
  const Warn ignore = [](const std::string& /*message*/) {};
  LOCUS_ASSIGN(const std::vector<ListedProfile> listed, list_profiles(directory, print_warning));
  query::WallWindow window;
  if (window_.is_given() && listed.front().span.begin != 0) {
    LOCUS_ASSIGN(const profile::Profile newest, read(listed.back().path, ignore));
    const uint64_t end = query::wall_span(newest).value_or(listed.back().span).end;
    LOCUS_ASSIGN(window, window_.window_for({listed.front().span.begin, end}));
  }
  for (const ListedProfile& each : listed) {
    if (each.span.end <= window.begin || each.span.begin >= window.end) continue;
    const auto part = read_in_window(each.path, each.is_being_written ? ignore : Warn(print_warning));
    // The recorder may have deleted it by now.
    if (!part && part.error().code != ENOENT) return Failure(part.error());
    if (part && *part) LOCUS_TRY(merger.add(**part));
  }
  return {};
}

Result<profile::Profile> ProfileInput::load(const std::vector<std::string>& inputs) {
  LOCUS_TRY(window_.parse());
  query::Merger merger;
  for (const std::string& path : inputs) {
    if (is_directory_of_profiles(path)) {
      LOCUS_TRY(add_directory(path, merger));
      continue;
    }
    LOCUS_ASSIGN(std::optional<profile::Profile> part, read_in_window(path, print_warning));
    if (part && inputs.size() == 1) return std::move(*part);
    if (part) LOCUS_TRY(merger.add(*part));
  }
  profile::Profile merged = merger.take();
  if (merged.recordings.empty())
    return window_.is_given() ? window_.nothing_recorded()
                              : fail("the profiles were deleted while they were read");
  if (joins_parts_) query::join_parts(merged);
  return merged;
}

Result<void> ProfileInput::check_output(const std::string& path) const {
  struct stat output {};
  if (stat(path.c_str(), &output) != 0 || !S_ISREG(output.st_mode)) return {};
  for (const std::string& file : paths()) {
    struct stat input {};
    if (stat(file.c_str(), &input) == 0 && input.st_dev == output.st_dev && input.st_ino == output.st_ino) {
      return usage_error(fmt::format("{} is also an input; choose another output", path));
    }
  }
  return {};
}

void FilterOptions::add_options(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"-p,--pid", &pids_, "PID[,PID...]", "Only these processes"},
       {"--tid", &tids_, "TID[,TID...]", "Only these threads"},
       {"--comm", &filter_.comms, "NAME", "Only threads or processes of this name; * and ? are wildcards"},
       {"--container", &filter_.containers, "ID", "Only this container"},
       {"--label", &labels_, "KEY=VALUE", "Only recordings with this label"},
       {"--cpu", &cpus_, "CPU[,CPU...]", "Only these CPUs"},
       {"-e,--event", &filter_.events, "EVENT", "Only this event"},
       {"--image", &filter_.images, "IMAGE",
        "Only samples taken in this image: a path, file name or build ID"},
       {"--focus", &filter_.functions, "FUNCTION", "Only samples with this function in their stack"},
       {"--from", &from_, "TIME", "Only samples from this time on, counted from the recording's start"},
       {"--to", &to_, "TIME", "Only samples before this time"},
       {"--no-inline", &no_inline_, "", "Count inlined calls as part of the function that holds them"}});
}

Result<void> FilterOptions::parse() {
  LOCUS_TRY(parse_numbers("--pid", pids_, filter_.pids));
  LOCUS_TRY(parse_numbers("--tid", tids_, filter_.tids));
  LOCUS_TRY(parse_numbers("--cpu", cpus_, filter_.cpus));
  for (const std::string& text : labels_) {
    LOCUS_ASSIGN(const profile::Label label, parse_label(text));
    filter_.labels[label.key].push_back(label.value);
  }
  if (!from_.empty()) {
    LOCUS_ASSIGN(filter_.from_ns, option_value("--from", parse_duration(from_)));
  }
  if (!to_.empty()) {
    LOCUS_ASSIGN(filter_.to_ns, option_value("--to", parse_duration(to_)));
  }
  if (filter_.to_ns <= filter_.from_ns) return usage_error("--to must be later than --from");
  return {};
}

Result<void> FilterOptions::apply(profile::Profile& profile) const {
  LOCUS_TRY(query::apply_filter(profile, filter_));
  if (no_inline_) query::drop_inlined_frames(profile);
  return {};
}

Result<profile::Label> parse_label(const std::string& text) {
  const size_t equals = text.find('=');
  const std::string key = text.substr(0, equals);
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-';
  };
  if (equals == std::string::npos || key.empty() || !std::all_of(key.begin(), key.end(), is_allowed)) {
    return usage_error(
        fmt::format("--label: '{}' is not KEY=VALUE, with a key of letters, digits, '_', '.' and '-'", text));
  }
  return profile::Label{key, text.substr(equals + 1)};
}

size_t output_width() {
  if (const char* columns = std::getenv("COLUMNS")) {
    if (const uint16_t width = parse_number<uint16_t>(columns).value_or(0); width > 0) return width;
  }
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return output::kNoWidthLimit;
  return size.ws_col != 0 ? size.ws_col : 80;
}

}  // namespace locus::cli
