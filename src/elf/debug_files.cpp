#include "elf/debug_files.h"

#include <lzma.h>

#include <algorithm>

#include "base/text.h"
#include "elf/debug_dirs.h"

namespace locus::elf {
namespace {

using FilePointer = std::shared_ptr<const ElfFile>;
constexpr const char* kSystemDebugDir = "/usr/lib/debug";

struct DebugLink {
  std::string name;
  uint32_t crc = 0;
};

DebugLink read_debug_link(const ElfFile& file) {
  ByteReader reader(file.section_content(".gnu_debuglink").value_or(Bytes()));
  const std::string_view name = reader.c_string();
  reader.seek((reader.position() + 3) & ~size_t{3});
  const uint32_t crc = reader.u32();
  return reader.ok() ? DebugLink{std::string(name), crc} : DebugLink{};
}

Failure out_of_reach() { return Failure(Error{"it is out of reach", ENOENT}); }

Result<UniqueFd> open_in_its_root(const DebugSearch& search, const std::string& path) {
  const auto root = search.root.lock();
  if (!root) return out_of_reach();
  return search.user ? open_within_reach(*root, *search.user, path, search.timeout_ns)
                     : root->open_regular(path);
}

bool lies_below(std::string_view path, std::string_view directory) {
  if (!path.starts_with(directory)) return false;
  path.remove_prefix(directory.size());
  const std::vector<std::string_view> names = split(path, '/');
  return (directory.ends_with('/') || path.starts_with('/')) &&
         std::find(names.begin(), names.end(), "..") == names.end();
}

Result<UniqueFd> open_in_our_root(const DebugSearch& search, const std::string& path) {
  const auto holds_it = [&](std::string_view directory) { return lies_below(path, directory); };
  const bool is_allowed = !search.user || holds_it(kSystemDebugDir) ||
                          std::any_of(search.debug_dirs.begin(), search.debug_dirs.end(), holds_it);
  return is_allowed ? open_regular_file(path) : out_of_reach();
}

// Tries paths in turn until one holds a file that passes the check.
class Seeker {
 public:
  Seeker(const DebugSearch& search, std::function<bool(const ElfFile&)> is_right)
      : search_(search), is_right_(std::move(is_right)) {}

  void try_ours(const std::string& path) {
    if (!found_) consider(open_in_our_root(search_, path), path);
  }

  void try_both_roots(const std::string& path) {
    if (!found_) consider(open_in_its_root(search_, path), path);
    try_ours(path);
  }

  void try_build_id(const std::string& id) {
    if (id.size() <= 2) return;
    const std::string tail = fmt::format("/.build-id/{}/{}.debug", id.substr(0, 2), id.substr(2));
    for (const std::string& directory : search_.debug_dirs) {
      try_ours(directory + tail);
      try_ours(fmt::format("{}/{}/debuginfo", directory, id));  // a debuginfod cache
      if (found_) return;
      for (const std::string& path : paths_with_build_id(directory, id)) try_ours(path);
    }
    try_both_roots(kSystemDebugDir + tail);
  }

  // A refusal is worth a word only if nothing better turned up.
  FilePointer finish(const Warn& warn) {
    if (!found_ && !refusal_.empty() && warn) warn(refusal_);
    return found_;
  }

 private:
  void consider(const Result<UniqueFd>& descriptor, const std::string& path) {
    if (!descriptor) {
      const int code = descriptor.error().code;
      if (search_.user && (code == EACCES || code == ETIMEDOUT))
        refusal_ = fmt::format("ignoring a debug file: {}", descriptor.error().message);
      return;
    }
    const auto file = ElfFile::open(*descriptor, path);
    if (!file) {
      refusal_ = fmt::format("ignoring a debug file: {}", file.error().message);
    } else if (!(*file)->damage().empty()) {
      refusal_ = fmt::format("ignoring the debug file {}: {}", path, (*file)->damage());
    } else if (!is_right_(**file)) {
      refusal_ =
          fmt::format("ignoring the debug file {}: it is of another build than {}", path, search_.image_path);
    } else if ((*file)->section(".symtab") || (*file)->section(".debug_info") ||
               (*file)->section(".zdebug_info") || (*file)->section(".debug_str")) {
      found_ = *file;
    }
  }

  const DebugSearch& search_;
  std::function<bool(const ElfFile&)> is_right_;
  FilePointer found_;
  std::string refusal_;
};

}  // namespace

std::string directory_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : std::string(path.substr(0, slash));
}

FilePointer find_debug_file(const LocatedImage& image, const Warn& warn) {
  const std::string& id = image.file->build_id();
  const DebugLink link = read_debug_link(*image.file);
  if (id.empty() && link.name.empty()) return nullptr;
  Seeker seeker(image.search, [&](const ElfFile& file) {
    if (!id.empty() && !file.build_id().empty()) return file.build_id() == id;
    if (link.name.empty()) return false;
    const bool matches = lzma_crc32(file.bytes().data(), file.bytes().size(), 0) == link.crc;
    file.release(file.bytes());
    return matches;
  });
  seeker.try_build_id(id);

  const std::string home = directory_of(image.search.image_path);
  const std::string_view own_name = base_name(image.search.image_path);
  for (const std::string& directory : image.search.debug_dirs) {
    for (const std::string& name : {link.name, fmt::format("{}.debug", own_name), std::string(own_name)}) {
      if (name.empty()) continue;
      seeker.try_ours(fmt::format("{}/{}", directory, name));
      seeker.try_ours(fmt::format("{}/{}/{}", directory, home, name));
    }
  }
  if (!link.name.empty()) {
    if (link.name != own_name) seeker.try_both_roots(fmt::format("{}/{}", home, link.name));
    seeker.try_both_roots(fmt::format("{}/.debug/{}", home, link.name));
    seeker.try_both_roots(fmt::format("{}{}/{}", kSystemDebugDir, home, link.name));
  }
  return seeker.finish(warn);
}

FilePointer find_by_build_id(const DebugSearch& search, const std::string& build_id, const Warn& warn) {
  if (build_id.empty()) return nullptr;
  Seeker seeker(search, [&](const ElfFile& file) { return file.build_id() == build_id; });
  seeker.try_build_id(build_id);
  return seeker.finish(warn);
}

std::vector<FilePointer> open_candidates(const DebugSearch& search, const std::string& path) {
  std::vector<FilePointer> files;
  const auto add = [&](const Result<UniqueFd>& descriptor) {
    if (!descriptor) return;
    if (const auto file = ElfFile::open(*descriptor, path)) files.push_back(*file);
  };
  add(open_in_its_root(search, path));
  add(open_in_our_root(search, path));
  return files;
}

}  // namespace locus::elf
