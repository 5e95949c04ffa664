#include "cli/input.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/clock.h"
#include "base/text.h"
#include "output/layout.h"
#include "output/summary.h"
#include "record/import.h"
#include "symbolize/late_names.h"

namespace locus::cli {
namespace {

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
        "Profiles, directories of them or perf.data files, read as one; - is stdin; or "
        "clickhouse://HOST:PORT/DATABASE (default: profile.locus)"},
       {"--sysroot", &sysroot_, "DIR", "Name code that has no symbols from the files under DIR"},
       {"--debug-dir", &debug_dirs_, "DIR", "Name code that has no symbols from the debug files in DIR"},
       {"--since", &since_, "TIME", "Only from this time on the clock: 03:12, '2026-12-25 03:12', '10m ago'"},
       {"--until", &until_, "TIME", "Only before this time on the clock"},
       {"--credentials", &server_.credentials_file, "FILE",
        "For a server: holds 'Basic USER:PASSWORD', as LOCUS_PUSH_CREDENTIALS may"},
       {"--ca-file", &server_.ca_file, "FILE",
        "For clickhouses://: trust these PEM certificates, and not the system's"}});
}

std::vector<std::string> ProfileInput::paths() const {
  return files_.empty() ? std::vector<std::string>{kDefaultProfile} : files_;
}

Result<store::Window> ProfileInput::parse_window() const {
  const uint64_t now = now_ns(CLOCK_REALTIME);
  std::optional<Moment> since;
  std::optional<Moment> until;
  if (!since_.empty()) {
    LOCUS_ASSIGN(since, option_value("--since", Moment::parse(since_, now)));
  }
  if (!until_.empty()) {
    LOCUS_ASSIGN(until, option_value("--until", Moment::parse(until_, now)));
  }
  return store::Window(since, until);
}

store::Converters ProfileInput::converters() const {
  store::Converters converters{.is_foreign = record::is_perf_data};
  converters.import = [this](const std::string& path, UniqueFd file) -> Result<void> {
    profile::Writer writer(std::move(file), "the imported profile");
    LOCUS_TRY(record::import_perf_data(
        path, writer, {.sysroot = sysroot_, .debug_dirs = debug_dirs_, .warn = print_warning}));
    return {};
  };
  if (sysroot_.empty() && debug_dirs_.empty()) return converters;
  converters.add_names = [this](profile::Profile& profile) -> Result<void> {
    LOCUS_TRY(symbolize::add_late_names(profile, {sysroot_, debug_dirs_}, print_warning));
    return {};
  };
  return converters;
}

Result<store::Loaded> ProfileInput::load(const std::vector<std::string>& inputs, const FilterOptions& filter,
                                         std::optional<store::Sums> sums) {
  if (!window_) {
    LOCUS_ASSIGN(window_, parse_window());
  }
  if (inputs == std::vector<std::string>{kDefaultProfile} && access(kDefaultProfile, F_OK) != 0 &&
      errno == ENOENT) {
    return fail("there is no {} here: make one with 'locus record -- COMMAND', or name a file{}",
                kDefaultProfile, access("perf.data", R_OK) == 0 ? ", such as perf.data" : "");
  }
  const store::Request request{inputs,       filter.filter(), filter.shape(),
                               joins_parts_, std::move(sums), derives_heap_};
  if (std::ranges::any_of(inputs, clickhouse::is_server_url)) return load_server(request);
  return store::load(request, *window_, converters(), print_warning);
}

Result<store::Loaded> ProfileInput::load_server(const store::Request& request) {
  if (request.paths.size() > 1) return usage_error("a server's URL goes with no other FILE");
  if (!needs_files_.empty()) return store::needs_files(needs_files_);
  LOCUS_ASSIGN(server_.server, option_value("FILE", clickhouse::parse_server(request.paths[0])));
  if (!server_.ca_file.empty() && !server_.server.address.is_encrypted)
    return usage_error("--ca-file needs a clickhouses:// URL");
  return store::load_server(server_, request, *window_, converters(), print_warning);
}

Result<profile::Profile> ProfileInput::load(const std::vector<std::string>& inputs) {
  LOCUS_ASSIGN(store::Loaded loaded, load(inputs, FilterOptions().keep_dispatch_frames()));
  return std::move(loaded.profile);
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
  add_choosing_options(options);
  std::ranges::copy(operations_.reshaping_options(), std::back_inserter(options));
}

void FilterOptions::add_choosing_options(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"-p,--pid", &pids_, "PID[,PID...]", "Only these processes"},
       {"--tid", &tids_, "TID[,TID...]", "Only these threads"},
       {"--comm", &filter_.comms, "NAME",
        "Only threads or processes of this name or title; * and ? are wildcards"},
       {"--container", &filter_.containers, "ID", "Only this container"},
       {"--host", &filter_.hosts, "NAME", "Only this host; * and ? are wildcards"},
       {"--label", &labels_, "KEY=VALUE", "Only recordings with this label"},
       {"--cpu", &cpus_, "CPU[,CPU...]", "Only these CPUs"},
       {"-e,--event", &filter_.events, "EVENT", "Only this event; 'wall' is running and waiting as one"},
       {"--idle-threads", &filter_.keeps_idle_threads, "",
        "In wall time, keep the threads that only wait for work"},
       {"--image", &filter_.images, "IMAGE",
        "Only samples taken in this image: a path, file name or build ID"},
       {"--from", &from_, "TIME", "Only samples from this time on, counted from the recording's start"},
       {"--to", &to_, "TIME", "Only samples before this time"},
       {"--no-inline", &no_inline_, "", "Count inlined calls as part of the function that holds them"},
       {"--interpreter-frames", &interpreter_frames_, "",
        "Keep the frames in which an interpreter only runs its script"}});
  std::ranges::copy(operations_.choosing_options(), std::back_inserter(options));
}

Result<void> FilterOptions::parse() {
  LOCUS_ASSIGN(filter_.operations, operations_.parse());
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

Option FilterOptions::cut_libraries() {
  cuts_libraries_ = true;
  return {"--library-frames", &library_frames_, "",
          "Keep the library and kernel frames under the call that waited or allocated"};
}

Result<query::Filtered> FilterOptions::apply(profile::Profile& profile) const {
  return query::apply_filter(profile, filter_, shape());
}

void tell_of(const query::Filtered& filtered) {
  if (filtered.idle.time_ns > 0) print_message(output::describe_idle_threads(filtered.idle));
  tell_of(filtered.matches);
}

void tell_of(const std::vector<query::Match>& matches) {
  for (const query::Match& match : matches) {
    if (match.count == 0) print_warning(fmt::format("{} {} matches no function", match.flag, match.pattern));
    if (match.count > 0 && !match.is_literal) print_message("matched " + output::describe_match(match));
  }
}

Result<profile::Label> parse_label(const std::string& text) {
  const size_t equals = text.find('=');
  const std::string key = text.substr(0, equals);
  if (equals == std::string::npos || key.empty() || !is_made_of(key, "_.-")) {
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
