#include "store/load.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "profile/format.h"
#include "query/heap.h"
#include "query/labels.h"
#include "query/waits.h"
#include "store/directory.h"
#include "store/join_parts.h"
#include "store/merger.h"

namespace locus::store {
namespace {

void ignore_warning(const std::string& /*message*/) {}

struct Input {
  Source source;
  std::optional<ListedProfile> listed;  // if it was found in a directory
};

class Loader {
 public:
  Loader(const Request& request, Window& window, const Converters& converters, const Warn& warn)
      : request_(request),
        window_(window),
        converters_(converters),
        warn_(warn),
        filter_(request.filter, request.shape) {}

  Result<Loaded> load() {
    LOCUS_TRY(list_inputs());
    if (request_.joins_parts) find_time_zero();
    const size_t passed_over = pass_over_parts();
    Result<Loaded> loaded = read_inputs(warn_);
    if (loaded && (heap_parts_.needs_second_pass() || filter_.needs_restart())) {
      filter_.restart();
      loaded = read_inputs(ignore_warning);
    }
    LOCUS_TRY(loaded);
    LOCUS_ASSIGN(loaded->summary.filtered, filter_.finish());
    if (passed_over > 0) {
      loaded->summary.notes.push_back(fmt::format(
          "this summary leaves out {} of the files, which the filter rules out", with_commas(passed_over)));
    }
    return loaded;
  }

 private:
  Result<void> list_inputs() {
    for (const std::string& path : request_.paths) {
      Source source(path, converters_);
      if (source.is_directory_of_profiles()) {
        LOCUS_TRY(list_directory(path));
      } else {
        inputs_.push_back({std::move(source)});
      }
    }
    return {};
  }

  Result<void> list_directory(const std::string& directory) {
    LOCUS_ASSIGN(std::vector<ListedProfile> listed, list_profiles(directory, warn_));
    query::WallWindow window;
    if (window_.is_given() && listed.front().span.begin != 0) {
      LOCUS_ASSIGN(const profile::Profile newest,
                   Source(listed.back().path, converters_).read(ignore_warning));
      const uint64_t end = query::wall_span(newest).value_or(listed.back().span).end;
      LOCUS_ASSIGN(window, window_.window_for({listed.front().span.begin, end}));
    }
    for (ListedProfile& each : listed) {
      if (each.span.end <= window.begin || each.span.begin >= window.end) continue;
      Source source(each.path, converters_);
      inputs_.push_back({std::move(source), std::move(each)});
    }
    return {};
  }

  // Joined parts all count their time from the start of the earliest rotating recording. A filter on time
  // must know that before it sees the first part, and no filter may change it.
  void find_time_zero() {
    for (Input& input : inputs_) {
      if (!input.listed && !request_.filter.has_time_range()) continue;
      // A file that cannot be read is reported when its turn comes.
      const std::vector<profile::Recording> recordings =
          input.listed && input.listed->part
              ? std::vector{*input.listed->part}
              : input.source.read_recordings().value_or(std::vector<profile::Recording>());
      for (const profile::Recording& recording : recordings) {
        if (!recording.series.empty()) time_zero_ = std::min(time_zero_, recording.start_unix_ns);
      }
    }
  }

  uint64_t shift_of(const profile::Recording& recording) const {
    if (recording.series.empty() || is_single_file()) return 0;
    return recording.start_unix_ns - std::min(recording.start_unix_ns, time_zero_);
  }

  bool is_single_file() const {
    return request_.paths.size() == 1 && inputs_.size() == 1 && !inputs_[0].listed;
  }

  // Drops the parts of rotating recordings whose labels or times fail the filter. Returns their number.
  size_t pass_over_parts() {
    const auto is_ruled_out = [&](const Input& input) {
      if (!input.listed || !input.listed->part) return false;
      const profile::Recording& part = *input.listed->part;
      return !filter_.may_pass(part, input.listed->span.end - part.start_unix_ns, shift_of(part));
    };
    if (!std::all_of(inputs_.begin(), inputs_.end(), is_ruled_out))
      return std::erase_if(inputs_, is_ruled_out);
    // Nothing will match. A few parts are enough for the error to say what there is.
    std::set<std::string> labels;
    const std::string last = inputs_.empty() ? "" : inputs_.back().source.path();
    return std::erase_if(inputs_, [&](const Input& input) {
      return !labels.insert(query::describe_labels(*input.listed->part)).second &&
             input.source.path() != last;
    });
  }

  // Empty if the file lies outside the window, or was deleted by its recorder.
  Result<std::optional<profile::Profile>> read_in_window(Input& input, const Warn& warn) {
    Result<profile::Profile> part =
        input.source.read(input.listed && input.listed->is_being_written ? ignore_warning : warn);
    if (!part && input.listed && part.error().code == ENOENT) return std::nullopt;
    LOCUS_TRY(part);
    query::explain_waits(*part);
    if (!window_.is_given()) {
      derive_heap(*part, {});
      return std::move(*part);
    }
    const std::optional<query::WallWindow> span = query::wall_span(*part);
    if (!span) return fail("{} does not say when it was recorded: use --from and --to", input.source.path());
    LOCUS_ASSIGN(const query::WallWindow window, window_.window_for(*span));
    derive_heap(*part, window);
    if (!query::cut_to_window(*part, window)) return std::nullopt;
    return std::move(*part);
  }

  // The filter's range on a recording's own clock.
  std::pair<uint64_t, uint64_t> range_of(const profile::Recording& recording,
                                         const query::WallWindow& window) const {
    const auto since = [](uint64_t time, uint64_t zero) {
      return time == profile::kForever ? time : time - std::min(time, zero);
    };
    const uint64_t shift = shift_of(recording);
    return {std::max(since(request_.filter.from_ns, shift), since(window.begin, recording.start_unix_ns)),
            std::min(since(request_.filter.to_ns, shift), since(window.end, recording.start_unix_ns))};
  }

  void derive_heap(profile::Profile& part, const query::WallWindow& window) {
    if (!request_.derives_heap) return;
    query::HeapRequest heap{.parts = request_.joins_parts ? &heap_parts_ : nullptr,
                            .keeps_rss = std::ranges::count(request_.filter.events, profile::kRssEvent) > 0};
    for (const profile::Recording& recording : part.recordings)
      heap.ranges.push_back(range_of(recording, window));
    query::derive_heap(part, heap);
  }

  void apply_filter(profile::Profile& part) {
    std::vector<uint64_t> shifts;
    shifts.reserve(part.recordings.size());
    for (const profile::Recording& recording : part.recordings) shifts.push_back(shift_of(recording));
    const std::vector<profile::Sample> frees = query::take_frees(part);
    filter_.apply(part, shifts);
    for (const profile::Sample& free : frees) {
      if (free.time_ns < range_of(part.recordings[query::recording_of(part, free.thread)], {}).second)
        part.samples.push_back(free);
    }
  }

  Result<Loaded> read_inputs(const Warn& warn) {
    const bool joins_parts = request_.joins_parts && !is_single_file();
    query::Summarizer summarizer(joins_parts);
    Merger merger;
    std::optional<Summer> summer;
    if (request_.sums) summer.emplace(*request_.sums);
    Loaded loaded;
    for (Input& input : inputs_) {
      LOCUS_ASSIGN(std::optional<profile::Profile> part, read_in_window(input, warn));
      if (!part) continue;
      summarizer.add(*part);
      apply_filter(*part);
      if (is_single_file()) {
        loaded.profile = std::move(*part);
      } else {
        LOCUS_TRY(summer ? summer->add(*part) : merger.add(*part));
      }
    }
    if (!is_single_file()) loaded.profile = summer ? summer->take() : merger.take();
    if (summer) loaded.callers = summer->take_callers();
    if (loaded.profile.recordings.empty())
      return window_.is_given() ? window_.nothing_recorded()
                                : fail("the profiles were deleted while they were read");
    if (joins_parts) join_parts(loaded.profile, loaded.callers, time_zero_);
    loaded.summary = summarizer.finish(loaded.profile.recordings);
    return loaded;
  }

  const Request& request_;
  Window& window_;
  const Converters& converters_;
  const Warn& warn_;
  query::SampleFilter filter_;
  query::HeapParts heap_parts_;
  std::vector<Input> inputs_;
  uint64_t time_zero_ = profile::kForever;
};

}  // namespace

Result<Loaded> load(const Request& request, Window& window, const Converters& converters, const Warn& warn) {
  return Loader(request, window, converters, warn).load();
}

}  // namespace locus::store
