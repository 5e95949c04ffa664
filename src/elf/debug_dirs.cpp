#include "elf/debug_dirs.h"

#include <filesystem>
#include <map>
#include <mutex>

#include "elf/elf_file.h"

namespace locus::elf {
namespace {

using PathsByBuildId = std::map<std::string, std::vector<std::string>>;

PathsByBuildId read_debug_dir(const std::string& directory) {
  namespace fs = std::filesystem;
  constexpr size_t kMaxEntries = 200'000;
  PathsByBuildId index;
  std::error_code error;
  fs::recursive_directory_iterator entry(directory, fs::directory_options::skip_permission_denied, error);
  for (size_t count = 0; !error && entry != end(entry) && count < kMaxEntries;
       entry.increment(error), ++count) {
    const auto file = ElfFile::open(entry->path().string());
    if (!file || (*file)->build_id().empty()) continue;
    std::vector<std::string>& paths = index[(*file)->build_id()];
    paths.insert((*file)->section(".debug_info") != nullptr ? paths.begin() : paths.end(),
                 entry->path().string());
  }
  return index;
}

const PathsByBuildId& index_of_debug_dir(const std::string& directory) {
  static std::mutex mutex;
  static std::map<std::string, PathsByBuildId> indexes;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = indexes.try_emplace(directory);
  if (is_new) entry->second = read_debug_dir(directory);
  return entry->second;
}

}  // namespace

void index_debug_dirs(const std::vector<std::string>& directories) {
  for (const std::string& directory : directories) index_of_debug_dir(directory);
}

std::vector<std::string> paths_with_build_id(const std::string& directory, const std::string& build_id) {
  const PathsByBuildId& index = index_of_debug_dir(directory);
  const auto found = index.find(build_id);
  return found == index.end() ? std::vector<std::string>() : found->second;
}

}  // namespace locus::elf
