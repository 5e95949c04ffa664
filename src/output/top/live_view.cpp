#include "output/top/live_view.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "output/layout.h"
#include "output/report/report.h"
#include "output/summary.h"

namespace locus::output {
namespace {

constexpr size_t kMostLiveSamples = 500'000;
constexpr size_t kMostLiveEntries = 1000;
constexpr size_t kMostLivePages = 32;
constexpr size_t kPlainEntries = 20;

// The numbers take a fixed width, so that columns stay put as rows come and go.
std::string live_line(std::string_view first, std::string_view second, std::string_view place,
                      std::string_view name, size_t indent, size_t columns) {
  const size_t place_width = std::clamp<size_t>(columns / 5, 7, 28);
  const std::string place_text = elide(printable(place), place_width);
  std::string line = fmt::format("{:>7} {:>7}  {}{}  ", first, second, place_text,
                                 std::string(place_width - display_width(place_text), ' '));
  const size_t room = columns - std::min(columns, display_width(line));
  indent = std::min(indent, room / 2);
  return line.append(indent, ' ') + shorten_function(printable(name), room - indent);
}

}  // namespace

void LiveView::take_samples(profile::Profile& profile) {
  recent_.insert(recent_.end(), profile.samples.begin(), profile.samples.end());
  profile.samples.clear();
  if (profile.recordings.empty()) return;
  const profile::Counters& counters = profile.recordings.back().counters;
  uint64_t start = counters.duration_ns - std::min(counters.duration_ns, window_ns_);
  if (recent_.size() > kMostLiveSamples)
    start = std::max(start, recent_[recent_.size() - kMostLiveSamples].time_ns);
  std::erase_if(recent_,
                [&](const profile::Sample& sample) { return query::end_of(profile, sample) < start; });
  for (profile::Sample& sample : recent_) query::clip(profile, sample, start, profile::kForever);
  span_ns_ = counters.duration_ns - std::min(counters.duration_ns, start);
  lost_ = counters.lost;
}

void LiveView::press(char key) {
  if (key == 'j' || key == 'k') move_cursor(key == 'j' ? 1 : -1);
  if (key == 'c' || key == 'l' || key == '\n') open_selected();
  if (key == 't') by_total_ = !by_total_;
  if (key == 'e') event_ = (event_ + 1) % event_count_;
  if (key == ' ') paused_ = !paused_;
  if (key == 'f' || key == 'p') {
    page_ = {.by_process = key == 'p'};
    earlier_pages_.clear();
  }
  if (key == 'h' && !earlier_pages_.empty()) {
    page_ = earlier_pages_.back();
    earlier_pages_.pop_back();
  }
}

void LiveView::move_cursor(int step) {
  if (entries_.empty()) return;
  page_.cursor =
      step > 0 ? std::min(page_.cursor + 1, entries_.size() - 1) : std::max<size_t>(page_.cursor, 1) - 1;
  // In a tree, one function has many rows.
  if (!page_.callee) page_.chosen = entries_[page_.cursor].subject;
}

void LiveView::open_selected() {
  if (entries_.empty()) return;
  const Subject& subject = entries_[page_.cursor].subject;
  if (page_.callee == subject) return;
  if (earlier_pages_.size() == kMostLivePages) earlier_pages_.erase(earlier_pages_.begin() + 1);
  earlier_pages_.push_back(page_);
  page_ = page_.by_process ? Page{.process = subject} : Page{.process = page_.process, .callee = subject};
}

void LiveView::refresh(profile::Profile& profile) {
  for (const profile::Sample& sample : recent_) {
    const profile::Process& process = profile.processes[profile.threads[sample.thread].process];
    if (!page_.process || page_.process->pid == process.pid) profile.samples.push_back(sample);
  }
  // The file that is being followed numbers the rows of these tables, so what is added here must go again.
  const auto restorer = [](auto& table) { return [&table, size = table.size()] { table.resize(size); }; };
  const std::array<std::function<void()>, 5> restorers = {
      restorer(profile.stacks), restorer(profile.locations), restorer(profile.source_frames),
      restorer(profile.functions), restorer(profile.strings)};
  apply_operations(profile);
  list_entries(profile);
  for (const auto& restore : restorers) restore();
  profile.samples.clear();
  const auto chosen = std::find_if(entries_.begin(), entries_.end(),
                                   [this](const Entry& entry) { return page_.chosen == entry.subject; });
  if (chosen != entries_.end()) page_.cursor = static_cast<size_t>(chosen - entries_.begin());
  page_.cursor = std::min(page_.cursor, std::max<size_t>(entries_.size(), 1) - 1);
}

void LiveView::apply_operations(profile::Profile& profile) {
  query::StackOperations operations(operations_, {.hides_dispatch_frames = true});
  operations.apply(profile);
  remarks_.clear();
  if (const Result<void> checked = operations.check(); !checked) {
    // More samples may yet settle it.
    profile.samples.clear();
    for (const std::string_view line : split(checked.error().message, '\n'))
      remarks_.push_back(printable(line));
    return;
  }
  for (const query::Match& match : operations.matches())
    remarks_.push_back("Matched " + describe_match(match));
}

void LiveView::list_entries(const profile::Profile& profile) {
  entries_.clear();
  const query::MetricTable table = query::find_metrics(profile);
  if (table.metrics.empty()) return;
  event_count_ = table.metrics.size();
  metric_ = table.metrics[event_ % event_count_];
  const query::Symbols symbols(profile);
  query::Grouping grouping(profile, symbols, {page_.by_process ? query::Key::process : query::Key::function});
  const auto function = [&](query::SymbolId id) {
    return Subject{symbols.label(id), std::string(symbols.home(id))};
  };
  const auto process = [&](uint32_t task) {
    const profile::Process& found = profile.processes[profile.threads[grouping.tasks()[task].thread].process];
    std::string command;
    for (const std::string& word : found.command) command += (command.empty() ? "" : " ") + word;
    return Subject{.name = command.empty() ? found.name : command, .pid = found.pid};
  };

  std::vector<query::SymbolId> callees;
  for (query::SymbolId id = 0; page_.callee && id < symbols.size(); ++id) {
    if (symbols.home(id) == page_.callee->home && function(id) == page_.callee) callees.push_back(id);
  }
  const std::vector<query::Row> rows = page_.callee ? query::caller_rows(grouping, metric_, callees)
                                                    : query::flat_rows(grouping, metric_, by_total_, false);
  for (const query::Row& row : rows) {
    if (entries_.size() == kMostLiveEntries) break;
    // Rare paths would push the common ones off the screen.
    if (page_.callee && row.total.weight < rows.front().total.weight / 100) continue;
    entries_.push_back({page_.by_process ? process(row.task) : function(grouping.frames()[row.frame].symbol),
                        row.depth, row.self, row.total});
  }
}

std::vector<ScreenLine> LiveView::heading(size_t columns) const {
  std::string amount =
      fmt::format("{} of {} in the last {}", count_of(metric_.amount.samples, "sample", "samples"),
                  printable(metric_.name), format_duration(span_ns_));
  if (metric_.is_time() && span_ns_ > 0)
    amount += fmt::format(", {:.2f} CPUs",
                          static_cast<double>(metric_.amount.weight) / static_cast<double>(span_ns_));
  if (lost_ > 0) amount += fmt::format(", {} lost", with_commas(lost_));
  std::string title = page_.by_process ? "Processes"
                      : page_.callee   ? "Callers of " + page_.callee->name
                                       : "Functions";
  title += " in " +
           (page_.process ? fmt::format("process {}, {}", page_.process->pid, page_.process->name) : target_);
  const std::string titles = page_.by_process ? live_line("Share", "Samples", "PID", "Command", 0, columns)
                                              : live_line("Self", "Total", "Image", "Function", 0, columns);
  std::vector<ScreenLine> lines = {
      {elide((paused_ ? "[paused] " : "") + printable(title), columns), ScreenLine::Style::bold},
      {span_ns_ == 0 ? "Waiting for the first samples" : amount},
      {}};
  for (const std::string& remark : remarks_) lines.push_back({elide(remark, columns)});
  lines.push_back({titles, ScreenLine::Style::bold});
  return lines;
}

std::string LiveView::entry_line(const Entry& entry, size_t columns) const {
  const auto percent = [this](const query::Amount& amount) {
    return fmt::format("{:.1f}%", percent_of(amount, metric_));
  };
  const Subject& subject = entry.subject;
  if (page_.by_process)
    return live_line(percent(entry.self), with_commas(entry.self.samples), std::to_string(subject.pid),
                     subject.name, 0, columns);
  return live_line(percent(entry.self), percent(entry.total), query::short_image_name(subject.home),
                   subject.name, entry.depth, columns);
}

std::vector<ScreenLine> LiveView::screen(ScreenSize size, const std::string& notice) const {
  std::vector<ScreenLine> lines = heading(size.columns);
  lines[2].text = printable(notice.substr(0, notice.find('\n')));
  const size_t room = std::max(size.rows, lines.size() + 2) - lines.size() - 1;
  const size_t first = std::max(page_.cursor + 1, room) - room;
  for (size_t i = first; i < first + room; ++i) {
    lines.emplace_back();
    if (i >= entries_.size()) continue;
    lines.back() = {entry_line(entries_[i], size.columns),
                    i == page_.cursor ? ScreenLine::Style::inverse : ScreenLine::Style::plain};
  }
  lines.push_back(
      {fmt::format("q quit  {}  {}  space pause{}{}", page_.by_process ? "Enter open" : "c callers",
                   page_.by_process ? "f functions"
                   : by_total_      ? "p processes  t by self"
                                    : "p processes  t by total",
                   earlier_pages_.empty() ? "" : "  Esc back", event_count_ > 1 ? "  e event" : ""),
       ScreenLine::Style::bold});
  return lines;
}

std::string LiveView::plain_text(size_t columns) const {
  std::string text;
  for (const ScreenLine& line : heading(columns)) text += line.text + "\n";
  for (size_t i = 0; i < std::min(entries_.size(), kPlainEntries); ++i)
    text += entry_line(entries_[i], columns) + "\n";
  return text + "\n";
}

}  // namespace locus::output
