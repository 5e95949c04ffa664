#include "record/files/file_series.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <random>

#include "base/clock.h"
#include "base/output_file.h"
#include "profile/series_files.h"

namespace locus::record {
namespace {

// NTP slews both clocks alike. They part only when the wall clock is set, or the machine sleeps.
constexpr uint64_t kSmallestClockStep = 100 * kMillisecond;

Failure unwritable_directory(const std::string& directory) {
  Failure failure = fail_errno("cannot write to the directory {}", directory);
  failure.value().message += "\nWith --rotate, -o names a directory";
  return failure;
}

bool make_directories(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    if (path.find_first_not_of('/', slash) != std::string::npos) mkdir(path.substr(0, slash).c_str(), 0777);
  }
  return mkdir(path.c_str(), 0700) == 0 || errno == EEXIST;
}

bool rename_to_new_name(const std::string& from, const std::string& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  // NFS lacks that flag.
  return errno == EINVAL && link(from.c_str(), to.c_str()) == 0 && unlink(from.c_str()) == 0;
}

}  // namespace

void ProfileHead::write_to(profile::Writer& writer) const {
  writer.add_recording(recording);
  for (const profile::Event& event : events) writer.add_event(event);
}

Result<std::unique_ptr<FileSeries>> FileSeries::prepare(const std::string& directory, uint64_t interval_ns,
                                                        KeepLimits keep) {
  if (!make_directories(directory) || faccessat(AT_FDCWD, (directory + "/.").c_str(), W_OK, AT_EACCESS) != 0)
    return unwritable_directory(directory);
  auto series = std::make_unique<FileSeries>(directory, interval_ns, keep);
  // Now, since the first look at thousands of files would hold up the rings.
  series->retention_.look_for_files();
  return series;
}

FileSeries::~FileSeries() {
  if (!hidden_path_.empty()) unlink(hidden_path_.c_str());
}

Result<profile::Writer*> FileSeries::begin(ProfileHead head, uint64_t start_time) {
  std::random_device random;
  head_ = std::move(head);
  head_.recording.series = fmt::format("{:08x}{:08x}", random(), random());
  start_time_ = start_time;
  return create_hidden();
}

// The disk may be full of the very files that are due to go.
Result<profile::Writer*> FileSeries::create_hidden() {
  Result<profile::Writer*> writer = try_to_create_hidden();
  if (writer || (writer.error().code != ENOSPC && writer.error().code != EDQUOT)) return writer;
  if (!hidden_path_.empty()) unlink(std::exchange(hidden_path_, "").c_str());
  retention_.prune();
  return try_to_create_hidden();
}

Result<profile::Writer*> FileSeries::try_to_create_hidden() {
  std::string path = directory_ + "/.locus-XXXXXX";
  UniqueFd file(mkostemp(path.data(), O_CLOEXEC));
  if (!file) return fail_errno("cannot create a file in {}", directory_);
  hidden_path_ = std::move(path);
  mark_as_being_written(file);
  auto writer = std::make_unique<profile::Writer>(std::move(file), directory_);
  head_.write_to(*writer);
  LOCUS_TRY(writer->flush());
  return open_.emplace_back(File{"", std::move(writer)}).writer.get();
}

Result<void> FileSeries::put_in_place() {
  // Another recorder may have begun a file here in the same millisecond.
  for (uint64_t later = 0; later < kSecond / 2; later += kMillisecond) {
    const std::string name =
        profile::series_file_name(head_.recording.start_unix_ns + head_.recording.begin_ns + later);
    if (rename_to_new_name(hidden_path_, directory_ + "/" + name)) {
      hidden_path_.clear();
      open_.back().name = name;
      retention_.prune();
      return {};
    }
    if (errno != EEXIST) break;
  }
  return fail_errno("cannot give a file its name in {}", directory_);
}

void FileSeries::schedule(uint64_t first, uint64_t last) {
  next_boundary_ = first;
  last_time_ = last;
  move_boundary_past(first);
}

void FileSeries::move_boundary_past(uint64_t time) {
  next_boundary_ += ((time - next_boundary_) / interval_ns_ + 1) * interval_ns_;
  if (next_boundary_ >= last_time_) next_boundary_ = UINT64_MAX;
}

Result<profile::Writer*> FileSeries::begin_next(uint64_t time) {
  profile::Recording& recording = head_.recording;
  ++recording.part;
  recording.begin_ns = next_boundary_ - start_time_;
  move_boundary_past(time);
  // Being preempted between two readings must not look like a step.
  const uint64_t before = now_ns();
  const uint64_t wall = now_ns(CLOCK_REALTIME);
  const uint64_t earliest_start = wall - (now_ns() - start_time_);
  const uint64_t latest_start = wall - (before - start_time_);
  if (recording.start_unix_ns + kSmallestClockStep < earliest_start ||
      recording.start_unix_ns > latest_start + kSmallestClockStep) {
    recording.start_unix_ns = latest_start;
  }
  LOCUS_ASSIGN(profile::Writer* const writer, create_hidden());
  LOCUS_TRY(put_in_place());
  return writer;
}

void FileSeries::close_oldest() {
  const std::string name = std::move(open_.front().name);
  bytes_written_ += open_.front().writer->bytes_written();
  open_.pop_front();
  retention_.on_finished(name);
}

}  // namespace locus::record
