#include "profile/series_files.h"

#include <fcntl.h>

#include <algorithm>

#include "base/clock.h"
#include "base/output_file.h"
#include "base/text.h"

namespace locus::profile {

std::string series_file_name(uint64_t unix_ns) {
  const auto seconds = static_cast<time_t>(unix_ns / kSecond);
  tm parts{};
  gmtime_r(&seconds, &parts);
  return fmt::format("{:04}{:02}{:02}T{:02}{:02}{:02}.{:03}Z.locus", parts.tm_year + 1900, parts.tm_mon + 1,
                     parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                     unix_ns % kSecond / kMillisecond);
}

std::optional<uint64_t> time_of_series_file(std::string_view name) {
  if (name.size() != std::string_view("20261225T031200.000Z.locus").size()) return std::nullopt;
  const auto field = [&](size_t at, size_t digits) -> int {
    return parse_number<uint16_t>(name.substr(at, digits)).value_or(0);
  };
  tm parts{.tm_sec = field(13, 2),
           .tm_min = field(11, 2),
           .tm_hour = field(9, 2),
           .tm_mday = field(6, 2),
           .tm_mon = field(4, 2) - 1,
           .tm_year = field(0, 4) - 1900};
  const uint64_t time =
      static_cast<uint64_t>(timegm(&parts)) * kSecond + static_cast<uint64_t>(field(16, 3)) * kMillisecond;
  return series_file_name(time) == name ? std::optional(time) : std::nullopt;
}

Result<std::vector<std::string>> list_series_files(const std::string& directory) {
  LOCUS_ASSIGN(std::vector<std::string> names, list_directory(directory));
  std::erase_if(names, [](const std::string& name) { return !time_of_series_file(name); });
  std::sort(names.begin(), names.end());
  return names;
}

Result<UniqueFd> open_if_finished(const std::string& path) {
  LOCUS_ASSIGN(const UniqueFd handle, open_file(path, O_PATH | O_NOFOLLOW));
  LOCUS_ASSIGN(UniqueFd file, reopen_regular_file(handle, path));
  if (is_being_written(file)) return UniqueFd();
  return file;
}

}  // namespace locus::profile
