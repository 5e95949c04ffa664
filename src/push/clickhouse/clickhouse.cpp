#include "push/clickhouse/clickhouse.h"

#include <absl/container/flat_hash_set.h>

#include <numeric>
#include <random>

#include "base/clock.h"
#include "base/wall_clock.h"
#include "clickhouse/row_binary.h"
#include "push/clickhouse/sample_rows.h"

namespace locus::push {
namespace {

using clickhouse::Client;

// What outlasts the sending of one profile.
class Database {
 public:
  explicit Database(ClickHouseOptions options) : options_(std::move(options)) {}

  const ClickHouseOptions& options() const { return options_; }
  const clickhouse::Layout& layout() const { return layout_; }
  bool is_prepared() const { return layout_.has_tables; }
  void forget_layout() { layout_ = {}; }
  uint64_t new_copy() { return uint64_t{random_()} << 32U | random_(); }

  // Again each hour, for --keep and for shards that have got their tables since.
  Result<void> prepare(Client& client, const Warn& warn) {
    if (is_prepared() && now_ns() < prepared_at_ + 3600 * kSecond) return {};
    LOCUS_ASSIGN(clickhouse::Layout layout, clickhouse::create_tables(client, options_.cluster));
    if (layout.is_partial) {
      warn(
          "some shards lack the tables, and without ZooKeeper they cannot be created from here; this server "
          "gets all rows for now\n"
          "run 'locus push URL --cluster NAME --create' with the URL of each");
    }
    if (options_.keep_ns != 0) {
      const uint64_t now = now_ns(CLOCK_REALTIME);
      const auto minute = static_cast<uint32_t>((now - std::min(now, options_.keep_ns)) / kSecond /
                                                clickhouse::kSecondsInMinute);
      LOCUS_ASSIGN(const bool reaches_all,
                   clickhouse::drop_older_than(client, layout, minute * clickhouse::kSecondsInMinute));
      if (!reaches_all)
        warn(
            "without ZooKeeper, --keep frees space only on this server\nhave a 'locus push --keep' use the "
            "URL of each shard");
    }
    layout_ = std::move(layout);
    prepared_at_ = now_ns();
    return {};
  }

 private:
  ClickHouseOptions options_;
  clickhouse::Layout layout_;
  uint64_t prepared_at_ = 0;
  std::random_device random_;
};

// A row of a file that has grown since wins over the earlier one. Otherwise the first stays, so a query never
// loses the copy that it chose.
uint64_t version_of(uint64_t samples) {
  constexpr unsigned kTimeBits = 42;
  constexpr uint64_t kLatest = (uint64_t{1} << kTimeBits) - 1;
  return std::min(samples, UINT64_MAX >> kTimeBits) << kTimeBits |
         (kLatest - (now_ns(CLOCK_REALTIME) / kMillisecond & kLatest));
}

Outcome outcome_of_error(int code) {
  if (code == EAGAIN || code == ENOENT) return Outcome::unavailable;
  return code == EACCES     ? Outcome::misconfigured
         : code == EMSGSIZE ? Outcome::too_large
                            : Outcome::server_fault;
}

// Adds the rows of one month that the server lacks.
class DictionaryUpload {
 public:
  DictionaryUpload(Client& client, const clickhouse::Layout& layout, uint16_t month, size_t max_size)
      : client_(client), layout_(layout), month_(month), max_size_(max_size) {}

  // A row is sent only once the server has all that it refers to.
  Result<void> send(const Dictionary& dictionary, std::vector<uint64_t> ids) {
    LOCUS_ASSIGN(auto stacks, find_missing(dictionary, &Dictionary::stack, std::exchange(ids, {})));
    for (const clickhouse::StackRow& stack : stacks)
      ids.insert(ids.end(), stack.locations.begin(), stack.locations.end());
    LOCUS_ASSIGN(auto locations, find_missing(dictionary, &Dictionary::location, std::exchange(ids, {})));
    for (const clickhouse::LocationRow& location : locations) {
      if (location.image != 0) ids.push_back(location.image);
    }
    LOCUS_ASSIGN(auto images, find_missing(dictionary, &Dictionary::image, std::move(ids)));
    LOCUS_TRY(insert(images));
    LOCUS_TRY(insert(locations));
    return insert(stacks);
  }

 private:
  template <typename Row>
  Result<std::vector<Row>> find_missing(const Dictionary& dictionary,
                                        Row (Dictionary::*row_of)(uint64_t) const,
                                        std::vector<uint64_t> ids) {
    std::ranges::sort(ids);
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    absl::flat_hash_set<uint64_t> known;
    for (size_t at = 0; at < ids.size(); at += clickhouse::kIdsInQuery) {
      const auto some = std::span(ids).subspan(at, std::min(clickhouse::kIdsInQuery, ids.size() - at));
      LOCUS_ASSIGN(const std::string rows,
                   client_.select(fmt::format("SELECT id FROM {} WHERE month = {} AND {}",
                                              client_.table(layout_.table(Row::kTable)), month_,
                                              clickhouse::has_id_in(some))));
      LOCUS_TRY(clickhouse::read_rows<uint64_t>(rows, [&](uint64_t id) { known.insert(id); }));
    }
    std::vector<Row> missing;
    for (const uint64_t id : ids) {
      if (!known.contains(id)) missing.emplace_back((dictionary.*row_of)(id)).month = month_;
    }
    return missing;
  }

  template <typename Row>
  Result<void> insert(std::vector<Row>& rows) {
    const std::string table = layout_.table(Row::kTable);
    std::string body;
    for (Row& row : rows) {
      const size_t before = body.size();
      clickhouse::append(body, row);
      if (before == 0 || body.size() <= max_size_) continue;
      LOCUS_TRY(client_.insert(table, std::string_view(body).substr(0, before)));
      body.erase(0, before);
    }
    return body.empty() ? Result<void>() : client_.insert(table, body);
  }

  Client& client_;
  const clickhouse::Layout& layout_;
  uint16_t month_;
  size_t max_size_;
};

class ClickHouseUpload : public Upload {
 public:
  ClickHouseUpload(Database& database, const profile::Profile& profile, Warn warn)
      : database_(database),
        dictionary_(profile),
        rows_(make_sample_rows(profile, database.options().pieces, dictionary_)),
        warn_(std::move(warn)) {}

  bool is_finished(const Progress& progress) const override {
    return progress.rows >= rows_.size() && database_.is_prepared();
  }

  Result<Piece> send(const Progress& from, size_t max_size, http::Connection& connection,
                     const http::Credentials& credentials) override {
    Client client(database_.options().server, connection, credentials);
    Piece piece{.next = from};
    Result<void> sent = database_.prepare(client, warn_);
    if (sent && from.rows < rows_.size()) sent = send_rows(client, max_size, piece);
    if (sent) return piece;
    if (sent.error().code == ENOENT) database_.forget_layout();
    piece.verdict = {outcome_of_error(sent.error().code), sent.error().message};
    return piece;
  }

 private:
  // A piece has rows of one day, which are all within the horizon or all beyond it.
  Result<void> send_rows(Client& client, size_t max_size, Piece& piece) {
    const clickhouse::Layout& layout = database_.layout();
    const auto kind_of = [&](const clickhouse::SampleRow& row) {
      return std::pair(row.minute / clickhouse::kSecondsInDay, row.minute < layout.horizon);
    };
    const std::span<clickhouse::SampleRow> rest =
        std::span(rows_).subspan(static_cast<size_t>(piece.next.rows));
    std::string body;
    std::vector<uint64_t> stacks;
    for (clickhouse::SampleRow& row : rest) {
      const uint64_t samples = std::accumulate(row.counts.begin(), row.counts.end(), uint64_t{0});
      row.copy = database_.new_copy();
      row.version = version_of(samples + row.lost);
      clickhouse::append(body, row);
      if (piece.rows > 0 && (body.size() > max_size || kind_of(row) != kind_of(rest[0]))) break;
      stacks.insert(stacks.end(), row.stacks.begin(), row.stacks.end());
      piece = {body.size(), piece.rows + 1, piece.samples + samples, {piece.next.rows + 1}};
    }
    if (rest[0].minute < layout.horizon) {
      piece.verdict = {Outcome::refused, fmt::format("--keep has dropped all before {}",
                                                     format_local_time(layout.horizon * kSecond))};
      return {};
    }
    LOCUS_TRY(DictionaryUpload(client, layout, clickhouse::month_of(rest[0].minute), max_size)
                  .send(dictionary_, std::move(stacks)));
    return client.insert(layout.table(clickhouse::SampleRow::kTable),
                         std::string_view(body).substr(0, piece.size));
  }

  Database& database_;
  Dictionary dictionary_;
  std::vector<clickhouse::SampleRow> rows_;
  Warn warn_;
};

class ClickHouse : public Destination {
 public:
  explicit ClickHouse(ClickHouseOptions options) : database_(std::move(options)) {}

  std::string name() const override { return database_.options().server.name; }
  std::unique_ptr<Upload> start(const profile::Profile& profile, const Warn& warn) override {
    return std::make_unique<ClickHouseUpload>(database_, profile, warn);
  }

 private:
  Database database_;
};

}  // namespace

std::unique_ptr<Destination> make_clickhouse(ClickHouseOptions options) {
  return std::make_unique<ClickHouse>(std::move(options));
}

}  // namespace locus::push
