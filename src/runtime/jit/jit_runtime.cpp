// A perf map has no times, so its frames carry no tag, and are named again as the file grows.
//
// A jitdump has times, but a runtime may hold records in a buffer long after their code has run. So a
// tag does not stand for a function. It stands for an interval: one address, between two times. When
// records arrive, each interval is named by what was at its address then.
#include "runtime/jit/jit_runtime.h"

#include "base/clock.h"
#include "base/text.h"
#include "process/proc_fs.h"
#include "runtime/jit/jit_dump.h"
#include "runtime/jit/owned_file.h"
#include "runtime/jit/perf_map.h"
#include "runtime/jit/python_trampoline.h"
#include "runtime/registry.h"

namespace locus::runtime {
namespace {

// How much of a file is read while samples wait, and between them.
constexpr uint64_t kSampleBudget = uint64_t{4} << 20U;
constexpr uint64_t kRefreshBudget = uint64_t{16} << 20U;
constexpr uint64_t kNoBudget = UINT64_MAX;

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

  void begin_sample(const events::Sample& sample) override {
    time_ = sample.time;
    // Samples come in batches, so one look at the files serves many.
    if (time_ >= read_until_) {
      if (!map_ && time_ >= next_look_for_map_) {
        look_for_map();
        // Most runtimes that have no map by now never write one. refresh() goes on looking.
        next_look_for_map_ = time_ + (period_end_ == 0 ? 0 : (time_ - first_time_) / 2);
      }
      read_files(process_.live ? kSampleBudget : kNoBudget);
      read_until_ = process_.live ? now_ns() : UINT64_MAX;
    }
    if (time_ >= period_end_) {
      if (period_end_ == 0) first_time_ = time_;
      period_start_ = time_;
      period_end_ = time_ + std::max(kShortestInterval, (time_ - first_time_) / kIntervalsPerAge);
    }
  }

  unwind::Step step(unwind::Cursor& cursor, unwind::Frame& frame) override {
    const JitDump::CodeId code = tag_frame(frame);
    // A record that is still in the buffer may have replaced this code, and its rules with it.
    if (code != JitDump::kNoCode && !records_may_be_missing()) {
      const unwind::Step step = dump_->step(code, frame.lookup_address(), cursor);
      if (step.kind != unwind::Step::Kind::declined) return step;
    }
    const std::optional<uint64_t> offset = trampoline_ ? offset_in_trampoline(frame) : std::nullopt;
    return offset ? trampoline_->step(*offset, cursor) : unwind::Step();
  }

  void identify(unwind::Frame& frame) override { tag_frame(frame); }

  std::optional<profile::Names> describe(const unwind::Frame& frame) override {
    const RuntimeAddress address = frame.lookup_address();
    if (dump_) {
      const Interval seen = frame.tag != 0 ? intervals_[static_cast<size_t>(frame.tag - 1)] : Interval();
      const JitDump::CodeId code = dump_->find(address, seen.first).code;
      if (code != JitDump::kNoCode) {
        profile::NamedFrame named = dump_->name(code, address);
        // Its samples are of two functions, and can no longer be told apart.
        if (named != dump_->name(dump_->find(address, seen.last).code, address)) return std::nullopt;
        if (!named.function.empty()) return profile::Names{profile::FrameKind::jit, {std::move(named)}};
      }
    }
    const std::optional<MapSymbol> symbol = map_ ? map_->find(address) : std::nullopt;
    if (!symbol) return std::nullopt;
    return profile::Names{profile::FrameKind::jit, {{std::string(symbol->name)}}};
  }

  std::optional<CodeExtent> extent_of(const unwind::Frame& frame) override {
    const JitDump::CodeId code = dump_ ? dump_->find(frame.lookup_address(), time_).code : JitDump::kNoCode;
    if (code != JitDump::kNoCode) {
      const auto [start, size] = dump_->start_and_size(code);
      return CodeExtent{start, size};
    }
    const std::optional<MapSymbol> symbol = map_ ? map_->find(frame.lookup_address()) : std::nullopt;
    return symbol ? std::optional(CodeExtent{symbol->start, symbol->size}) : std::nullopt;
  }

  bool refresh() override {
    look_for_map();
    read_files(kRefreshBudget);
    return std::exchange(names_changed_, false);
  }

  void forget_tags() override {
    intervals_.clear();
    watches_.clear();
    is_trampoline_.clear();
    period_end_ = 0;
  }

  void finish() override {
    look_for_map();
    read_files(kNoBudget);
    if (map_) report(map_path_, map_->problem());
    if (dump_) report(dump_path_, dump_->problem());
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
    map_.emplace(std::move(file->fd));
  }

  void open_dump(const std::string& path) {
    // A forked child inherits the mapping, but what its parent goes on to write is not about the child.
    const bool is_own = path.ends_with(fmt::format("-{}.dump", own_pid_));
    if (path == dump_path_ || (!is_own && (dump_ || process_.live))) return;
    Result<OwnedFile> file = open_owned_file(process_, path);
    if (!file) return refuse(file.error());
    dump_path_ = path;
    dump_.emplace(std::move(file->fd));
    watches_.clear();
    read_until_ = 0;
  }

  void read_files(uint64_t budget) {
    if (map_ && map_->read_more(budget)) names_changed_ = true;
    if (dump_ && dump_->read_more(budget)) names_changed_ = true;
  }

  bool records_may_be_missing() const { return dump_lags_ && dump_->newest_time() < time_; }

  // Tags the frame, and returns its code as far as the records so far tell.
  JitDump::CodeId tag_frame(unwind::Frame& frame) {
    if (!dump_) return JitDump::kNoCode;
    Watch& watch = watches_[frame.lookup_address().value];
    const JitDump::CodeId previous = watch.found.code;
    if (watch.codes_then != dump_->code_count() || time_ >= watch.found.until) {
      watch.found = dump_->find(frame.lookup_address(), time_);
      watch.codes_then = dump_->code_count();
    }
    if (watch.found.code == JitDump::kNoCode && process_.live) dump_lags_ = true;
    const auto interval = [&]() -> Interval& { return intervals_[static_cast<size_t>(watch.tag - 1)]; };
    if (watch.tag == 0 || watch.found.code != previous ||
        (records_may_be_missing() && interval().first < period_start_)) {
      intervals_.push_back({time_, time_});
      watch.tag = intervals_.size();
    }
    interval().last = time_;
    frame.tag = watch.tag;
    return watch.found.code;
  }

  std::optional<uint64_t> offset_in_trampoline(const unwind::Frame& frame) {
    const std::string_view code = trampoline_->code();
    const std::optional<MapSymbol> symbol = map_ ? map_->find(frame.lookup_address()) : std::nullopt;
    if (symbol) {
      if (!symbol->name.starts_with("py::") || symbol->size != code.size()) return std::nullopt;
      return frame.address - symbol->start;
    }
    // A forked child runs under copies that only its parent's map names. Their bytes tell what they are.
    if (!process_.live || !frame.is_return_address) return std::nullopt;
    const auto [entry, is_new] = is_trampoline_.try_emplace(frame.address.value, false);
    if (is_new) {
      std::string copy(code.size(), '\0');
      const RuntimeAddress start = frame.address - trampoline_->return_offset();
      entry->second = process::read_memory(process_.pid, start, copy.data(), copy.size()) && copy == code;
    }
    return entry->second ? std::optional(trampoline_->return_offset()) : std::nullopt;
  }

  ProcessContext process_;
  int32_t own_pid_;  // as the process knows it
  std::optional<time_t> start_second_;
  uint64_t time_ = 0;  // of the current sample
  uint64_t next_look_for_map_ = 0;
  uint64_t read_until_ = 0;  // what was written before this has been read
  bool names_changed_ = false;

  std::string map_path_;
  std::optional<PerfMap> map_;
  ino_t map_inode_ = 0;
  bool map_was_refused_ = false;

  std::string dump_path_;
  std::optional<JitDump> dump_;
  bool dump_lags_ = false;  // code has been seen to run before its record was written
  uint64_t first_time_ = 0;
  uint64_t period_start_ = 0;
  uint64_t period_end_ = 0;
  std::vector<Interval> intervals_;  // by tag - 1
  absl::flat_hash_map<uint64_t, Watch> watches_;

  std::optional<PythonTrampoline> trampoline_;
  absl::flat_hash_map<uint64_t, bool> is_trampoline_;
};

}  // namespace

std::unique_ptr<Runtime> make_jit_runtime(const ProcessContext& context) {
  return std::make_unique<JitRuntime>(context);
}

LOCUS_REGISTER_RUNTIME(jit, .priority = Priority::reads_files, .is_announced_by = is_jitdump,
                       .make = make_jit_runtime);

}  // namespace locus::runtime
