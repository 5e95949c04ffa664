#include "capture/perf_data/perf_data.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "elf/debug_files.h"

namespace locus::capture {
namespace {

constexpr uint64_t kRecordsPerPause = 16384;

// Adds to decoded events what the rest of the file says about them.
class Completer final : public events::Sink {
 public:
  Completer(const Metadata& metadata, uint64_t start_time, events::Sink& sink)
      : metadata_(metadata), decoder_(metadata.kernel_arch()), sink_(sink), time_(start_time) {}

  bool deliver(const TimedRecord& record) {
    const RecordLayout& layout = metadata_.events[record.event].layout;
    time_ = std::max(time_, record.time);
    // At its end, perf asks each event for its losses, most of which the rings have told already.
    is_summary_ = ByteReader(record.bytes).u32() == PERF_RECORD_LOST_SAMPLES && record.time == 0 &&
                  (layout.read_format & PERF_FORMAT_LOST) != 0;
    return decoder_.decode(record.bytes, layout, *this).has_value();
  }

  void finish(uint64_t unreadable_samples) {
    const uint64_t untold = summed_losses_ - std::min(summed_losses_, told_losses_);
    if (untold + unreadable_samples != 0) sink_.on_loss({time_, untold + unreadable_samples});
  }

  uint64_t samples() const { return samples_; }

  void on_sample(const events::Sample& decoded) override {
    events::Sample sample = timed(decoded);
    // The kernel's idle tasks are in no record.
    if (sample.pid == 0 && !has_named_idle_) {
      has_named_idle_ = true;
      sink_.on_rename({{time_, 0, 0}, "swapper"});
    }
    ++samples_;
    const RecordedEvent& event = metadata_.events[sample.event];
    if (decoder_.counter_values().empty() || (event.layout.read_format & PERF_FORMAT_ID) == 0) {
      sink_.on_sample(sample);
    } else {
      deliver_counters(event, sample);
    }
  }

  void on_map(const events::Map& decoded) override {
    events::Map map = timed(decoded);
    // perf lists the vDSO of 32-bit programs on a 64-bit kernel under another name.
    const arch::Arch* kernel = metadata_.kernel_arch();
    const bool is_compat_vdso = map.path == "[vdso]" && map.start.value <= UINT32_MAX && kernel != nullptr &&
                                kernel->word_size == sizeof(uint64_t);
    if (map.build_id.empty()) map.build_id = metadata_.build_id_of(is_compat_vdso ? "[vdso32]" : map.path);
    sink_.on_map(map);
  }

  void on_kernel_code(const events::KernelCode& decoded) override {
    events::KernelCode code = timed(decoded);
    const bool is_kernel = code.kind == events::KernelCode::Kind::kernel;
    if (code.build_id.empty())
      code.build_id = metadata_.build_id_of(is_kernel ? "[kernel.kallsyms]" : code.name);
    sink_.on_kernel_code(code);
  }

  void on_loss(const events::Loss& loss) override {
    (is_summary_ ? summed_losses_ : told_losses_) += loss.samples + loss.other_records;
    if (!is_summary_) sink_.on_loss(timed(loss));
  }

  void on_fork(const events::Fork& fork) override { sink_.on_fork(timed(fork)); }
  void on_exec(const events::Exec& exec) override { sink_.on_exec(timed(exec)); }
  void on_rename(const events::Rename& rename) override { sink_.on_rename(timed(rename)); }
  void on_exit(const events::Exit& exit) override { sink_.on_exit(timed(exit)); }

 private:
  template <typename Event>
  Event timed(Event event) const {
    event.time = time_;
    return event;
  }

  // With `perf record -e '{a,b}:S'` only the leader samples, and reads the whole group. Each counter
  // that has moved gets a sample, whose period is how far.
  void deliver_counters(const RecordedEvent& leader, events::Sample& sample) {
    const uint64_t format = leader.layout.read_format;
    const bool is_group = (format & PERF_FORMAT_GROUP) != 0;
    const uint64_t times_size = sizeof(uint64_t) * std::popcount(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
                                                                           PERF_FORMAT_TOTAL_TIME_RUNNING));
    ByteReader in(decoder_.counter_values());
    if (is_group) in.skip(sizeof(uint64_t) + times_size);
    while (!in.at_end()) {
      const uint64_t value = in.u64();
      if (!is_group) in.skip(times_size);
      const uint64_t id = in.u64();
      if ((format & PERF_FORMAT_LOST) != 0) in.u64();
      const auto member = metadata_.event_by_id.find(id);
      if (is_group && member == metadata_.event_by_id.end()) continue;
      if (is_group) sample.event = member->second;
      const uint64_t before = std::exchange(counts_[{id, leader.is_inherited ? sample.tid : 0}], value);
      sample.period = value >= before ? value - before : value;
      if (sample.period != 0) sink_.on_sample(sample);
    }
  }

  const Metadata& metadata_;
  RecordDecoder decoder_;
  events::Sink& sink_;
  uint64_t time_;  // never goes back
  uint64_t samples_ = 0;
  bool has_named_idle_ = false;
  bool is_summary_ = false;
  uint64_t told_losses_ = 0;
  uint64_t summed_losses_ = 0;
  absl::flat_hash_map<std::pair<uint64_t, int32_t>, uint64_t> counts_;  // by ID and thread
};

Result<ByteSource> open_input(const std::string& path) {
  if (path == "-") {
    if (isatty(STDIN_FILENO) != 0) return fail("stdin is a terminal; pipe a perf.data into it");
    UniqueFd input(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
    if (!input) return fail_errno("cannot read stdin");
    return ByteSource(std::move(input), "stdin");
  }
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
    LOCUS_ASSIGN(UniqueFd file, open_file(path, O_RDONLY));
    return ByteSource(std::move(file), path);
  }
  Result<UniqueFd> file = open_regular_file(path + "/data");
  if (!file) return fail("{} is a directory, and not one that perf wrote: {}", path, file.error().message);
  return ByteSource(std::move(*file), path + "/data");
}

Result<void> open_parts(const std::string& header_path, std::vector<RecordStream>& streams) {
  const std::string directory = elf::directory_of(header_path);
  LOCUS_ASSIGN(std::vector<std::string> names, list_directory(directory + "/"));
  std::sort(names.begin(), names.end());
  for (const std::string& name : names) {
    constexpr std::string_view kPrefix = "data.";
    if (!name.starts_with(kPrefix) || !parse_number(name.substr(kPrefix.size()))) continue;
    const std::string path = fmt::format("{}/{}", directory, name);
    LOCUS_ASSIGN(UniqueFd file, open_regular_file(path));
    streams.emplace_back(ByteSource(std::move(file), path), RecordRange());
  }
  if (streams.size() > 1) return {};
  return fail("{} is only the header of a `perf record --threads` directory; import the whole directory",
              header_path);
}

}  // namespace

Result<std::unique_ptr<PerfData>> PerfData::open(const std::string& path, const Warn& warn) {
  auto data = std::make_unique<PerfData>();
  LOCUS_ASSIGN(ByteSource source, open_input(path));
  LOCUS_ASSIGN(const RecordRange range, read_header(source, data->metadata_, warn));
  data->name_ = source.name();
  data->ended_by_ = source.modified();
  std::vector<RecordStream> streams;
  streams.emplace_back(std::move(source), range);
  if (data->metadata_.has_parts) LOCUS_TRY(open_parts(data->name_, streams));
  data->start_time_ = data->records_.emplace(std::move(streams), data->metadata_).start_time();
  if (data->metadata_.events.empty()) {
    return fail("{} is cut or damaged before it describes any event", data->name_);
  }
  return data;
}

Result<void> PerfData::replay(events::Sink& sink, const Warn& warn,
                              const std::function<Result<void>()>& pause) {
  Completer completer(metadata_, start_time_, sink);
  uint64_t count = 0;
  uint64_t unreadable_samples = 0;
  uint64_t unreadable_others = 0;
  while (const std::optional<TimedRecord> record = records_->next()) {
    if (!completer.deliver(*record)) {
      ++(ByteReader(record->bytes).u32() == PERF_RECORD_SAMPLE ? unreadable_samples : unreadable_others);
    }
    if (++count % kRecordsPerPause == 0) LOCUS_TRY(pause());
  }
  unreadable_samples += records_->findings().unreadable_samples;
  completer.finish(unreadable_samples);
  return report_end(completer.samples(), unreadable_samples + unreadable_others, warn);
}

Result<void> PerfData::report_end(uint64_t samples, uint64_t unreadable, const Warn& warn) const {
  std::vector<std::string> troubles;
  for (const RecordStream& stream : records_->streams()) {
    if (stream.damage().empty()) continue;
    troubles.push_back(stream.damage() + (samples != 0 ? "; the samples before that were read" : ""));
  }
  if (unreadable != 0) {
    troubles.push_back(
        fmt::format("{} has {} damaged records, which were skipped", name_, with_commas(unreadable)));
  }
  if (records_->findings().has_hardware_trace) {
    troubles.push_back(fmt::format(
        "{} has a hardware trace, which locus does not decode; `perf inject --itrace` turns it into samples",
        name_));
  }
  if (samples == 0 && !troubles.empty()) return fail("no sample could be read: {}", troubles.front());
  if (samples == 0 && records_->findings().has_counts)
    return fail("{} has the counts of `perf stat`, and no samples", name_);
  if (samples == 0) return fail("{} has no samples", name_);
  for (const std::string& trouble : troubles) warn(trouble);
  return {};
}

}  // namespace locus::capture
