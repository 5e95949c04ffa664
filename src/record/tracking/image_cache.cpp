#include "record/tracking/image_cache.h"

#include <malloc.h>
#include <unistd.h>

#include "base/text.h"
#include "elf/memory_map.h"

#include "base/clock.h"
#include "process/mapping_path.h"
#include "runtime/registry.h"

namespace locus::record {
namespace {

// Long enough for a build to use its compiler again.
constexpr uint64_t kIdleTime = 30 * kSecond;
// Sparse samples meet a program again only now and then.
constexpr uint64_t kAlwaysOnIdleTime = 300 * kSecond;
constexpr uint64_t kForeignIdleTime = kSecond / 2;
constexpr size_t kMostIdleFiles = 256;

profile::Image describe_mapping(const events::Map& map) {
  return {.kind = map.path == process::kVdsoPath ? profile::ImageKind::vdso : profile::ImageKind::file,
          .path = std::string(process::without_deleted_suffix(map.path)),
          .build_id = std::string(map.build_id)};
}

bool starts_as_elf(const UniqueFd& file) {
  std::string magic(4, '\0');
  return read_at(file.get(), 0, magic.data(), magic.size()) && magic == "\177ELF";
}

template <typename Map>
std::shared_ptr<UserImage> find_alive(const Map& shortcuts, const typename Map::key_type& key) {
  const auto found = shortcuts.find(key);
  return found == shortcuts.end() ? nullptr : found->second.lock();
}

}  // namespace

bool UserImage::has_rules_at(uint64_t time, bool is_live) {
  if (!table || !is_live || time < intact_at) return table != nullptr;
  if (elf->was_overwritten()) return false;
  intact_at = now_ns();
  return true;
}

std::shared_ptr<UserImage> make_generated_image(int32_t pid, RuntimeAddress start, const arch::Arch* arch) {
  auto image = std::make_shared<UserImage>();
  // A region can grow, so its one segment has no end of its own.
  const uint64_t room = ~start.value;
  constexpr uint32_t kReadAndExecute = 5;
  image->description = {.kind = profile::ImageKind::anon,
                        .path = fmt::format("[anon:{}:{:#x}]", pid, start.value),
                        .arch = std::string(arch == nullptr ? "" : arch->name),
                        .segments = {{FileOffset(0), Vma(start.value), room, room, kReadAndExecute}}};
  return image;
}

ImageCache::ImageCache(process::ImageSource* recorded, process::Roots& roots,
                       std::vector<std::string> debug_dirs, bool is_always_on, Warn warn)
    : recorded_(recorded),
      roots_(roots),
      debug_dirs_(std::move(debug_dirs)),
      is_always_on_(is_always_on),
      warn_(std::move(warn)) {}

ImageCache::MappedId ImageCache::mapped_id(const events::Map& map) {
  return {std::string(process::without_deleted_suffix(map.path)),
          map.file.major,
          map.file.minor,
          map.file.inode,
          map.file.generation,
          std::string(map.build_id)};
}

std::shared_ptr<UserImage> ImageCache::get(const events::Map& map, const process::Sighted& mapper,
                                           const std::shared_ptr<const RootDir>& root,
                                           const arch::Arch* arch) {
  std::shared_ptr<UserImage> image;
  if (recorded_ != nullptr) {
    image = get_recorded(map);
  } else if (map.path == process::kVdsoPath) {
    image = get_live_vdso(map, arch);
  } else if (process::is_kernel_provided(map.path)) {
    image = unreadable(map, "it is a page of the kernel's, with no file");
  } else {
    image = get_live_file(map, mapper, root);
  }
  if (image) image->last_used = map.time;
  return image;
}

std::shared_ptr<UserImage> ImageCache::get_recorded(const events::Map& map) {
  // A recording may hold a vDSO for each word size, under one name.
  const bool is_vdso = map.path == process::kVdsoPath;
  std::weak_ptr<UserImage>& known = by_mapped_id_[mapped_id(map)];
  auto image = is_vdso ? nullptr : known.lock();
  if (image) return image;
  auto located = recorded_->open(map);
  if (!located && map.path.starts_with("/memfd:")) return nullptr;
  image = located ? adopt(map, std::move(*located)) : unreadable(map, located.error().message);
  known = image;
  return image;
}

std::shared_ptr<UserImage> ImageCache::get_live_file(const events::Map& map, const process::Sighted& mapper,
                                                     const std::shared_ptr<const RootDir>& root) {
  // The file is looked at for every mapping, since it may have been overwritten in place.
  auto mapped = files_.open(map, mapper, root.get());
  if (!mapped) {
    if (mapped.error().code == EINPROGRESS) return unreadable(map, mapped.error().message, true);
    auto known = find_alive(by_mapped_id_, mapped_id(map));
    if (known && known->elf && !known->elf->was_overwritten()) return known;
    return map.path.starts_with("/memfd:") ? nullptr : unreadable(map, mapped.error().message);
  }
  const std::pair version(std::string(process::without_deleted_suffix(map.path)), mapped->version);
  auto image = find_alive(by_version_, version);
  if (!image && process::is_nameless_file(map.path) && !starts_as_elf(mapped->file)) return nullptr;
  if (image && image->elf && image->elf->was_overwritten()) image = nullptr;
  // A copy can keep an old time of modification. The kernel forbids that only while the program runs.
  const bool is_in_doubt = !image && mapped->changed_since_mapped && !process::confirm(mapper);
  if (mapped->written_since_mapped || is_in_doubt)
    return unreadable(map, "the file was overwritten before locus could read it");
  if (!image || !image->elf || image->lacks_credentials) {
    const auto user = process::read_confirmed_credentials(mapper);
    const elf::DebugSearch search{version.first, root, debug_dirs_, user.value_or(Credentials())};
    if (!image || !image->elf) {
      auto file = elf::ElfFile::open(mapped->file, version.first);
      if (!file) return unreadable(map, file.error().message);
      image = adopt(map, {*file, search});
      if (image->elf == *file) image->lacks_credentials = !user;
      image->is_foreign = !roots_.is_permanent(root);
      by_version_[version] = image;
    }
    if (user && image->lacks_credentials) {
      image->lacks_credentials = false;
      image->namer = symbolize::make_elf_namer({image->elf, search}, is_always_on_);
    }
  }
  by_mapped_id_[mapped_id(map)] = image;
  return image;
}

std::shared_ptr<UserImage> ImageCache::get_live_vdso(const events::Map& map, const arch::Arch* arch) {
  const bool is_low = map.start.value <= UINT32_MAX;
  std::shared_ptr<UserImage>& vdso = vdsos_[{arch, is_low}];
  if (vdso) return vdso;
  const bool like_ours = (arch == nullptr || arch == &arch::native()) && is_low == (sizeof(void*) == 4);
  auto file =
      (like_ours ? process::read_own_vdso() : process::read_vdso(map)).and_then([](std::string bytes) {
        return elf::ElfFile::from_memory(std::move(bytes), std::string(process::kVdsoPath));
      });
  if (!file) return unreadable(map, file.error().message);
  vdso = adopt(map, {std::move(*file), {std::string(process::kVdsoPath), {}, debug_dirs_, Credentials()}});
  return vdso;
}

std::shared_ptr<UserImage> ImageCache::adopt(const events::Map& map, elf::LocatedImage located) {
  const elf::ElfFile& file = *located.file;
  profile::Image description = describe_mapping(map);
  description.build_id = file.build_id();
  if (description.build_id.empty()) description.content_id = file.content_id();
  description.arch = file.arch() == nullptr ? "" : file.arch()->name;
  description.segments.assign(file.segments().begin(), file.segments().end());

  std::shared_ptr<UserImage>& image =
      by_identity_[{description.path, description.build_id + description.content_id}];
  // Tools that rewrite a binary can keep its build ID and move its segments.
  if (image && image->description.segments != description.segments) image = nullptr;
  if (!image) {
    image = std::make_shared<UserImage>();
    image->description = std::move(description);
  }
  if (image->elf && !image->elf->was_overwritten()) return image;
  image->elf = located.file;
  image->namer = symbolize::make_elf_namer(located, is_always_on_);
  if (recorded_ == nullptr) {
    const runtime::FoundInterpreter found = runtime::find_interpreter(file);
    if (!found)
      warn_(fmt::format("{} shows only native frames, because {}", image->description.path,
                        found.error().message));
    image->interpreter = found.value_or(nullptr);
  }
  located.search.timeout_ns = 0;  // the table is used while the rings wait
  image->table = std::make_unique<unwind::UnwindTable>(
      located.file, [located, warn = warn_] { return elf::find_debug_file(located, warn); });
  return image;
}

std::shared_ptr<UserImage> ImageCache::unreadable(const events::Map& map, const std::string& problem,
                                                  bool is_awaited) {
  profile::Image description = describe_mapping(map);
  description.problem = problem;
  const events::FileId& id = map.file;
  const std::string identity = map.build_id.empty()
                                   ? fmt::format("{}:{}:{}:{}", id.major, id.minor, id.inode, id.generation)
                                   : std::string(map.build_id);
  std::shared_ptr<UserImage>& image =
      by_identity_[{description.path, (is_awaited ? "awaited " : "unread ") + identity}];
  if (!image) {
    image = std::make_shared<UserImage>();
    image->description = std::move(description);
    if (is_awaited) image->awaited = {std::string(map.path), id};
  }
  return image;
}

// What was read of a file to make its rules and names is seldom read again, and a fault may map megabytes.
static void release_mapped_pages() {
  constexpr uint64_t kMostResidentFiles = uint64_t{24} << 20U;
  const std::string sizes = read_file("/proc/self/statm").value_or("");
  const std::vector<std::string_view> pages = split(sizes, ' ');
  if (pages.size() < 3 ||
      parse_number(pages[2]).value_or(0) * static_cast<uint64_t>(getpagesize()) < kMostResidentFiles)
    return;
  elf::MemoryMap::release_all();
  malloc_trim(0);
}

void ImageCache::release_idle(uint64_t time, uint32_t part) {
  if (recorded_ != nullptr) return;  // an import's time is not ours, and its files are few
  const uint64_t idle_time = is_always_on_ ? kAlwaysOnIdleTime : kIdleTime;
  files_.release_idle();
  if (is_always_on_) release_mapped_pages();
  size_t idle_files = 0;
  for (auto entry = by_identity_.begin(); entry != by_identity_.end();) {
    UserImage& image = *entry->second;
    if (entry->second.use_count() > 1) image.last_used = time;
    const bool is_idle = entry->second.use_count() == 1;
    const bool is_old =
        is_idle && (time > image.last_used + (image.is_foreign ? kForeignIdleTime : idle_time) ||
                    (image.elf && ++idle_files > kMostIdleFiles));
    if (is_old) {
      image.table = nullptr;
      image.namer = nullptr;
      image.elf = nullptr;
    }
    if (image.part != part) image.locations = {};
    const bool is_in_profile = image.id != profile::kNone && image.part == part;
    entry = is_old && !is_in_profile ? by_identity_.erase(entry) : std::next(entry);
  }
  const auto has_no_file = [](const auto& shortcut) {
    const auto image = shortcut.second.lock();
    return !image || !image->elf;
  };
  std::erase_if(by_version_, has_no_file);
  std::erase_if(by_mapped_id_, has_no_file);
}

}  // namespace locus::record
