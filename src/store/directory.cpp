#include "store/directory.h"

#include <algorithm>
#include <map>

#include "base/output_file.h"
#include "profile/reader.h"
#include "profile/series_files.h"

namespace locus::store {
namespace {

Result<std::vector<std::string>> choose_names(const std::string& directory, const Warn& warn) {
  LOCUS_ASSIGN(std::vector<std::string> names, list_directory(directory));
  std::erase_if(names,
                [](const std::string& name) { return name.starts_with('.') || !name.ends_with(".locus"); });
  std::sort(names.begin(), names.end());
  // Beside a series, another profile may well be a merge of it.
  const auto others = std::stable_partition(names.begin(), names.end(), [](const std::string& name) {
    return profile::time_of_series_file(name).has_value();
  });
  if (others == names.begin() || others == names.end()) return names;
  warn(fmt::format("leaving out {}/{}{}, since no rotating recording gave it that name", directory, *others,
                   others + 1 == names.end() ? "" : fmt::format(" (and {} more)", names.end() - others - 1)));
  names.erase(others, names.end());
  return names;
}

}  // namespace

Result<std::vector<ListedProfile>> list_profiles(const std::string& directory, const Warn& warn) {
  LOCUS_ASSIGN(const std::vector<std::string> names, choose_names(directory, warn));
  std::vector<ListedProfile> listed;
  std::map<std::string, std::pair<size_t, uint64_t>> last_of_series;  // its index, and its time 0
  for (const std::string& name : names) {
    const std::string path = fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", name);
    const auto file = open_regular_file(path);
    // The recorder may delete its oldest file at any moment.
    if (!file && file.error().code == ENOENT) continue;
    if (!file && file.error().code == EACCES) return Failure(file.error());
    const auto first =
        file.and_then([&](const UniqueFd& fd) { return profile::read_first_recording(fd, path); });
    if (!first) {
      warn(first.error().message + "; leaving it out");
      continue;
    }
    ListedProfile profile{path, {}, is_being_written(*file)};
    if (profile::time_of_series_file(name) && !first->series.empty()) {
      profile.part = *first;
      profile.span.begin = first->start_unix_ns + first->begin_ns;
      const auto last = last_of_series.find(first->series);
      if (last != last_of_series.end() && last->second.second == first->start_unix_ns)
        listed[last->second.first].span.end = profile.span.begin;
      last_of_series[first->series] = {listed.size(), first->start_unix_ns};
    }
    listed.push_back(std::move(profile));
  }
  if (listed.empty()) return fail("{} is a directory that holds no profile (*.locus)", directory);
  return listed;
}

}  // namespace locus::store
