// locus report: where the samples fell.
#include "output/report/report.h"

#include <algorithm>

#include "base/text.h"
#include "cli/input.h"
#include "output/report/process_tree.h"
#include "query/heap.h"
#include "query/waits.h"

namespace locus::cli {
namespace {

using output::View;

// Text is for reading, so unless told otherwise it leaves out the long tail.
constexpr double kDefaultTreePercent = 1;

Result<double> parse_percent(std::string_view text) {
  if (text.ends_with('%')) text.remove_suffix(1);
  double percent = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, percent).ptr == end && percent >= 0 && percent <= 100) return percent;
  return usage_error(fmt::format("--min-percent: '{}' is not a number from 0 to 100", text));
}

class ReportCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> options = {
        {"--by", &by_, "KEY[,KEY...]",
         "function, image, line, file, directory, package, language, address, comm, process, thread, cpu, "
         "container, host, label, label:KEY, "
         "time:STEP, type, wait, lock or waker"},
        {"--tree", &tree_, "", "Show the call tree, from the roots down"},
        {"--callers", &callee_, "PATTERN", "Show the callers of a function, from the inside out"},
        {"--critical-path", &critical_path_, "",
         "Show the work and waits that decided the length of the run, or of --tid, -p or --to"},
        {"--process-tree", &process_tree_, "",
         "Show each process under its parent, with its start, wall time and CPU time"},
        {"--sort", &sort_, "SHARE", "What to order a flat report by", {"self", "total"}},
        {"--spread", &options_.spread, "", "Add each row's minimum, mean and maximum across the recordings"},
        {"-n,--limit", &limit_, "ROWS",
         "Show at most this many rows for each event; 0 shows all (text: those that matter)"},
        {"--min-percent", &min_percent_, "PERCENT", "Leave out smaller rows (trees as text: 1)"},
        {"--format", &format_, "FORMAT", "How to write it", {"text", "json", "csv"}},
        {"--width", &width_, "COLUMNS",
         "Fit text into this width; 0 cuts nothing (default: the terminal's)"}};
    input_.add_options(options);
    filter_.add_options(options);
    options.push_back(filter_.cut_libraries());
    return options;
  }

  Result<int> run() override {
    LOCUS_TRY(choose_view());
    LOCUS_TRY(choose_limits());
    LOCUS_TRY(filter_.parse());
    if (options_.spread) input_.keep_parts_apart();
    if (options_.spread || process_tree_ || critical_path_)
      input_.need_files(options_.spread ? "--spread" : process_tree_ ? "--process-tree" : "--critical-path");
    input_.sum_on_server_by({options_.keys, key_arguments_});
    if (process_tree_) return report_process_tree();
    std::vector<query::PathStep> path;
    LOCUS_ASSIGN(store::Loaded loaded,
                 critical_path_ ? load_critical_path(path) : input_.load(input_.paths(), filter_, sums()));
    auto& [profile, summary, callers] = loaded;
    const auto wall = query::find_wall_shares(profile, critical_path_ || !filter_.filter().events.empty());
    if (has_wait_key()) LOCUS_TRY(query::keep_waits(profile, has(query::Key::lock)));
    if (has(query::Key::type)) LOCUS_TRY(query::keep_allocations(profile));
    if (has(query::Key::time) && !profile.is_summed_by_server())
      LOCUS_TRY(query::split_at_steps(profile, key_arguments_.time_step_ns));
    if (format_ == "csv") tell_of(summary.filtered.matches);
    const query::Symbols symbols(profile);
    query::Grouping grouping(profile, symbols, options_.keys, key_arguments_);
    options_.asks_for_live_blocks = std::ranges::any_of(filter_.filter().events, query::is_of_live_blocks);
    LOCUS_ASSIGN(output::Report report, output::make_report(grouping, options_, summary, callers));
    report.wall = wall;
    report.critical_path = std::move(path);
    if (summary.samples == 0 && format_ != "text") print_warning("the profile has no samples");
    LOCUS_TRY(output::write_output("-", [&](output::Sink& out) -> Result<void> {
      if (format_ == "text") output::write_report_text(report, out);
      if (format_ == "json") output::write_report_json(report, out);
      if (format_ == "csv") output::write_report_csv(report, out);
      return {};
    }));
    return 0;
  }

 private:
  bool has_wait_key() const { return std::ranges::any_of(options_.keys, query::describes_wait); }

  bool has(query::Key key) const { return std::ranges::count(options_.keys, key) > 0; }

  // Sums have no waits, types or times.
  std::optional<store::Sums> sums() const {
    if (has_wait_key() || has(query::Key::type) || has(query::Key::time)) return std::nullopt;
    using enum store::Sums::Stacks;
    return store::Sums{.keys = options_.keys,
                       .stacks = options_.view == View::flat ? totals : whole,
                       .by_recording = options_.spread};
  }

  // The path leads through all threads, so those of the filter only say where it ends.
  Result<store::Loaded> load_critical_path(std::vector<query::PathStep>& path) {
    query::Filter& filter = filter_.filter();
    FilterOptions everything;
    everything.keep_dispatch_frames().filter() = {.hosts = filter.hosts, .labels = filter.labels};
    LOCUS_ASSIGN(store::Loaded loaded, input_.load(input_.paths(), everything));
    LOCUS_ASSIGN(path, query::keep_critical_path(loaded.profile, filter));
    filter = {.cpus = filter.cpus, .images = filter.images, .operations = filter.operations};
    LOCUS_ASSIGN(loaded.summary.filtered, filter_.apply(loaded.profile));
    return loaded;
  }

  Result<int> report_process_tree() {
    LOCUS_ASSIGN(const store::Loaded loaded, input_.load(input_.paths(), filter_));
    LOCUS_TRY(output::write_output("-", [&](output::Sink& out) -> Result<void> {
      output::write_process_tree(loaded.profile, loaded.summary, options_, format_, out);
      return {};
    }));
    return 0;
  }

  Result<void> choose_view() {
    using query::Key;
    LOCUS_ASSIGN(options_.keys, option_value("--by", query::parse_keys(by_, key_arguments_)));
    LOCUS_ASSIGN(options_.function, option_value("--callers", query::parse_pattern(callee_)));
    options_.by_total = sort_ == "total";
    if (tree_ && !callee_.empty()) return usage_error("give --tree or --callers, not both");
    if (process_tree_ &&
        (tree_ || critical_path_ || options_.spread || !callee_.empty() || by_ != "function"))
      return usage_error(
          "--process-tree takes none of --by, --tree, --callers, --spread and --critical-path");
    if (critical_path_ && options_.spread) return usage_error("give --critical-path or --spread, not both");
    if (!callee_.empty()) filter_.keep_library_frames();
    options_.view = tree_ ? View::tree : callee_.empty() ? View::flat : View::callers;
    if (options_.view == View::flat) return {};
    if (options_.spread) return usage_error("--spread is for flat reports, not for --tree or --callers");
    const auto gives_nodes = [this](Key key) {
      return query::describes_frame(key) &&
             (tree_ || key == Key::function || key == Key::line || key == Key::address);
    };
    if (std::none_of(options_.keys.begin(), options_.keys.end(), gives_nodes))
      options_.keys.push_back(Key::function);
    return {};
  }

  static Result<size_t> parse_limit(std::string_view option, const std::string& text, size_t unlimited) {
    const std::optional<uint32_t> number = parse_number<uint32_t>(text);
    if (!number) return usage_error(fmt::format("{}: '{}' is not a whole number", option, text));
    return *number == 0 ? unlimited : *number;
  }

  Result<void> choose_limits() {
    options_.width = output_width();
    if (!width_.empty()) {
      LOCUS_ASSIGN(options_.width, parse_limit("--width", width_, output::kNoWidthLimit));
    }
    if (!limit_.empty()) {
      LOCUS_ASSIGN(options_.max_rows, parse_limit("--limit", limit_, SIZE_MAX));
    }
    if (!min_percent_.empty()) {
      LOCUS_ASSIGN(options_.min_percent, parse_percent(min_percent_));
    }
    if (format_ != "text" || process_tree_ || !limit_.empty() || !min_percent_.empty()) return {};
    options_.stops_at_small_rows = options_.view == View::flat;
    if (options_.view != View::flat) options_.min_percent = kDefaultTreePercent;
    return {};
  }

  ProfileInput input_;
  FilterOptions filter_;
  output::ReportOptions options_;
  query::KeyArguments key_arguments_;
  std::string by_ = "function";
  std::string callee_;
  std::string sort_ = "self";
  std::string format_ = "text";
  std::string limit_;
  std::string min_percent_;
  std::string width_;
  bool tree_ = false;
  bool critical_path_ = false;
  bool process_tree_ = false;
};

const Registration kReport({"report", 20, "Show where the samples fell", R"(Examples:
  locus report                            the hottest functions in profile.locus
  locus report --tree                     the call tree
  locus report --callers memcpy           who calls memcpy
  locus report --by line --focus parse    the hottest lines under parse()
  locus report --by comm,function --from 2 --to 5
  locus report --tree --root handle --hide 'image=libc*' --exclude '/^log::/'
  locus report --by time:1s,package       each second's namespaces, crates or modules
  locus report -e wall                    running and waiting together, after 'record --wall'
  locus report --by lock                  each lock, who waited for it, and who released it
  locus report --critical-path            what the run's length was spent on
  locus report -e live                    what was never freed, after 'record --alloc'
  locus report rank-*.locus --spread      each function's minimum, mean and maximum
  locus report profiles/ --since 03:12 --until 03:13    one minute of a rotating recording
  locus report clickhouse://db:8123/profiles --since '1h ago' --label service=shop --by host,function

Self is the share of samples taken in a function itself; total adds all that it calls.)",
                            [] { return std::make_unique<ReportCommand>(); }});

}  // namespace
}  // namespace locus::cli
