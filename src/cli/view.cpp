// locus view: a profile as one HTML file.
#include "output/html/view.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "base/text.h"
#include "cli/input.h"
#include "query/heap.h"
#include "query/waits.h"

namespace locus::cli {
namespace {

// In the current directory, which a sandboxed browser can read, unlike /tmp.
std::string page_name_for(std::string_view input) {
  while (input.ends_with('/')) input.remove_suffix(1);
  std::string_view name = input == "-" ? kDefaultProfile : base_name(input);
  if (name.ends_with(".locus")) name.remove_suffix(6);
  return fmt::format("{}.html", name.empty() || name.starts_with('.') ? "profile" : name);
}

bool has_desktop() {
  const auto is_set = [](const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr && *value != '\0';
  };
  return is_set("DISPLAY") || is_set("WAYLAND_DISPLAY");
}

// Does not wait: xdg-open may last as long as the browser, which must hold neither our pipes nor our
// terminal.
Result<void> open_in_browser(const std::string& name) {
  std::string program = "xdg-open";
  std::string path = "./" + name;
  const std::array<char*, 3> arguments = {program.data(), path.data(), nullptr};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd)
    posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int error = posix_spawnp(nullptr, program.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return fail("cannot run xdg-open: {}; open {} in a browser", std::strerror(error), name);
  return {};
}

class ViewCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> options = {
        {"-o,--output", &output_, "OUT.html", "Write the page here and do not open it; - is stdout"},
        {"--no-source", &no_source_, "", "Leave out the source and the assembly of the sampled functions"}};
    input_.add_options(options);
    filter_.add_options(options);
    options.push_back(filter_.cut_libraries());
    return options;
  }

  Result<int> run() override {
    const std::string path = output_.empty() ? page_name_for(input_.paths().front()) : output_;
    LOCUS_TRY(filter_.parse());
    LOCUS_TRY(input_.check_output(path));
    input_.keep_stored_events();
    auto arguments = given_arguments(options());
    FilterOptions unfiltered;
    // A server filters before it sums, and the page then has no more to describe.
    if (clickhouse::is_server_url(input_.paths().front()))
      unfiltered.filter() = store::take_server_filter(filter_.filter());
    LOCUS_ASSIGN(store::Loaded loaded, input_.load(input_.paths(), unfiltered.keep_dispatch_frames()));
    profile::Profile& profile = loaded.profile;
    output::ViewOptions options = {.title = profile.recordings.front().target, .with_source = !no_source_};
    options.search = {input_.sysroot(), input_.debug_dirs()};
    options.arguments = std::move(arguments);
    std::erase_if(options.arguments, [](const auto& each) {
      return each.first == "--output" || each.first == "--credentials" || each.first == "--no-source";
    });
    LOCUS_TRY(describe_and_derive(profile, options));
    // The page offers wall time beside the recorded events.
    if (filter_.filter().events.empty() && query::has_waits(profile))
      filter_.filter().events = {"*", std::string(query::kWallEvent)};
    LOCUS_ASSIGN(const query::Filtered filtered, filter_.apply(profile));
    options.idle = filtered.idle;
    tell_of(filtered.matches);
    if (profile.samples.empty())
      print_warning("the profile has no samples: record for longer, or at a higher rate (-F)");
    const query::Symbols symbols(profile);
    LOCUS_TRY(output::write_output(
        path, [&](output::Sink& out) { return output::write_view(profile, symbols, options, out); }));
    if (path == "-") return 0;

    const bool opens = output_.empty() && has_desktop();
    print_message(fmt::format("wrote {}{}", path, opens ? "" : "; open it in a browser"));
    if (!opens) return 0;
    if (const Result<void> opened = open_in_browser(path); !opened) print_warning(opened.error().message);
    return 0;
  }

 private:
  // The page gets every block, and chooses the moment itself.
  Result<void> describe_and_derive(profile::Profile& profile, output::ViewOptions& options) {
    std::optional<profile::Profile> as_reported;
    if (profile.is_summed_by_server()) {
      LOCUS_ASSIGN(options.quality, output::describe_quality(profile));
      return {};
    }
    if (query::has_heap(profile)) query::derive_heap(as_reported.emplace(profile), {});
    LOCUS_ASSIGN(options.quality, output::describe_quality(as_reported ? *as_reported : profile));
    options.resident_sizes = query::find_resident_sizes(profile);
    const query::Filter& filter = filter_.filter();
    query::derive_heap(
        profile, {.ranges = std::vector(profile.recordings.size(), std::pair(filter.from_ns, filter.to_ns)),
                  .keeps_all_blocks = true});
    return {};
  }

  ProfileInput input_;
  FilterOptions filter_;
  std::string output_;
  bool no_source_ = false;
};

const Registration kView({"view", 22, "Explore a profile in a browser", R"(Examples:
  locus view                              write profile.html, and open it on a desktop
  locus view server.locus -o bug.html     a page to attach to a bug report
  locus view --comm cc1plus --from 2      only a part of the profile

The page is one file, and works offline. Press ? in it for the keys.)",
                          [] { return std::make_unique<ViewCommand>(); }});

}  // namespace
}  // namespace locus::cli
