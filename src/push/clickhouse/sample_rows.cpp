#include "push/clickhouse/sample_rows.h"

#include <map>

#include "base/clock.h"
#include "clickhouse/row_binary.h"
#include "query/heap.h"
#include "query/metric.h"
#include "query/waits.h"
#include "query/wall.h"

namespace locus::push {
namespace {

using clickhouse::kMinuteNs;

constexpr size_t kMostStacksInRow = 10'000;

// What the rows of one recording share.
struct Origin {
  clickhouse::SampleKey key;
  std::string identity;
  uint64_t zero_unix_ns = 0;
  // For a profile that is moved to now. Whole minutes leave its rows as they are.
  int64_t minutes_moved = 0;

  uint64_t minute_of(uint64_t time_ns) const {
    return zero_unix_ns / kMinuteNs + time_ns / kMinuteNs +
           (zero_unix_ns % kMinuteNs + time_ns % kMinuteNs) / kMinuteNs;
  }
};

struct Sum {
  query::Amount amount;
  double blocks = 0;
  double variance = 0;
};

Origin origin_of(const profile::Recording& recording, const PieceOptions& options) {
  Origin origin{.key = {.host = recording.host}, .zero_unix_ns = recording.start_unix_ns};
  std::map<std::string, std::string> labels;
  for (const auto& [key, value] : recording.labels) labels[key] = value;
  for (const auto& [key, value] : options.labels) {
    labels[key] = value;
    if (key == "host") origin.key.host = value;
  }
  for (const auto& [key, value] : labels) {
    origin.key.label_keys.push_back(key);
    origin.key.label_values.push_back(value);
  }
  origin.identity = fmt::format("{} {} {} {} {} {}", recording.start_unix_ns, recording.series,
                                recording.part, recording.begin_ns, options.ends_now, recording.target);
  return origin;
}

class RowMaker {
 public:
  RowMaker(const profile::Profile& profile, const PieceOptions& options, Dictionary& dictionary)
      : profile_(profile),
        dictionary_(dictionary),
        metrics_(query::find_metrics(profile)),
        is_idle_(query::find_idle_threads(profile)) {
    for (const profile::Recording& recording : profile.recordings)
      origins_.push_back(origin_of(recording, options));
    identify_and_move(options.ends_now);
  }

  std::vector<clickhouse::SampleRow> make() {
    for (uint32_t id = 0; id < origins_.size(); ++id) {
      const profile::Recording& recording = profile_.recordings[id];
      clickhouse::SampleRow& row =
          add_row(id, origins_[id].minute_of(recording.begin_ns), origins_[id].key, 0);
      row.lost = recording.counters.lost;
      row.unsampled_ns = recording.counters.unsampled_ns;
      row.unread_scripts = recording.counters.unread_scripts;
    }
    const auto next_minute = [this](const profile::Sample& sample) {
      const uint64_t zero = origins_[query::recording_of(profile_, sample.thread)].zero_unix_ns;
      return sample.time_ns + kMinuteNs - (zero + sample.time_ns) % kMinuteNs;
    };
    for (const profile::Sample& sample : query::split_intervals(profile_, next_minute)) {
      // What is live is a reading at one moment, which cannot be added to the next.
      if (!query::is_of_live_blocks(profile_.events[sample.event].name)) add(sample);
    }
    for (const auto& [group, sums] : groups_) add_rows(group, sums);
    return std::move(rows_);
  }

 private:
  // The minute, the recording, the event, the container, the process, the reason, and whether it is idle.
  using Group = std::tuple<uint64_t, uint32_t, profile::EventId, std::string_view, std::string_view,
                           std::string_view, bool>;
  using Sums = absl::flat_hash_map<uint64_t, Sum>;

  void identify_and_move(bool ends_now) {
    std::vector<bool> has_sample(origins_.size());
    uint64_t last_minute = 0;
    for (const profile::Sample& sample : profile_.samples) {
      const uint32_t id = query::recording_of(profile_, sample.thread);
      Origin& origin = origins_[id];
      // A file that grows keeps its first sample. Without a start, all of them must tell it from others.
      if (!has_sample[id] || origin.zero_unix_ns == 0) {
        const uint64_t stack = origin.zero_unix_ns == 0 ? dictionary_.stack_id(sample) : 0;
        origin.identity = std::to_string(stable_hash(fmt::format(
            "{} {} {} {}", origin.identity, sample.time_ns, profile_.threads[sample.thread].tid, stack)));
      }
      has_sample[id] = true;
      last_minute = std::max(last_minute, origin.minute_of(query::end_of(profile_, sample)));
    }
    for (Origin& origin : origins_) {
      if (ends_now || origin.zero_unix_ns == 0)
        origin.minutes_moved = static_cast<int64_t>(now_ns(CLOCK_REALTIME) / kMinuteNs - last_minute);
    }
  }

  void add(const profile::Sample& sample) {
    const profile::Process& process = profile_.processes[profile_.threads[sample.thread].process];
    const profile::Wait* wait = query::wait_of(profile_, sample);
    // The kernel makes ever new workers, with names like "kworker/u16:3".
    const std::string_view name =
        process.name.starts_with("kworker/") ? "kworker" : std::string_view(process.name);
    Sum& sum =
        groups_[{origins_[process.recording].minute_of(sample.time_ns), process.recording, sample.event,
                 process.container, name, wait != nullptr ? query::name_of(wait->reason) : "",
                 is_idle_[sample.thread]}][dictionary_.stack_id(sample)];
    sum.amount += query::amount_of(sample);
    if (const profile::Block* block = query::block_of(profile_, sample)) {
      sum.blocks += block->count;
      sum.variance += block->variance;
    }
  }

  clickhouse::SampleRow& add_row(uint32_t recording, uint64_t minute, clickhouse::SampleKey key,
                                 size_t piece) {
    const Origin& origin = origins_[recording];
    std::string identity = fmt::format("{} {} {} ", origin.identity, minute, piece);
    clickhouse::append(identity, key);
    const uint64_t moved = std::min<uint64_t>(minute + static_cast<uint64_t>(origin.minutes_moved),
                                              UINT32_MAX / clickhouse::kSecondsInMinute);
    return rows_.emplace_back(
        clickhouse::SampleRow{.minute = static_cast<uint32_t>(moved * clickhouse::kSecondsInMinute),
                              .id = stable_hash(identity),
                              .key = std::move(key)});
  }

  void add_rows(const Group& group, const Sums& by_stack) {
    const auto& [minute, recording, event_id, container, process, wait, is_idle] = group;
    const profile::Event& event = profile_.events[event_id];
    clickhouse::SampleKey key = origins_[recording].key;
    std::tie(key.container, key.process, key.wait, key.is_idle) =
        std::tuple(container, process, wait, is_idle);
    std::tie(key.event, key.unit, key.is_interval, key.frequency) =
        std::tuple(metrics_.metrics[metrics_.of_event[event_id]].name, static_cast<uint8_t>(event.unit),
                   event.is_interval, event.frequency);
    // Equal counts in a row take almost no room.
    std::vector<std::pair<uint64_t, Sum>> sums(by_stack.begin(), by_stack.end());
    std::ranges::sort(sums, {},
                      [](const auto& each) { return std::pair(each.second.amount.samples, each.first); });
    const uint64_t period = !event.is_clock()      ? 0
                            : event.frequency != 0 ? kSecond / event.frequency
                                                   : event.period;
    const bool is_even = std::ranges::all_of(sums, [&](const auto& each) {
      return each.second.amount.weight == each.second.amount.samples * period;
    });
    for (size_t at = 0; at < sums.size(); ++at) {
      if (at % kMostStacksInRow == 0) add_row(recording, minute, key, at).key.period = is_even ? period : 0;
      clickhouse::SampleRow& row = rows_.back();
      const auto& [stack, sum] = sums[at];
      row.stacks.push_back(stack);
      row.counts.push_back(static_cast<uint32_t>(sum.amount.samples));
      if (row.key.period != 0) continue;
      row.weights.push_back(sum.amount.weight);
      row.blocks.push_back(static_cast<float>(sum.blocks));
      row.variances.push_back(static_cast<float>(sum.variance));
    }
  }

  const profile::Profile& profile_;
  Dictionary& dictionary_;
  query::MetricTable metrics_;
  std::vector<bool> is_idle_;
  std::vector<Origin> origins_;
  std::map<Group, Sums> groups_;
  std::vector<clickhouse::SampleRow> rows_;
};

}  // namespace

std::vector<clickhouse::SampleRow> make_sample_rows(const profile::Profile& profile,
                                                    const PieceOptions& options, Dictionary& dictionary) {
  return RowMaker(profile, options, dictionary).make();
}

}  // namespace locus::push
