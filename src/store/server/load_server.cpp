#include "store/server/load_server.h"

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "clickhouse/row_binary.h"
#include "query/heap.h"
#include "query/wait_stacks.h"
#include "query/waits.h"
#include "store/server/code_reader.h"
#include "store/server/queries.h"

namespace locus::store {
namespace {

using clickhouse::kMinuteNs;
using clickhouse::kSecondsInMinute;
using clickhouse::read_rows;

constexpr uint64_t kQueryTimeoutNs = 600 * kSecond;

Result<void> check_answerable(const Grain& grain, const query::Filter& filter) {
  using enum query::Key;
  for (const query::Key key : {thread, cpu, type, lock, waker}) {
    if (std::ranges::count(grain.keys, key) > 0)
      return needs_files(fmt::format("--by {}", query::kKeyNames[static_cast<size_t>(key)]));
  }
  if (grain.arguments.time_step_ns % kMinuteNs != 0)
    return needs_files("a step that is not in whole minutes");
  if (!filter.pids.empty() || !filter.tids.empty() || !filter.cpus.empty())
    return needs_files("a filter by PID, thread or CPU");
  if (filter.has_time_range())
    return needs_files("a range with --from or --to, unlike one with --since and --until,");
  if (std::ranges::any_of(filter.events, query::is_of_live_blocks)) return needs_files("what is live");
  return {};
}

profile::WaitReason reason_named(std::string_view name) {
  auto reason = profile::WaitReason::cpu;
  while (reason != profile::WaitReason::other && query::name_of(reason) != name)
    reason = static_cast<profile::WaitReason>(static_cast<uint8_t>(reason) + 1);
  return reason;
}

class ServerReader {
 public:
  ServerReader(clickhouse::Client& client, clickhouse::Layout layout, const Grain& grain,
               const query::Filter& filter)
      : client_(client),
        layout_(std::move(layout)),
        table_(client.table(layout_.table(clickhouse::SampleRow::kTable))),
        grain_(grain),
        filter_(filter) {}

  Result<profile::Profile> read(Window& window) {
    LOCUS_ASSIGN(const Minutes minutes, choose_minutes(window));
    Queries queries(table_, filter_, minutes);
    LOCUS_TRY(read_overview(queries));
    queries.group_by(grain_, found_.begin);
    LOCUS_TRY(read_groups(queries));
    if (groups_.empty()) return explain_nothing(window, minutes);
    for (const bool has_period : {true, false}) LOCUS_TRY(read_amounts(queries, has_period));
    LOCUS_TRY(add_samples(minutes));
    return std::move(profile_);
  }

 private:
  struct Group {
    profile::Sample sample;  // with its time, thread and event
    uint64_t period = 0;
    std::string wait;
  };
  struct Sum {
    const Group* group = nullptr;
    uint64_t stack = 0;
    query::Amount amount;
    double blocks = 0;
    double variance = 0;
  };

  Result<Minutes> choose_minutes(Window& window) {
    Minutes minutes{.begin = layout_.horizon};
    if (!window.is_given()) return minutes;
    LOCUS_ASSIGN(
        const std::string rows,
        client_.select(fmt::format(
            "SELECT toUInt32(min(minute)), toUInt32(max(minute)) FROM {} WHERE minute >= toDateTime({})",
            table_, layout_.horizon)));
    query::WallWindow span;
    LOCUS_TRY((read_rows<uint32_t, uint32_t>(rows, [&](uint32_t first, uint32_t last) {
      span = {first * kSecond, last * kSecond + kMinuteNs};
    })));
    LOCUS_ASSIGN(const query::WallWindow wanted, window.window_for(span));
    const auto seconds = [](uint64_t minute) {
      return static_cast<uint32_t>(std::min<uint64_t>(minute * kSecondsInMinute, UINT32_MAX));
    };
    if (wanted.begin % kMinuteNs != 0 || (wanted.end != profile::kForever && wanted.end % kMinuteNs != 0))
      first_.notes.emplace_back(
          "the server has sums by the minute, so the window is widened to whole minutes");
    return Minutes{std::max(layout_.horizon, seconds(wanted.begin / kMinuteNs)),
                   seconds((wanted.end - 1) / kMinuteNs + 1)};
  }

  Result<void> read_overview(const Queries& queries) {
    LOCUS_ASSIGN(const std::string rows, client_.select(queries.overview()));
    return read_rows<uint32_t, uint32_t, uint64_t, uint64_t, uint64_t, uint64_t>(
        rows, [&](uint32_t first, uint32_t last, uint64_t hosts, uint64_t lost, uint64_t unsampled_ns,
                  uint64_t unread_scripts) {
          found_ = {first, last + kSecondsInMinute};
          first_.target = fmt::format("{}: {} host{}, {} to {}", client_.server().name, with_commas(hosts),
                                      hosts == 1 ? "" : "s", format_local_time(found_.begin * kSecond),
                                      format_local_time(found_.end * kSecond));
          first_.counters = {.lost = lost,
                             .unsampled_ns = unsampled_ns,
                             .duration_ns = (found_.end - found_.begin) * kSecond,
                             .unread_scripts = unread_scripts};
        });
  }

  Failure explain_nothing(const Window& window, const Minutes& minutes) {
    const Result<std::string> rows =
        client_.select(fmt::format("SELECT host, label_keys, label_values, process FROM {} WHERE minute >= "
                                   "toDateTime({}) AND minute <= toDateTime({}) AND event != '' LIMIT 1",
                                   table_, minutes.begin, minutes.end - 1));
    if (!rows) return Failure(rows.error());
    if (rows->empty() && window.is_given()) return window.nothing_recorded();
    std::string example;
    using Texts = std::vector<std::string>;
    std::ignore = read_rows<std::string, Texts, Texts, std::string>(
        *rows,
        [&](const std::string& host, const Texts& keys, const Texts& values, const std::string& process) {
          example = fmt::format("the process {} on {}", process, host);
          for (size_t i = 0; i < std::min(keys.size(), values.size()); ++i)
            example += fmt::format(", {}={}", keys[i], values[i]);
        });
    return example.empty() ? fail("it has no samples")
                           : fail("no sample matches the filter; there are, for one, those of {}", example);
  }

  uint16_t event_of(const clickhouse::SampleKey& key) {
    const auto known = std::ranges::find(profile_.events, key.event, &profile::Event::name);
    const auto id = static_cast<uint16_t>(known - profile_.events.begin());
    if (known == profile_.events.end()) {
      profile_.events.push_back({key.event, 0, key.frequency,
                                 static_cast<profile::Unit>(std::min<uint8_t>(key.unit, 2)),
                                 key.is_interval != 0});
    } else if (known->frequency != key.frequency) {
      known->frequency = 0;
    }
    return id;
  }

  profile::ThreadId thread_of(const clickhouse::SampleKey& key) {
    const auto [recording, is_new] =
        recordings_.try_emplace({key.host, key.label_keys, key.label_values}, profile_.recordings.size());
    if (is_new) {
      profile::Recording& added =
          profile_.recordings.emplace_back(profile_.recordings.empty() ? first_ : profile::Recording());
      std::tie(added.engine, added.host, added.start_unix_ns, added.finished) =
          std::tuple(profile::kServerEngine, key.host, found_.begin * kSecond, true);
      for (size_t i = 0; i < std::min(key.label_keys.size(), key.label_values.size()); ++i) {
        if (!key.label_values[i].empty()) added.labels.push_back({key.label_keys[i], key.label_values[i]});
      }
    }
    const auto process =
        processes_.try_emplace({recording->second, key.container, key.process}, profile_.processes.size());
    if (process.second) {
      profile_.processes.push_back(
          {.recording = recording->second, .name = key.process, .container = key.container});
      for (const bool is_idle : {false, true})
        profile_.threads.push_back(
            {.process = process.first->second, .comm = key.process, .is_idle = is_idle});
    }
    return process.first->second * 2 + (key.is_idle != 0 ? 1 : 0);
  }

  Result<void> read_groups(const Queries& queries) {
    LOCUS_ASSIGN(const std::string rows, client_.select(queries.groups()));
    std::vector<std::tuple<uint64_t, uint32_t, clickhouse::SampleKey>> found;
    LOCUS_TRY((read_rows<uint64_t, uint32_t, clickhouse::SampleKey>(
        rows, [&](auto&... columns) { found.emplace_back(columns...); })));
    // As in a file, the clock is the first event.
    std::ranges::sort(found, {}, [](const auto& each) {
      const clickhouse::SampleKey& key = std::get<2>(each);
      return std::tuple(key.unit != static_cast<uint8_t>(profile::Unit::nanoseconds), key.is_interval,
                        key.event, std::get<0>(each));
    });
    for (const auto& [number, step, key] : found)
      groups_[number] = {
          {.time_ns = step * grain_.arguments.time_step_ns, .thread = thread_of(key), .event = event_of(key)},
          key.period,
          key.wait};
    return {};
  }

  Result<void> read_amounts(const Queries& queries, bool has_period) {
    std::vector<uint64_t> numbers;
    for (const auto& [number, group] : groups_) {
      if ((group.period != 0) == has_period) numbers.push_back(number);
    }
    // The server sums by one key several times as fast as by two.
    constexpr size_t kMostSeparateQueries = 12;
    if (numbers.size() > kMostSeparateQueries)
      return read_sums(queries.amounts(has_period, std::nullopt), has_period);
    for (const uint64_t number : numbers)
      LOCUS_TRY(read_sums(queries.amounts(has_period, number), has_period));
    return {};
  }

  Result<void> read_sums(const std::string& query, bool has_period) {
    // Each row becomes a thousand, so the server's usual blocks would be vast.
    LOCUS_ASSIGN(const std::string rows, client_.select(query, ", max_block_size = 64"));
    const auto add = [&](uint64_t number, uint64_t stack, uint64_t count, uint64_t weight, double blocks,
                         double variance) {
      // A group that was pushed a moment ago is left for the next reader.
      if (const auto group = groups_.find(number); group != groups_.end())
        sums_.push_back(
            {&group->second, stack, {count, weight + count * group->second.period}, blocks, variance});
    };
    if (!has_period) return read_rows<uint64_t, uint64_t, uint64_t, uint64_t, double, double>(rows, add);
    return read_rows<uint64_t, uint64_t, uint64_t>(
        rows, [&](uint64_t number, uint64_t stack, uint64_t count) { add(number, stack, count, 0, 0, 0); });
  }

  Result<void> add_samples(const Minutes& minutes) {
    StoredStacks stacks;
    for (const Sum& sum : sums_) stacks.try_emplace(sum.stack);
    LOCUS_TRY(read_stacks(client_, layout_,
                          fmt::format("month >= {} AND month <= {}", clickhouse::month_of(minutes.begin),
                                      clickhouse::month_of(minutes.end - 1)),
                          stacks, profile_));
    std::ranges::sort(sums_, {}, [](const Sum& sum) { return std::tuple(sum.stack, sum.group); });
    query::WaitStacks calls(profile_);
    for (Sum& sum : sums_) {
      const profile::Sample& stored = stacks.at(sum.stack);
      profile::Sample sample = sum.group->sample;
      std::tie(sample.stack, sample.end, sample.cut) = std::tuple(stored.stack, stored.end, stored.cut);
      if (!sum.group->wait.empty() || sum.blocks > 0) {
        sample.details = static_cast<profile::DetailsId>(profile_.details.size());
        profile::SampleDetails& details = profile_.details.emplace_back();
        if (sum.blocks > 0)
          details.block = {
              .call = calls.find_call(sample.stack), .count = sum.blocks, .variance = sum.variance};
        else
          details.wait = {.reason = reason_named(sum.group->wait),
                          .call = calls.judge_waiter(sample.stack).call};
      }
      // The window holds the end of a wait that was counted before it.
      if (grain_.arguments.time_step_ns == 0) sum.amount.samples = std::max<uint64_t>(sum.amount.samples, 1);
      LOCUS_TRY(add_in_pieces(sample, sum.amount));
    }
    return {};
  }

  // A sample has 32 bits for its count.
  Result<void> add_in_pieces(profile::Sample sample, query::Amount rest) {
    if (rest.samples >> 48U != 0) return fail("the table samples has a damaged row");
    do {
      sample.count = static_cast<uint32_t>(std::min<uint64_t>(rest.samples, UINT32_MAX));
      sample.period = sample.count == rest.samples ? rest.weight : rest.weight / rest.samples * sample.count;
      profile_.samples.push_back(sample);
      rest = {rest.samples - sample.count, rest.weight - sample.period};
    } while (rest.samples > 0);
    return {};
  }

  clickhouse::Client& client_;
  clickhouse::Layout layout_;
  std::string table_;
  const Grain& grain_;
  const query::Filter& filter_;
  profile::Profile profile_;
  profile::Recording first_;  // which describes the whole
  Minutes found_;
  std::map<uint64_t, Group> groups_;
  std::vector<Sum> sums_;
  std::map<std::tuple<std::string, std::vector<std::string>, std::vector<std::string>>, uint32_t> recordings_;
  std::map<std::tuple<uint32_t, std::string, std::string>, profile::ProcessId> processes_;
};

Result<profile::Profile> read_server(const ServerRequest& from, const query::Filter& filter, Window& window,
                                     const Warn& warn) {
  http::Waiter waiter;
  const http::ConnectionOptions options{from.server.address, from.ca_file, kQueryTimeoutNs};
  LOCUS_ASSIGN(const auto connection, http::Connection::create(options, waiter));
  LOCUS_ASSIGN(const http::Credentials credentials,
               http::read_credentials(from.credentials_file, from.server.address, warn));
  clickhouse::Client client(from.server, *connection, credentials);
  LOCUS_ASSIGN(clickhouse::Layout layout, clickhouse::read_layout(client));
  if (!layout.has_tables) return fail("it has no profiles; 'locus push' with this URL creates the tables");
  if (layout.is_partial)
    warn(fmt::format("the other shards of '{}' have no tables, so only this server's samples are read",
                     layout.cluster));
  return ServerReader(client, std::move(layout), from.grain, filter).read(window);
}

}  // namespace

Failure needs_files(std::string_view what) {
  return fail(
      "{} needs the files: a server has only sums by minute, event, host, container, process name, labels "
      "and a wait's reason",
      what);
}

query::Filter take_server_filter(query::Filter& filter) {
  query::Filter taken = filter;
  filter = {.events = std::exchange(taken.events, {}),
            .images = std::exchange(taken.images, {}),
            .operations = std::exchange(taken.operations, {}),
            .keeps_idle_threads = taken.keeps_idle_threads || !taken.comms.empty()};
  return taken;
}

Result<Loaded> load_server(const ServerRequest& from, const Request& request, Window& window,
                           const Converters& converters, const Warn& warn) {
  LOCUS_TRY(check_answerable(from.grain, request.filter));
  Result<profile::Profile> profile = read_server(from, request.filter, window, warn);
  if (!profile && profile.error().code == kWrongUsage) return Failure(profile.error());
  if (!profile) return fail("{}: {}", from.server.name, profile.error().message);
  if (converters.add_names) LOCUS_TRY(converters.add_names(*profile));
  Loaded loaded{std::move(*profile)};
  loaded.summary = query::summarize(loaded.profile);
  const query::Filter& all = request.filter;
  if (!all.comms.empty() || std::ranges::count(from.grain.keys, query::Key::comm) > 0)
    loaded.summary.notes.emplace_back("a server has the names of processes, and not those of their threads");
  query::Filter rest = all;
  take_server_filter(rest);
  LOCUS_ASSIGN(loaded.summary.filtered, query::apply_filter(loaded.profile, rest, request.shape));
  return loaded;
}

}  // namespace locus::store
