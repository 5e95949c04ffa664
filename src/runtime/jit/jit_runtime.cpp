// A perf map has no times, so its frames carry no tag, and are named again as the file grows.
//
// A jitdump has times, but a runtime may hold records in a buffer long after their code has run. So a
// tag does not stand for a function. It stands for an interval: one address, between two times. When
// records arrive, each interval is named by what was at its address then.
#include "runtime/jit/jit_runtime.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/text.h"
#include "runtime/jit/inherited_code.h"
#include "runtime/jit/jit_dump.h"
#include "runtime/jit/owned_file.h"
#include "runtime/jit/perf_map.h"
#include "runtime/jit/python_trampoline.h"
#include "runtime/registry.h"

namespace locus::runtime {
namespace {

// How much of a live process's file is read at a time, while the rings wait.
constexpr uint64_t kReadBudget = uint64_t{512} << 10U;
constexpr uint64_t kNoBudget = UINT64_MAX;
// More than this many are told as one that covers everything.
constexpr size_t kMostRenamed = 1 << 16;
constexpr CodeExtent kAllCode = {RuntimeAddress(0), UINT64_MAX};

// While records lag, an interval lasts this long, or this part of the time so far if that is longer.
constexpr uint64_t kShortestInterval = 50 * kMillisecond;
constexpr uint64_t kIntervalsPerAge = 16;

bool is_jitdump(std::string_view path) {
  const std::string_view name = base_name(path);
  return name.starts_with("jit-") && name.find(".dump") != std::string_view::npos;
}

class JitRuntime final : public Runtime {
 public:
  explicit JitRuntime(const ProcessContext& context)
      : process_(context),
        own_pid_(context.inner_pid != 0 ? context.inner_pid : context.pid),
        map_path_(fmt::format("/tmp/perf-{}.map", own_pid_)) {
    look_for_map();
  }

  void on_mapped_file(const FileMapping& file) override {
    const std::string_view name = base_name(file.path);
    if (name.starts_with("jit-") && name.ends_with(".dump")) open_dump(std::string(file.path));
    if (file.elf && !trampoline_ && name.find("python") != std::string_view::npos) {
      trampoline_ = PythonTrampoline::find_in(*file.elf);
    }
  }

  std::any on_fork(uint64_t time) override {
    constexpr size_t kMaxGenerations = 16;
    look_for_map();
    if (!map_ && !dump_) return inherited_;
    const bool keeps_older = inherited_ && inherited_->generations < kMaxGenerations;
    return std::make_shared<const InheritedCode>(
        InheritedCode{time, dump_, map_as_of(time), keeps_older ? inherited_ : nullptr,
                      keeps_older ? inherited_->generations + 1 : 1});
  }

  void inherit(const std::any& from_parent) override {
    if (const auto* code = std::any_cast<std::shared_ptr<const InheritedCode>>(&from_parent))
      inherited_ = *code;
  }

  void begin_sample(const events::Sample& sample) override {
    time_ = sample.time;
    // Samples come in batches, so one look at the files serves many.
    if (time_ >= read_until_) {
      if (!map_ && time_ >= next_look_for_map_) {
        look_for_map();
        // Most runtimes that have no map by now never write one. refresh() goes on looking.
        next_look_for_map_ = time_ + (period_end_ == 0 ? 0 : (time_ - first_time_) / 2);
      }
      read_files();
      read_until_ = process_.live ? now_ns() : UINT64_MAX;
    }
    if (time_ >= period_end_) {
      if (period_end_ == 0) first_time_ = time_;
      period_start_ = time_;
      period_end_ = time_ + std::max(kShortestInterval, (time_ - first_time_) / kIntervalsPerAge);
    }
  }

  unwind::Step step(unwind::Cursor& cursor, unwind::Frame& frame) override {
    const InheritedCode::Dumped code = own_or_inherited(frame.lookup_address(), tag_frame(frame));
    // A record that is still in the buffer may have replaced this code, and its rules with it.
    if (code.dump != nullptr && (code.dump != dump_.get() || !records_may_be_missing())) {
      const unwind::Step step = code.dump->step(code.code, frame.lookup_address(), cursor);
      if (step.kind != unwind::Step::Kind::declined) return step;
    }
    const std::optional<uint64_t> offset = trampoline_ ? offset_in_trampoline(frame) : std::nullopt;
    return offset ? trampoline_->step(*offset, cursor) : unwind::Step();
  }

  void identify(unwind::Frame& frame) override { tag_frame(frame); }

  std::optional<profile::Names> describe(const unwind::Frame& frame) override {
    const RuntimeAddress address = frame.lookup_address();
    const Interval seen = frame.tag != 0 ? intervals_[static_cast<size_t>(frame.tag - 1)] : Interval();
    if (const InheritedCode::Dumped first = find_dumped(address, seen.first); first.dump != nullptr) {
      profile::NamedFrame named = first.dump->name(first.code, address);
      // Its samples are of two functions, and can no longer be told apart.
      const InheritedCode::Dumped last = find_dumped(address, seen.last);
      if (last.dump == nullptr || named != last.dump->name(last.code, address)) return std::nullopt;
      if (!named.function.empty()) return profile::Names{profile::FrameKind::jit, {std::move(named)}};
    }
    const std::optional<MapSymbol> symbol = find_mapped(address);
    if (!symbol) return std::nullopt;
    return profile::Names{profile::FrameKind::jit, {{std::string(symbol->name)}}};
  }

  std::optional<CodeExtent> extent_of(const unwind::Frame& frame) override {
    if (const InheritedCode::Dumped code = find_dumped(frame.lookup_address(), time_); code.dump != nullptr) {
      const auto [start, size] = code.dump->start_and_size(code.code);
      return CodeExtent{start, size};
    }
    const std::optional<MapSymbol> symbol = find_mapped(frame.lookup_address());
    return symbol ? std::optional(CodeExtent{symbol->start, symbol->size}) : std::nullopt;
  }

  bool refresh() override {
    if (!is_finished_) look_for_map();
    const bool has_read = read_files();
    if (has_read || !is_finished_) return has_read;
    if (map_) report(map_path_, map_->problem());
    if (dump_) report(dump_path_, dump_->problem());
    return false;
  }

  std::vector<CodeExtent> take_renamed() override {
    for (; dump_ && codes_told_ < dump_->code_count(); ++codes_told_) {
      const auto [start, size] = dump_->start_and_size(codes_told_);
      note_renamed({start, size});
    }
    if (inherited_ && std::exchange(inherited_progress_, inherited_->progress()) != inherited_progress_)
      note_renamed(kAllCode);
    return std::exchange(renamed_, {});
  }

  void forget_tags() override {
    intervals_.clear();
    watches_.clear();
    period_end_ = 0;
  }

  void finish(const std::vector<RuntimeAddress>& addresses) override {
    look_for_map();
    is_finished_ = true;
    if (map_) map_->keep_only(addresses);
  }

 private:
  struct Interval {
    uint64_t first = 0;
    uint64_t last = 0;
  };
  // What was at an address when it was last sampled.
  struct Watch {
    uint64_t tag = 0;
    JitDump::Found found;
    size_t codes_then = 0;
  };

  void report(const std::string& path, const std::string& problem) const {
    if (problem.empty()) return;
    process_.warn(
        fmt::format("generated code of PID {} may lack names from {}: {}", process_.pid, path, problem));
  }

  void refuse(const Error& error) const {
    process_.warn(fmt::format("no names for generated code of PID {}: {}", process_.pid, error.message));
  }

  // The descriptor is kept, since the file goes with the process's container. A new file at the path
  // takes over.
  void look_for_map() {
    Result<OwnedFile> file = open_owned_file(process_, map_path_);
    if (!file) {
      if (file.error().code != ENOENT && !map_was_refused_) {
        map_was_refused_ = true;
        refuse(file.error());
      }
      return;
    }
    if (map_ && file->status.st_ino == map_inode_) return;
    if (process_.live) {
      if (!start_second_) start_second_ = start_second_of(process_.pid);
      if (file->status.st_mtime < *start_second_) return;  // left by an earlier process with this PID
    }
    map_inode_ = file->status.st_ino;
    if (map_) {
      map_->restart(std::move(file->fd));
    } else {
      map_.emplace(std::move(file->fd));
    }
    map_at_fork_ = nullptr;
    map_positions_.clear();
  }

  void open_dump(const std::string& path) {
    // A forked child inherits the mapping, but what its parent goes on to write is not about the child.
    const bool is_own = path.ends_with(fmt::format("-{}.dump", own_pid_));
    if (path == dump_path_ || (!is_own && (dump_ || inherited_ || process_.live))) return;
    Result<OwnedFile> file = open_owned_file(process_, path);
    if (!file) return refuse(file.error());
    dump_path_ = path;
    dump_ = std::make_shared<JitDump>(std::move(file->fd),
                                      process_.live ? monotonic_offset_of(std::to_string(process_.pid)) : 0);
    codes_told_ = 0;
    watches_.clear();
    read_until_ = 0;
  }

  void note_renamed(CodeExtent code) {
    if (renamed_.size() == kMostRenamed) renamed_ = {kAllCode};
    renamed_.push_back(code);
  }

  // True if there was more to read.
  bool read_files() {
    constexpr size_t kKeptPositions = 16;
    const uint64_t budget = process_.live ? kReadBudget : kNoBudget;
    bool has_read = inherited_ && inherited_->read_more(budget);
    if (map_ && map_->read_more(budget, [this](const MapSymbol& symbol) {
          note_renamed({symbol.start, symbol.size});
        })) {
      has_read = true;
      if (map_positions_.size() == kKeptPositions) map_positions_.erase(map_positions_.begin());
      map_positions_.emplace_back(now_ns(), map_->position());
    }
    return (dump_ && dump_->read_more(budget)) || has_read;
  }

  // A fork is seen some milliseconds late, so the map's last lines may be younger than the child.
  std::shared_ptr<PerfMap> map_as_of(uint64_t fork_time) {
    constexpr uint64_t kFileTimeStep = 10 * kMillisecond;
    struct stat status {};
    if (!map_ || fstat(map_->file().get(), &status) != 0) return nullptr;
    const auto size = static_cast<uint64_t>(status.st_size);
    if (map_at_fork_ && size == map_size_at_fork_) return map_at_fork_;
    uint64_t certain = 0;
    if (process_.live) {
      for (const auto& [time, position] : map_positions_) certain = time < fork_time ? position : certain;
      if (to_ns(status.st_mtim) + kFileTimeStep < now_ns(CLOCK_REALTIME) - now_ns() + fork_time)
        certain = size;
    }
    map_size_at_fork_ = size;
    map_at_fork_ = std::make_shared<PerfMap>(UniqueFd(fcntl(map_->file().get(), F_DUPFD_CLOEXEC, 0)));
    map_at_fork_->limit(std::min(certain, size), size);
    return map_at_fork_;
  }

  // What the process has written itself comes first, from the time at which it did.
  InheritedCode::Dumped own_or_inherited(RuntimeAddress address, JitDump::Found own) const {
    if (inherited_ && (own.code == JitDump::kNoCode || own.is_later) && !(map_ && map_->find(address))) {
      if (const InheritedCode::Dumped code = inherited_->find_dumped(address); code.dump != nullptr)
        return code;
    }
    return own.code == JitDump::kNoCode ? InheritedCode::Dumped()
                                        : InheritedCode::Dumped{dump_.get(), own.code};
  }

  InheritedCode::Dumped find_dumped(RuntimeAddress address, uint64_t time) const {
    return own_or_inherited(address, dump_ ? dump_->find(address, time) : JitDump::Found());
  }

  std::optional<MapSymbol> find_mapped(RuntimeAddress address) const {
    const std::optional<MapSymbol> own = map_ ? map_->find(address) : std::nullopt;
    return own || !inherited_ ? own : inherited_->find_mapped(address);
  }

  bool records_may_be_missing() const { return dump_lags_ && dump_->newest_time() < time_; }

  // Tags the frame, and returns its code as far as the records so far tell.
  JitDump::Found tag_frame(unwind::Frame& frame) {
    if (!dump_) return {};
    Watch& watch = watches_[frame.lookup_address().value];
    const JitDump::Found previous = watch.found;
    if (watch.codes_then != dump_->code_count() || time_ >= watch.found.until) {
      watch.found = dump_->find(frame.lookup_address(), time_);
      watch.codes_then = dump_->code_count();
    }
    if (process_.live && own_or_inherited(frame.lookup_address(), watch.found).dump == nullptr)
      dump_lags_ = true;
    const auto interval = [&]() -> Interval& { return intervals_[static_cast<size_t>(watch.tag - 1)]; };
    if (watch.tag == 0 || watch.found.code != previous.code ||
        (inherited_ && watch.found.is_later != previous.is_later) ||
        (records_may_be_missing() && interval().first < period_start_)) {
      intervals_.push_back({time_, time_});
      watch.tag = intervals_.size();
    }
    interval().last = time_;
    frame.tag = watch.tag;
    return watch.found;
  }

  std::optional<uint64_t> offset_in_trampoline(const unwind::Frame& frame) const {
    const std::optional<MapSymbol> symbol = find_mapped(frame.lookup_address());
    if (!symbol || !symbol->name.starts_with("py::") || symbol->size != trampoline_->code().size())
      return std::nullopt;
    return frame.address - symbol->start;
  }

  ProcessContext process_;
  int32_t own_pid_;  // as the process knows it
  std::optional<time_t> start_second_;
  uint64_t time_ = 0;  // of the current sample
  uint64_t next_look_for_map_ = 0;
  uint64_t read_until_ = 0;  // what was written before this has been read
  bool is_finished_ = false;
  std::vector<CodeExtent> renamed_;
  JitDump::CodeId codes_told_ = 0;
  uint64_t inherited_progress_ = 0;

  std::string map_path_;
  std::optional<PerfMap> map_;
  ino_t map_inode_ = 0;
  bool map_was_refused_ = false;
  std::vector<std::pair<uint64_t, uint64_t>>
      map_positions_;                     // how far it had been written at some recent times
  std::shared_ptr<PerfMap> map_at_fork_;  // children share it until the file grows
  uint64_t map_size_at_fork_ = 0;

  std::string dump_path_;
  std::shared_ptr<JitDump> dump_;
  bool dump_lags_ = false;  // code has been seen to run before its record was written
  uint64_t first_time_ = 0;
  uint64_t period_start_ = 0;
  uint64_t period_end_ = 0;
  std::vector<Interval> intervals_;  // by tag - 1
  absl::flat_hash_map<uint64_t, Watch> watches_;

  std::optional<PythonTrampoline> trampoline_;
  std::shared_ptr<const InheritedCode> inherited_;
};

}  // namespace

std::unique_ptr<Runtime> make_jit_runtime(const ProcessContext& context) {
  return std::make_unique<JitRuntime>(context);
}

LOCUS_REGISTER_RUNTIME(jit, .priority = Priority::reads_files, .is_announced_by = is_jitdump,
                       .make = make_jit_runtime);

}  // namespace locus::runtime
