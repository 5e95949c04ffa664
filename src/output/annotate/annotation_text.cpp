// An annotation for people: the source with a share for each line, and then the code.
#include <algorithm>

#include "base/text.h"
#include "output/annotate/annotation.h"
#include "output/summary.h"

namespace locus::output {
namespace {

// In a longer run of rows, only those near a sample are shown.
constexpr size_t kLongestWholeRun = 100;
constexpr size_t kRowsAroundSamples = 6;
// Further listings are shown only if they have a hundredth of the samples.
constexpr size_t kListingsAlwaysShown = 3;

std::string share_of_amount(const query::Amount& part, const query::Amount& whole) {
  if (part.samples == 0) return "";
  return whole.weight != 0 ? format_share(part.weight, whole.weight)
                           : format_share(part.samples, whole.samples);
}

std::string printable_source(std::string_view line) {
  constexpr size_t kTabWidth = 8;
  std::string expanded;
  for (const char each : line) {
    const bool is_tab = each == '\t';
    expanded.append(is_tab ? kTabWidth - expanded.size() % kTabWidth : 1, is_tab ? ' ' : each);
  }
  return printable(expanded);
}

class AnnotationPrinter {
 public:
  AnnotationPrinter(const EventAnnotation& event, const AnnotateOptions& options, Sink& out)
      : event_(event), options_(options), out_(out) {}

  void write(const Annotation& annotation) {
    const CodeCost& cost = event_.cost;
    out_.print("{} in {}\n", printable(annotation.function), printable(annotation.image));
    out_.print("{}: {}, {}, {} of the profile", printable(event_.metric.name),
               count_of(cost.all.samples, "sample", "samples"), format_weight(event_.metric, cost.all.weight),
               share_of_amount(cost.all, event_.metric.amount));
    if (cost.self.samples != cost.all.samples)
      out_.print("; {} its own, {} in inlined calls", with_commas(cost.self.samples),
                 with_commas(cost.all.samples - cost.self.samples));
    out_.write("\n");
    if (options_.with_source || !options_.with_code) write_lines();
    size_t shown = 0;
    query::Amount hidden;
    for (const CodeListing& listing : event_.listings) {
      if (options_.full || shown < kListingsAlwaysShown ||
          listing.cost.all.samples * 100 >= cost.all.samples) {
        write_listing(listing);
        ++shown;
      } else {
        hidden += listing.cost.all;
      }
    }
    if (shown == event_.listings.size()) return;
    out_.print("\n{} in {}; --full shows all\n", share_of_amount(hidden, cost.all),
               count_of(event_.listings.size() - shown, "more listing", "more listings"));
  }

 private:
  void write_row(const query::Amount& amount, const std::string& text) {
    const std::string row = fmt::format("{:>7}  {}", share_of_amount(amount, event_.cost.all), text);
    out_.print("{}\n", elide(row.substr(0, row.find_last_not_of(' ') + 1), options_.width));
  }

  // Calls `show` with each row to be shown, and whether rows before it were left out.
  template <typename Row, typename Show>
  void for_each_shown(const std::vector<Row>& rows, std::string_view noun, Show show) {
    std::vector<bool> is_shown(rows.size(), options_.full || rows.size() <= kLongestWholeRun);
    for (size_t at = 0; at < rows.size(); ++at) {
      if (rows[at].cost.all.samples == 0) continue;
      const size_t end = std::min(at + kRowsAroundSamples + 1, rows.size());
      for (size_t near = at - std::min(at, kRowsAroundSamples); near < end; ++near) is_shown[near] = true;
    }
    size_t left_out = 0;
    for (size_t at = 0; at <= rows.size(); ++at) {
      if (at < rows.size() && !is_shown[at]) {
        ++left_out;
        continue;
      }
      if (left_out > 0)
        write_row({}, fmt::format("... {} {}{} with no samples", with_commas(left_out), noun,
                                  left_out == 1 ? "" : "s"));
      if (at < rows.size()) show(rows[at], left_out > 0);
      left_out = 0;
    }
  }

  void write_lines() {
    const AnnotatedLine* previous = nullptr;
    for_each_shown(event_.lines, "line", [&](const AnnotatedLine& row, bool after_cut) {
      if (row.line == 0) {
        out_.write("\n");
        return write_row(row.cost.all, "has no source line");
      }
      if (previous == nullptr || previous->file != row.file) {
        out_.print("\nSource of {}\n", row.file.empty() ? "an unknown file" : printable(row.file));
      } else if (!after_cut && previous->line + 1 != row.line && row.source) {
        write_row({}, "...");
      }
      write_row(row.cost.all, fmt::format("{:>5}  {}", row.line, printable_source(row.source.value_or(""))));
      previous = &row;
    });
  }

  void write_position(const AnnotatedInstruction& row) {
    const SourcePosition& position = row.position;
    std::string text = fmt::format("{}:{}", printable(base_name(position.file)), position.line);
    if (row.source) text += "  " + printable_source(trim(*row.source));
    constexpr size_t kInlinedNameWidth = 60;
    if (!position.inlined.empty())
      text += fmt::format("  [{}]", shorten_function(printable(position.inlined), kInlinedNameWidth));
    write_row({}, text);
  }

  void write_listing(const CodeListing& listing) {
    const std::string share = share_of_amount(listing.cost.all, event_.cost.all);
    if (listing.is_interpreted) return out_.print("\nInterpreted: {}\n", share);
    out_.print("\nCode in {}{}: {}\n", printable(listing.image),
               listing.host.empty() ? "" : ", inlined into " + printable(listing.host), share);
    const SourcePosition* shown = nullptr;
    for_each_shown(listing.instructions, "instruction", [&](const AnnotatedInstruction& row, bool after_cut) {
      if (row.follows_gap && !after_cut) write_row({}, "...");
      const SourcePosition& position = row.position;
      const bool is_same = shown != nullptr && !after_cut &&
                           std::tie(shown->line, shown->file, shown->inlined) ==
                               std::tie(position.line, position.file, position.inlined);
      if (position.line != 0 && !is_same) {
        write_position(row);
        shown = &position;
      }
      const std::string address =
          row.vma ? fmt::format("{:x}", row.vma->value) : fmt::format("+{:x}", row.offset.value);
      write_row(row.cost.all,
                fmt::format("  {} {}  {}{}", row.is_jumped_to ? '>' : ' ', address, printable(row.text),
                            row.target.empty() ? "" : fmt::format(" <{}>", printable(row.target))));
    });
  }

  const EventAnnotation& event_;
  const AnnotateOptions& options_;
  Sink& out_;
};

}  // namespace

void write_annotation_text(const Annotation& annotation, const AnnotateOptions& options, Sink& out) {
  for (const EventAnnotation& event : annotation.events) {
    if (&event != annotation.events.data()) out.write("\n");
    AnnotationPrinter(event, options, out).write(annotation);
  }
}

}  // namespace locus::output
