#include "output/sql/tables.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "output/exported_code.h"
#include "output/sql/virtual_table.h"
#include "output/summary.h"
#include "query/heap.h"
#include "query/packages.h"
#include "query/waits.h"

namespace locus::output {
namespace {

// In SQL a sample with no stack has stack 0, with one frame that has no name.
uint32_t stack_number(const profile::Sample& sample) { return sample.stack + 1; }

void give_number(sqlite3_context* cell, uint64_t number) {
  sqlite3_result_int64(cell, static_cast<int64_t>(std::min<uint64_t>(number, INT64_MAX)));
}

// The part of a list, sorted by stack, that has the stack of a query's condition.
template <typename StackOf>
std::span<const uint32_t> find_stack(std::span<const uint32_t> list, sqlite3_value* wanted,
                                     StackOf stack_of) {
  const sqlite3_int64 stack = sqlite3_value_int64(wanted);
  const auto number_of = [&](uint32_t entry) { return sqlite3_int64{stack_of(entry)}; };
  return {std::ranges::lower_bound(list, stack, {}, number_of),
          std::ranges::upper_bound(list, stack, {}, number_of)};
}

void set_cost(sqlite3_index_info& plan, size_t rows) {
  plan.estimatedRows = static_cast<int64_t>(rows) + 1;
  plan.estimatedCost = static_cast<double>(plan.estimatedRows);
}

}  // namespace

class SqlTables::SampleCursor {
 public:
  using Source = SqlTables;

  explicit SampleCursor(SqlTables& tables) : tables_(tables), profile_(tables.profile_) {}

  static std::string columns() { return std::string(kSampleColumns); }

  static void plan(SqlTables& tables, sqlite3_index_info& plan) {
    const size_t samples = tables.profile_.samples.size();
    const bool has_stack = take_equality(plan, kStack, 1);
    plan.orderByConsumed =
        int{plan.nOrderBy == 1 && plan.aOrderBy[0].iColumn == kStack && plan.aOrderBy[0].desc == 0};
    plan.idxNum = int{has_stack || plan.orderByConsumed != 0};
    // A lookup costs a search as well.
    set_cost(plan, has_stack ? samples / (tables.used_stacks().size() + 1) + 4 : samples);
  }

  void start(int by_stack, std::span<sqlite3_value*> arguments) {
    order_ = by_stack != 0 ? tables_.samples_by_stack().data() : nullptr;
    at_ = 0;
    end_ = profile_.samples.size();
    if (arguments.empty()) return;
    const auto found = find_stack(tables_.samples_by_stack(), arguments[0],
                                  [this](uint32_t id) { return stack_number(profile_.samples[id]); });
    at_ = static_cast<size_t>(found.data() - order_);
    end_ = at_ + found.size();
  }

  bool is_done() const { return at_ >= end_; }
  void next() { ++at_; }
  int64_t row() const { return order_ != nullptr ? order_[at_] : static_cast<int64_t>(at_); }

  void give(sqlite3_context* cell, int column) const {
    const profile::Sample& sample = profile_.samples[static_cast<size_t>(row())];
    const profile::Thread& thread = profile_.threads[sample.thread];
    switch (column) {
      case kTime:
        return give_number(cell, sample.time_ns);
      case kWeight:
        return give_number(cell, sample.period);
      case kPid:
        return sqlite3_result_int(cell, profile_.processes[thread.process].pid);
      case kTid:
        return sqlite3_result_int(cell, thread.tid);
      case kStack:
        return give_number(cell, stack_number(sample));
      case kCount:
        return give_number(cell, sample.count);
      case kCpu:
        return sample.cpu == profile::kNone ? sqlite3_result_null(cell) : give_number(cell, sample.cpu);
      default:
        return tables_.give_text(cell, text_of(sample, thread, column));
    }
  }

 private:
  enum Column {
    kTime,
    kEvent,
    kWeight,
    kPid,
    kTid,
    kComm,
    kStack,
    kCount,
    kCpu,
    kProcess,
    kThreadName,
    kContainer,
    kHost,
    kLabels,
    kStackEnd,
    kLeaf,
    kWait,
    kLock,
    kWaker,
    kType
  };

  std::string_view text_of(const profile::Sample& sample, const profile::Thread& thread, int column) const {
    const profile::Process& process = profile_.processes[thread.process];
    switch (column) {
      case kEvent:
        return tables_.metrics_.metrics[tables_.metrics_.of_event[sample.event]].name;
      case kComm:
        return thread.comm;
      case kProcess:
        return process.name;
      case kThreadName:
        return thread.name;
      case kContainer:
        return process.container;
      case kHost:
        return profile_.recordings[process.recording].host;
      case kLabels:
        return tables_.labels_[process.recording];
      case kStackEnd:
        return kStackEndNames[static_cast<size_t>(sample.end)];
      case kType:
        return query::type_of(profile_, sample);
      case kLeaf:
        if (sample.stack == profile::kNone) return "";
        return tables_.function_name(tables_.symbols_.at(profile_.stacks[sample.stack].location).front());
      default:
        if (query::wait_of(profile_, sample) == nullptr) return "";
        return column == kWait   ? tables_.waits_.reason(sample)
               : column == kLock ? tables_.waits_.lock(sample)
                                 : tables_.waits_.waker(sample);
    }
  }

  SqlTables& tables_;
  const profile::Profile& profile_;
  const uint32_t* order_ = nullptr;
  size_t at_ = 0;
  size_t end_ = 0;
};

class SqlTables::FrameCursor {
 public:
  using Source = SqlTables;

  explicit FrameCursor(SqlTables& tables)
      : tables_(tables), profile_(tables.profile_), symbols_(tables.symbols_) {}

  static std::string columns() {
    return fmt::format("stack INTEGER, depth INTEGER, {}, outermost INTEGER, place INTEGER HIDDEN",
                       kPlaceColumns);
  }

  static void plan(SqlTables& tables, sqlite3_index_info& plan) {
    constexpr size_t kUsualDepth = 30;
    const bool has_stack = take_equality(plan, kStack, 1);
    const bool has_depth = take_equality(plan, kDepth, has_stack ? 2 : 1);
    plan.idxNum = (has_stack ? kByStack : 0) | (has_depth ? kByDepth : 0);
    set_cost(plan, (has_stack ? 1 : tables.used_stacks().size()) * (has_depth ? 1 : kUsualDepth));
  }

  void start(int plan, std::span<sqlite3_value*> arguments) {
    stacks_ = tables_.used_stacks();
    if ((plan & kByStack) != 0) stacks_ = find_stack(stacks_, arguments.front(), std::identity());
    last_depth_ = (plan & kByDepth) != 0 ? sqlite3_value_int64(arguments.back()) : INT64_MAX;
    enter_stack();
  }

  bool is_done() const { return stacks_.empty(); }

  void next() {
    if (depth_++ < last_depth_ && node_ != profile::kNone) {
      if (++index_ < symbols_.at(profile_.stacks[node_].location).size()) return;
      index_ = 0;
      node_ = profile_.stacks[node_].caller;
      if (node_ != profile::kNone) return;
    }
    stacks_ = stacks_.subspan(1);
    enter_stack();
  }

  int64_t row() const { return int64_t{stacks_.front()} << 30U | depth_; }

  void give(sqlite3_context* cell, int column) {
    if (column == kStack) return give_number(cell, stacks_.front());
    if (column == kDepth) return sqlite3_result_int64(cell, depth_);
    if (column == kOutermost) return give_number(cell, is_outermost() ? 1 : 0);
    if (node_ != profile::kNone) return give_place(cell, column, profile_.stacks[node_].location);
    if (column == kPlace || column == kInlined) give_number(cell, 0);
    if (column == kKind) tables_.give_text(cell, symbols_.kind_name(query::Symbols::kNowhere));
  }

 private:
  enum Column {
    kStack,
    kDepth,
    kFunction,
    kImage,
    kFile,
    kLine,
    kLanguage,
    kKind,
    kPackage,
    kOffset,
    kInlined,
    kOutermost,
    kPlace
  };
  static constexpr int kByStack = 1;
  static constexpr int kByDepth = 2;

  void enter_stack() {
    node_ = stacks_.empty() ? profile::kNone : stacks_.front() - 1;
    index_ = 0;
    depth_ = 0;
    has_outermost_ = false;
  }

  bool is_outermost() {
    if (node_ == profile::kNone) return true;
    if (!std::exchange(has_outermost_, true)) {
      outermost_depth_.resize(symbols_.size());
      int64_t depth = 0;
      for (profile::StackId at = stacks_.front() - 1; at != profile::kNone; at = profile_.stacks[at].caller) {
        for (const query::SymbolId id : symbols_.at(profile_.stacks[at].location))
          outermost_depth_[id] = depth++;
      }
    }
    return outermost_depth_[symbols_.at(profile_.stacks[node_].location)[index_]] == depth_;
  }

  void give_place(sqlite3_context* cell, int column, profile::LocationId id) {
    const profile::Location& location = profile_.locations[id];
    const query::SymbolId symbol = symbols_.at(id)[index_];
    const profile::SourceFrame source = source_of(profile_, id, index_);
    switch (column) {
      case kFunction:
        return tables_.give_text(cell, tables_.function_name(symbol));
      case kImage:
        return tables_.give_text(cell, location.image == profile::kNone ? "" : symbols_.home(symbol));
      case kFile:
        return tables_.give_text(cell, profile_.strings[source.file]);
      case kLine:
        return source.line == 0 ? sqlite3_result_null(cell) : give_number(cell, source.line);
      case kLanguage:
        return tables_.give_text(cell, symbols_.language(symbol));
      case kKind:
        return tables_.give_text(cell, symbols_.kind_name(symbol));
      case kOffset:
        return sqlite3_result_int64(cell, static_cast<int64_t>(location.offset.value));
      case kInlined:
        return give_number(cell, index_ + 1 < location.frame_count ? 1 : 0);
      case kPlace:
        return give_number(cell, (uint64_t{id} + 1) << 24U | index_);
      default:
        const auto [entry, is_new] = tables_.packages_.try_emplace({symbol, source.file});
        if (is_new) entry->second = query::package_of(symbols_, symbol, profile_.strings[source.file]);
        return tables_.give_text(cell, entry->second);
    }
  }

  SqlTables& tables_;
  const profile::Profile& profile_;
  const query::Symbols& symbols_;
  std::span<const uint32_t> stacks_;  // the current one, and those to come
  int64_t last_depth_ = 0;
  profile::StackId node_ = profile::kNone;
  size_t index_ = 0;  // among the frames of the node's location
  int64_t depth_ = 0;
  bool has_outermost_ = false;
  std::vector<int64_t> outermost_depth_;  // by symbol, for those of the current stack
};

// The same sums over `frames` take SQLite a step for each frame of each stack.
class SqlTables::FunctionCursor {
 public:
  using Source = SqlTables;

  explicit FunctionCursor(SqlTables& tables) : tables_(tables), rows_(tables.functions()) {}

  static std::string columns() { return std::string(kFunctionColumns); }
  static void plan(SqlTables& tables, sqlite3_index_info& plan) { set_cost(plan, tables.symbols_.size()); }
  void start(int /*plan*/, std::span<sqlite3_value*> /*arguments*/) { at_ = 0; }
  bool is_done() const { return at_ >= rows_.size(); }
  void next() { ++at_; }
  int64_t row() const { return static_cast<int64_t>(at_); }

  void give(sqlite3_context* cell, int column) const {
    const auto& [metric, frame, self, total] = rows_[at_];
    if (column >= kSelf) {
      const query::Amount& amount = column == kSelf || column == kSelfCount ? self : total;
      return give_number(cell, column >= kSelfCount ? amount.samples : amount.weight);
    }
    if (column == kEvent) return tables_.give_text(cell, metric->name);
    if (frame.location == profile::kNone) return;
    if (column == kFunction) return tables_.give_text(cell, tables_.function_name(frame.symbol));
    if (tables_.profile_.locations[frame.location].image != profile::kNone)
      tables_.give_text(cell, tables_.symbols_.home(frame.symbol));
  }

 private:
  enum Column { kEvent, kFunction, kImage, kSelf, kTotal, kSelfCount, kTotalCount };

  SqlTables& tables_;
  const std::vector<FunctionRow>& rows_;
  size_t at_ = 0;
};

SqlTables::SqlTables(const profile::Profile& profile)
    : profile_(profile),
      symbols_(profile),
      metrics_(query::find_metrics(profile)),
      waits_(profile, symbols_),
      names_(symbols_.size()) {
  for (const profile::Recording& recording : profile.recordings) labels_.push_back(json_labels(recording));
}

int SqlTables::add_to(sqlite3* database) {
  int code = VirtualTable<SampleCursor>::create(database, "samples", *this);
  if (code == SQLITE_OK) code = VirtualTable<FrameCursor>::create(database, "frames", *this);
  return code != SQLITE_OK ? code : VirtualTable<FunctionCursor>::create(database, "functions", *this);
}

void SqlTables::give_text(sqlite3_context* cell, std::string_view text) {
  if (text.empty()) return;
  std::unique_ptr<std::string>& valid = valid_texts_[{text.data(), text.size()}];
  if (!valid) valid = std::make_unique<std::string>(valid_utf8(text));
  sqlite3_result_text64(cell, valid->data(), valid->size(), SQLITE_STATIC, SQLITE_UTF8);
}

std::string_view SqlTables::function_name(query::SymbolId id) {
  if (names_[id].empty() && !symbols_[id].name.empty()) names_[id] = symbols_.label(id);
  return names_[id];
}

const std::vector<uint32_t>& SqlTables::samples_by_stack() {
  if (samples_by_stack_.size() == profile_.samples.size()) return samples_by_stack_;
  std::vector<uint32_t> next(profile_.stacks.size() + 1);
  for (const profile::Sample& sample : profile_.samples) ++next[stack_number(sample)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
  samples_by_stack_.resize(profile_.samples.size());
  for (uint32_t id = 0; id < samples_by_stack_.size(); ++id)
    samples_by_stack_[next[stack_number(profile_.samples[id])]++] = id;
  return samples_by_stack_;
}

const std::vector<uint32_t>& SqlTables::used_stacks() {
  if (!used_stacks_.empty()) return used_stacks_;
  std::vector<bool> is_used(profile_.stacks.size() + 1);
  for (const profile::Sample& sample : profile_.samples) is_used[stack_number(sample)] = true;
  for (uint32_t stack = 0; stack < is_used.size(); ++stack) {
    if (is_used[stack]) used_stacks_.push_back(stack);
  }
  return used_stacks_;
}

const std::vector<SqlTables::FunctionRow>& SqlTables::functions() {
  if (!functions_.empty()) return functions_;
  query::Grouping grouping(profile_, symbols_, {query::Key::image, query::Key::function});
  for (const query::Metric& metric : metrics_.metrics) {
    for (const query::Row& row : query::flat_rows(grouping, metric, false, false))
      functions_.push_back({&metric, grouping.frames()[row.frame], row.self, row.total});
  }
  return functions_;
}

}  // namespace locus::output
