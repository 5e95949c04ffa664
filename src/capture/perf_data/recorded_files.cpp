#include "capture/perf_data/recorded_files.h"

#include <elf.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include "base/clock.h"
#include "process/mapped_file.h"
#include "process/mapping_path.h"

namespace locus::capture {
namespace {

using OpenedElf = Result<std::shared_ptr<const elf::ElfFile>>;

OpenedElf open_elf_in(const RootDir& root, const std::string& path) {
  LOCUS_ASSIGN(const UniqueFd file, root.open_regular(path));
  return elf::ElfFile::open(file, path);
}

OpenedElf open_own_vdso() {
  LOCUS_ASSIGN(std::string bytes, process::read_own_vdso());
  return elf::ElfFile::from_memory(std::move(bytes), std::string(process::kVdsoPath));
}

// perf's cache has a directory for each build ID; before perf 4.8, the file itself.
std::vector<std::string> paths_in_perf_cache(const std::string& build_id) {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets them
  const char* cache = std::getenv("PERF_BUILDID_DIR");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if ((cache == nullptr && home == nullptr) || build_id.size() <= 2) return {};
  const std::string entry =
      fmt::format("{}/.build-id/{}/{}", cache != nullptr ? cache : fmt::format("{}/.debug", home),
                  build_id.substr(0, 2), build_id.substr(2));
  return {entry + "/elf", entry + "/vdso", entry};
}

// perf keeps the first 20 bytes of an ID.
bool has_build_id(const elf::ElfFile& file, std::string_view recorded) {
  constexpr size_t kKeptDigits = 40;
  return std::string_view(file.build_id()).substr(0, kKeptDigits) == recorded;
}

// Whether the loader could have made this mapping from the file.
bool has_code_in(const elf::ElfFile& file, const events::Map& map) {
  return std::any_of(file.segments().begin(), file.segments().end(), [&](const Segment& segment) {
    return (segment.flags & PF_X) != 0 && segment.offset < map.offset + map.length &&
           map.offset < segment.offset + segment.file_size;
  });
}

// File systems use an inode's number again, and count how often.
bool has_generation(const UniqueFd& file, uint64_t recorded) {
  unsigned long generation = 0;  // NOLINT(google-runtime-int): the ioctl's type
  return recorded == 0 || ioctl(file.get(), FS_IOC_GETVERSION, &generation) != 0 ||
         static_cast<uint32_t>(generation) == static_cast<uint32_t>(recorded);
}

}  // namespace

RecordedFiles::RecordedFiles(const Metadata& metadata, std::optional<uint64_t> ended_by,
                             std::shared_ptr<const RootDir> sysroot, std::vector<std::string> debug_dirs)
    : ended_by_(ended_by), sysroot_(std::move(sysroot)), debug_dirs_(std::move(debug_dirs)) {
  utsname here{};
  if (metadata.host.empty() || uname(&here) != 0) return;
  is_of_another_host_ = metadata.host != here.nodename;
  is_of_this_host_ = !is_of_another_host_ && metadata.kernel_release == here.release;
}

std::shared_ptr<const RootDir> RecordedFiles::root_of_processes() const {
  if (sysroot_) return sysroot_;
  // After a restart, a PID's files are another process's.
  const uint64_t boot = now_ns(CLOCK_REALTIME) - now_ns(CLOCK_BOOTTIME);
  if (!is_of_this_host_ || ended_by_.value_or(boot) < boot) return nullptr;
  return RootDir::open("/").value_or(nullptr);
}

Result<elf::LocatedImage> RecordedFiles::open(const events::Map& map) {
  const std::string path(map.path);
  Result<File> file = fail("the recording has no build ID for it");
  if (!map.build_id.empty()) {
    file = has_id_of_its_successor(path, map)
               ? fail("perf gave it the build ID of another file at its path; --sysroot vouches for a file")
               : find_by_build_id(path, std::string(map.build_id));
  } else if (path.starts_with('/')) {
    file = find_by_inode(path, map);
    if (!file && sysroot_) file = find_in_sysroot(path, map);
  } else if (path == process::kVdsoPath && is_of_this_host_ &&
             (map.start.value <= UINT32_MAX) == (sizeof(void*) == 4)) {
    // With --buildid-mmap perf lists no build IDs, and the kernel gives none for the vDSO. One kernel has one
    // for each word size.
    file = open_own_vdso();
  }
  if (file) return elf::LocatedImage{std::move(*file), {path, sysroot_, debug_dirs_}};
  note_missing(map, file.error());
  return Failure(file.error());
}

// perf lists the build IDs of the files that have samples, so one of those is the better example.
void RecordedFiles::note_missing(const events::Map& map, const Error& error) {
  const bool has_id = !map.build_id.empty();
  const bool is_no_image =
      !map.path.starts_with('/') || map.path.starts_with("/memfd:") || map.path.ends_with(".dump");
  if (!has_id && is_no_image) return;
  if (missing_.empty() || (has_id && !example_has_build_id_)) {
    example_of_missing_ = fmt::format("{}: {}", map.path, error.message);
    example_has_build_id_ = has_id;
  }
  missing_.emplace(map.path);
}

std::optional<std::string> RecordedFiles::shortfall() const {
  if (missing_.empty()) return std::nullopt;
  const std::string message = "no names for code in " + example_of_missing_;
  if (missing_.size() == 1) return message;
  return fmt::format("{}\n{} mapped files are missing in all; 'locus info' lists those with samples", message,
                     missing_.size());
}

// perf reads build IDs from the paths when it ends. Only on this host can that be seen to have gone wrong.
bool RecordedFiles::has_id_of_its_successor(const std::string& path, const events::Map& map) const {
  const events::FileId& mapped = map.file;
  struct stat status {};
  if (sysroot_ || !is_of_this_host_ || mapped.inode == 0 || !ended_by_) return false;
  if (stat(path.c_str(), &status) != 0 || status.st_dev != makedev(mapped.major, mapped.minor) ||
      status.st_ino == mapped.inode || to_ns(status.st_ctim) > *ended_by_)
    return false;
  const OpenedElf successor = elf::ElfFile::open(path);
  return successor && has_build_id(**successor, map.build_id);
}

Result<RecordedFiles::File> RecordedFiles::find_by_build_id(const std::string& path,
                                                            const std::string& build_id) const {
  bool met_another_build = false;
  const auto is_it = [&](const OpenedElf& file) {
    if (file && !has_build_id(**file, build_id)) met_another_build = true;
    return file && has_build_id(**file, build_id);
  };
  if (path == process::kVdsoPath) {
    if (OpenedElf file = open_own_vdso(); is_it(file)) return file;
  } else if (path.starts_with('/')) {
    if (OpenedElf file = sysroot_ ? open_elf_in(*sysroot_, path) : fail("no sysroot"); is_it(file))
      return file;
    if (OpenedElf file = elf::ElfFile::open(path); is_it(file)) return file;
  }
  for (const std::string& cached : paths_in_perf_cache(build_id)) {
    if (OpenedElf file = elf::ElfFile::open(cached); is_it(file)) return file;
  }
  return fail("{}; give --sysroot, or put build {} in perf's build-ID cache",
              met_another_build ? "the one here is of another build" : "it is not here", build_id);
}

Result<RecordedFiles::File> RecordedFiles::find_in_sysroot(const std::string& path,
                                                           const events::Map& map) const {
  LOCUS_ASSIGN(File file, open_elf_in(*sysroot_, path));
  if (!has_code_in(*file, map)) return fail("the file in the sysroot has no code where the recorded one had");
  return file;
}

Result<RecordedFiles::File> RecordedFiles::find_by_inode(const std::string& path,
                                                         const events::Map& map) const {
  const auto unproven = [](std::string_view why) {
    return fail("the recording has no build ID for it, and {}; --sysroot vouches for a file", why);
  };
  if (is_of_another_host_) return unproven("is from another host");
  if (map.file.inode == 0) return unproven("no inode");
  const Result<UniqueFd> file = open_regular_file(path);
  struct stat status {};
  if (!file || fstat(file->get(), &status) != 0) return unproven("it is not here");
  // On overlayfs and btrfs, stat() does not give the device that a mapping has.
  const bool same_device = status.st_dev == makedev(map.file.major, map.file.minor) ||
                           (is_of_this_host_ && major(status.st_dev) == 0);
  if (!same_device || status.st_ino != map.file.inode || !has_generation(*file, map.file.generation)) {
    return unproven("the file here is another");
  }
  // A new link, as perf's cache makes, changes the inode's time and not the file.
  const uint64_t changed = to_ns(status.st_nlink > 1 ? status.st_mtim : status.st_ctim);
  if (ended_by_ && changed > *ended_by_) return unproven("the file here has changed since");
  return elf::ElfFile::open(*file, path);
}

}  // namespace locus::capture
