#include "record/files/retention.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "profile/reader.h"
#include "profile/series_files.h"

namespace locus::record {
namespace {

// Listing the directory gets a thousandth of one CPU.
constexpr uint64_t kListingCostFactor = 1000;

}  // namespace

std::optional<Retention::File> Retention::examine(const std::string& name) const {
  const auto file = profile::open_if_finished(directory_ + "/" + name);
  struct stat status {};
  if (!file || !*file || fstat(file->get(), &status) != 0 || status.st_uid != geteuid()) return std::nullopt;
  const auto recording = profile::read_first_recording(*file, name);
  const std::optional<uint64_t> named = profile::time_of_series_file(name);
  if (!recording || recording->series.empty() || !named) return std::nullopt;
  const uint64_t begun = recording->start_unix_ns + recording->begin_ns;
  if (std::max(begun, *named) - std::min(begun, *named) > kSecond / 2) return std::nullopt;
  return File{static_cast<uint64_t>(status.st_size), to_ns(status.st_mtim)};
}

void Retention::add(const std::string& name) {
  if (files_.contains(name)) return;
  if (const std::optional<File> file = examine(name)) total_size_ += (files_[name] = *file).size;
}

void Retention::look_for_files() {
  if (!has_limits()) return;
  const uint64_t cpu_before = now_ns(CLOCK_THREAD_CPUTIME_ID);
  const auto names = profile::list_series_files(directory_);
  next_look_ = now_ns() + (now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before) * kListingCostFactor;
  if (!names) return;
  std::erase_if(files_, [&](const auto& known) {
    const bool is_gone = !std::binary_search(names->begin(), names->end(), known.first);
    if (is_gone) total_size_ -= known.second.size;
    return is_gone;
  });
  for (const std::string& name : *names) add(name);
}

void Retention::on_finished(const std::string& name) {
  if (!has_limits()) return;
  add(name);
  prune();
}

void Retention::prune() {
  if (now_ns() >= next_look_) look_for_files();
  const uint64_t now = now_ns(CLOCK_REALTIME);
  while (files_.size() > 1) {
    const auto& [name, file] = *files_.begin();
    const bool is_too_old = limits_.age_ns && now - std::min(now, file.written_unix_ns) > *limits_.age_ns;
    if (!is_too_old && total_size_ <= limits_.bytes.value_or(UINT64_MAX)) return;
    // Something else may have taken its name since.
    if (examine(name)) unlink((directory_ + "/" + name).c_str());
    total_size_ -= file.size;
    files_.erase(files_.begin());
  }
}

}  // namespace locus::record
