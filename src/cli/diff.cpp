// locus diff: what changed between two profiles, or two sets of them.
#include "output/report/diff.h"

#include "base/text.h"
#include "cli/input.h"
#include "output/html/view.h"
#include "query/heap.h"
#include "store/merger.h"

namespace locus::cli {
namespace {

constexpr int kGateFailed = 3;
constexpr size_t kDefaultDiffRows = 20;

Result<double> parse_percentage(std::string_view option, std::string_view text) {
  const std::string_view digits = text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0));
  double percent = -1;
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, percent).ptr == end && percent >= 0 && percent <= 1e6)
    return percent;
  return usage_error(fmt::format("{}: '{}' is not a percentage, such as 5", option, text));
}

class DiffCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> options;
    input_.add_options(options);
    options.front().help = "BEFORE and AFTER: two profiles, directories of them or perf.data files";
    files_ = std::get<std::vector<std::string>*>(options.front().target);
    options.insert(
        options.begin() + 1,
        {{"--before", &before_, "FILE...", "Several runs of the old version"},
         {"--after", &after_, "FILE...", "Several runs of the new version"},
         {"--before-label", &before_labels_, "KEY=VALUE",
          "With one directory or server: the label of the old version"},
         {"--after-label", &after_labels_, "KEY=VALUE", "The same for the new version"},
         {"--fail-above", &fail_above_, "PERCENT",
          "Exit with 3 if a function's own time has grown, beyond noise, by more than this much of BEFORE's "
          "total"},
         {"--fail-total-above", &fail_total_above_, "PERCENT",
          "Exit with 3 if the total, or with --focus a function's total, has grown beyond noise and by more "
          "than this"},
         {"--drift", &drift_, "PERCENT", "How far the machine's speed may differ between runs"},
         {"--format", &format_, "FORMAT", "What to print", {"text", "markdown", "json"}},
         {"-n,--limit", &limit_, "N", "Print N functions; 0 is all (default: 20; all as JSON)"},
         {"-o,--output", &output_, "OUT.html", "Also write a differential flame graph"}});
    filter_.add_options(options);
    options.push_back(filter_.cut_libraries());
    return options;
  }

  Result<int> run() override {
    LOCUS_TRY(parse_options());
    LOCUS_ASSIGN(const double drift, parse_percentage("--drift", drift_));
    LOCUS_TRY(choose_runs());
    input_.sum_on_server_by({.keys = {}});
    LOCUS_TRY(input_.check_output(output_));
    LOCUS_ASSIGN(const profile::Profile profile, load_runs());
    const query::Symbols symbols(profile);
    LOCUS_ASSIGN(const query::Comparison comparison, query::compare(profile, symbols, runs_, drift / 100));
    LOCUS_TRY(output::write_output("-", [&](output::Sink& out) -> Result<void> {
      if (format_ == "text") output::write_diff_text(comparison, options_, out);
      if (format_ == "markdown") output::write_diff_markdown(comparison, options_, out);
      if (format_ == "json") output::write_diff_json(comparison, symbols, options_, out);
      return {};
    }));
    if (!output_.empty()) LOCUS_TRY(write_page(profile, symbols, comparison));
    const std::vector<std::string> grown = output::describe_growth(comparison, options_, printable);
    for (const std::string& line : grown) print_message(line);
    return grown.empty() ? 0 : kGateFailed;
  }

 private:
  Result<void> parse_options() {
    if (output_ == "-") return usage_error("-o needs the name of a file, since the table goes to stdout");
    if (fail_above_ != kNotGiven) {
      LOCUS_ASSIGN(options_.fail_above, parse_percentage("--fail-above", fail_above_));
    }
    if (fail_total_above_ != kNotGiven) {
      LOCUS_ASSIGN(options_.fail_total_above, parse_percentage("--fail-total-above", fail_total_above_));
    }
    options_.width = output_width();
    if (format_ != "json") options_.max_rows = kDefaultDiffRows;
    if (!limit_.empty()) {
      const std::optional<uint32_t> limit = parse_number<uint32_t>(limit_);
      if (!limit) return usage_error(fmt::format("--limit: '{}' is not a whole number", limit_));
      options_.max_rows = *limit == 0 ? SIZE_MAX : *limit;
    }
    return filter_.parse();
  }

  Result<void> choose_runs() {
    const bool by_labels = files_->size() == 1 && !before_labels_.empty() && !after_labels_.empty();
    if ((files_->size() == 2 || by_labels) && before_.empty() && after_.empty()) {
      before_ = {files_->front()};
      after_ = {files_->back()};
      files_->clear();
    }
    if (!files_->empty() || before_.empty() || after_.empty())
      return usage_error(
          "give two files, BEFORE and AFTER, or --before FILE... --after FILE..., or one FILE with "
          "--before-label and --after-label");
    for (const std::string& path : before_) runs_.push_back({.path = path});
    for (const std::string& path : after_) runs_.push_back({.path = path, .is_after = true});
    for (const query::Run& each : runs_) files_->push_back(each.path);
    return {};
  }

  Result<profile::Profile> load_runs() {
    if (!output_.empty()) {
      // The page shows every sample, with its stack.
      store::Merger merger;
      return load_runs_into(merger, std::nullopt);
    }
    store::Sums sums{.stacks = store::Sums::Stacks::leaves, .by_period = true};
    store::Summer summer({.stacks = sums.stacks, .by_recording = true, .by_period = true});
    return load_runs_into(summer, sums);
  }

  // Adds its side's labels to the run's path.
  Result<store::Loaded> load_run(query::Run& run, const std::optional<store::Sums>& sums) {
    FilterOptions filter = filter_;
    std::map<std::string, std::vector<std::string>> labels;
    const std::string path = run.path;
    for (const std::string& text : run.is_after ? after_labels_ : before_labels_) {
      LOCUS_ASSIGN(const profile::Label label, parse_label(text));
      labels[label.key].push_back(label.value);
      run.path += " " + text;
    }
    for (auto& [key, values] : labels) filter.filter().labels[key] = std::move(values);
    Result<store::Loaded> loaded = input_.load({path}, filter, sums);
    if (loaded || is_usage_error(loaded.error()) || loaded.error().message.find(path) != std::string::npos)
      return loaded;
    return fail("{}: {}", run.path, loaded.error().message);
  }

  template <typename Collector>
  Result<profile::Profile> load_runs_into(Collector& collector, const std::optional<store::Sums>& sums) {
    for (query::Run& each : runs_) {
      Result<store::Loaded> loaded = load_run(each, sums);
      LOCUS_TRY(loaded);
      // A gate must not pass because there was nothing to compare.
      if (loaded->summary.samples == 0)
        return fail("{} has no samples: record for longer, or at a higher rate (-F)", each.path);
      warn_of_gaps(each.path, loaded->summary);
      tell_of(query::Filtered{loaded->summary.filtered.idle});
      LOCUS_TRY(add_matches(each.path, loaded->summary.filtered.matches));
      for (const query::EventSummary& event : loaded->summary.events)
        each.unfiltered[event.metric.name] = event.metric.amount;
      each.has_empty_heap = stand_in_for_empty_heap(loaded->profile);
      each.recordings = loaded->profile.recordings.size();
      LOCUS_TRY(collector.add(loaded->profile));
    }
    return collector.take();
  }

  // A name must not stand for one function before and for another after.
  Result<void> add_matches(const std::string& path, const std::vector<query::Match>& matches) {
    options_.matches.resize(matches.size());
    for (size_t i = 0; i < matches.size(); ++i) {
      query::Match& known = options_.matches[i];
      if (known.count > 0 && matches[i].count > 0 && known.bare_name != matches[i].bare_name) {
        return fail("'{}' matches {} in {}, but {} in another run; give the name in full, or /an expression/",
                    known.pattern, matches[i].names[0], path, known.names[0]);
      }
      if (matches[i].count >= known.count) known = matches[i];
    }
    return {};
  }

  // A run that leaks nothing must still compare with one that does.
  bool stand_in_for_empty_heap(profile::Profile& profile) {
    const auto event = std::ranges::find_if(profile.events, [this](const profile::Event& each) {
      return query::is_of_live_blocks(each.name) &&
             std::ranges::count(filter_.filter().events, each.name) > 0;
    });
    if (!profile.samples.empty() || event == profile.events.end()) return false;
    profile.threads.push_back({static_cast<profile::ProcessId>(profile.processes.size())});
    profile.processes.emplace_back();
    profile.samples.push_back({.thread = static_cast<profile::ThreadId>(profile.threads.size() - 1),
                               .event = static_cast<uint16_t>(event - profile.events.begin())});
    return true;
  }

  static void warn_of_gaps(const std::string& path, const query::Summary& summary) {
    const uint64_t lost = summary.counters.lost;
    if (lost <= summary.samples / 100) return;
    print_warning(
        fmt::format("{} lost {} of its samples, so its times are too low: record at a lower rate (-F)", path,
                    output::format_share(lost, lost + summary.samples)));
  }

  Result<void> write_page(const profile::Profile& profile, const query::Symbols& symbols,
                          const query::Comparison& comparison) {
    const auto name_side = [this](bool is_after) {
      const std::vector<std::string>& paths = is_after ? after_ : before_;
      return std::string(base_name(runs_[is_after ? before_.size() : 0].path)) +
             (paths.size() > 1 ? fmt::format(" and {} more", paths.size() - 1) : "");
    };
    output::ViewOptions options = {.title = name_side(false) + " → " + name_side(true),
                                   .comparison = &comparison};
    options.arguments = given_arguments(this->options());
    std::erase_if(options.arguments, [](const auto& each) {
      return each.first.empty() || each.first.starts_with("--fail") || each.first == "--format" ||
             each.first == "--credentials" || each.first == "--output";
    });
    LOCUS_ASSIGN(options.quality, output::describe_quality(profile));
    LOCUS_TRY(output::write_output(
        output_, [&](output::Sink& out) { return output::write_view(profile, symbols, options, out); }));
    print_message(fmt::format("wrote {}; open it in a browser", output_));
    return {};
  }

  // Not the empty string, which a script with an unset variable would pass, and so switch its gate off.
  static constexpr const char* kNotGiven = "none";

  ProfileInput input_;
  FilterOptions filter_;
  output::DiffOptions options_;
  std::vector<std::string>* files_ = nullptr;  // those of input_
  std::vector<std::string> before_;
  std::vector<std::string> after_;
  std::vector<std::string> before_labels_;
  std::vector<std::string> after_labels_;
  std::vector<query::Run> runs_;
  std::string fail_above_ = kNotGiven;
  std::string fail_total_above_ = kNotGiven;
  std::string drift_ = "15";
  std::string format_ = "text";
  std::string limit_;
  std::string output_;
};

const Registration kDiff({"diff", 26, "Show what changed between two profiles", R"(Examples:
  locus diff old.locus new.locus
  locus diff old.locus new.locus -o diff.html         a differential flame graph
  locus diff --before old-*.locus --after new-*.locus --fail-above 5
  locus diff old.locus new.locus --focus parse --fail-total-above 10 --format markdown
  locus diff clickhouse://db:8123/profiles --before-label version=41 --after-label version=42

Both sides must have done the same work. A change is a result only if its interval excludes zero.)",
                          [] { return std::make_unique<DiffCommand>(); }});

}  // namespace
}  // namespace locus::cli
