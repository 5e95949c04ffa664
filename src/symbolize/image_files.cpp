#include "symbolize/image_files.h"

#include <elf.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>

#include "base/text.h"
#include "elf/debuginfod.h"

namespace locus::symbolize {
namespace {

// A recording knows where the kernel really put each section. They are told apart by their order.
void place_as_recorded(KernelFile& module, const std::vector<Segment>& recorded) {
  if (recorded.size() != module.placement.size()) return;
  std::stable_partition(module.placement.begin(), module.placement.end(),
                        [](const elf::PlacedSection& section) { return section.name == ".text"; });
  for (size_t index = 0; index < recorded.size(); ++index)
    module.placement[index].offset = recorded[index].offset.value;
  module.segments = elf::placed_segments(module.placement);
}

}  // namespace

bool is_file_of(const elf::ElfFile& file, const profile::Image& image) {
  if (!image.build_id.empty()) return file.build_id() == image.build_id;
  return !image.content_id.empty() && file.content_id() == image.content_id;
}

bool has_code(const elf::ElfFile& file) {
  const elf::Section* text = file.section(".text");
  return text == nullptr || text->type != SHT_NOBITS;
}

ImageFile ImageFile::of(const elf::LocatedImage& image, std::vector<Segment> segments) {
  return {image.file, segments, {}, make_elf_namer(image, std::move(segments))};
}

ImageFile ImageFile::of(const KernelFile& file) {
  return {file.image.file, file.segments, file.placement, make_kernel_file_namer(file)};
}

Result<std::shared_ptr<const elf::ElfFile>> own_vdso() {
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return fail("this process has no vDSO");
  // The section headers are at its end.
  const size_t size = header->e_shoff + size_t{header->e_shnum} * header->e_shentsize;
  return elf::ElfFile::from_memory(std::string(reinterpret_cast<const char*>(header), size), "[vdso]");
}

Result<ImageFinder> ImageFinder::create(const LateSearch& search, const profile::Profile& profile) {
  ImageFinder finder;
  finder.search_ = search;
  if (!search.sysroot.empty()) {
    LOCUS_ASSIGN(finder.root_, RootDir::open(search.sysroot));
  }
  for (const std::string& directory : search.debug_dirs) LOCUS_TRY(RootDir::open(directory));
  for (const profile::Recording& recording : profile.recordings) {
    auto& releases = finder.releases_;
    if (std::count(releases.begin(), releases.end(), recording.kernel_release) == 0)
      releases.push_back(recording.kernel_release);
  }
  return finder;
}

std::optional<ImageFile> ImageFinder::find(const profile::Image& image, const Warn& warn) const {
  if (image.kind == profile::ImageKind::anon) return std::nullopt;
  const bool is_kernel = image.kind == profile::ImageKind::kernel || image.kind == profile::ImageKind::module;
  return is_kernel ? find_kernel_file(image) : find_user_file(image, warn);
}

std::optional<ImageFile> ImageFinder::find_user_file(const profile::Image& image, const Warn& warn) const {
  const elf::DebugSearch search{image.path, root_, search_.debug_dirs};
  std::vector<std::shared_ptr<const elf::ElfFile>> candidates;
  const auto add = [&](const std::string& path) {
    for (auto& file : elf::open_candidates(search, path)) candidates.push_back(std::move(file));
  };
  if (image.kind == profile::ImageKind::file) add(image.path);
  if (const auto vdso = own_vdso(); vdso && image.kind == profile::ImageKind::vdso)
    candidates.push_back(*vdso);
  for (const std::string& directory : search_.debug_dirs) {
    add(fmt::format("{}/{}", directory, image.path));
    add(fmt::format("{}/{}", directory, base_name(image.path)));
    add(fmt::format("{}/{}.debug", directory, base_name(image.path)));
  }
  if (!image.build_id.empty()) {
    add(perf_cache_folder(image.build_id) + (image.kind == profile::ImageKind::vdso ? "/vdso" : "/elf"));
    if (auto debug = elf::find_by_build_id(search, image.build_id, warn))
      candidates.push_back(std::move(debug));
  }

  const bool has_segments = !image.segments.empty();
  for (const auto& file : candidates) {
    if (!is_file_of(*file, image) || (!has_segments && !has_code(*file))) continue;
    return ImageFile::of({file, search}, has_segments
                                             ? image.segments
                                             : std::vector(file->segments().begin(), file->segments().end()));
  }
  if (const auto fetched = has_segments ? elf::fetch_debug_file(image.build_id, warn) : nullptr) {
    return ImageFile::of({fetched, search}, image.segments);
  }
  if (!candidates.empty() && !is_file_of(*candidates[0], image) && image.kind == profile::ImageKind::file &&
      warn) {
    const bool has_identity = !image.build_id.empty() || !image.content_id.empty();
    warn(fmt::format("ignoring {}: {}", candidates[0]->name(),
                     has_identity ? "it is of another build than the recorded file"
                                  : "the profile does not say which build was recorded"));
  }
  return std::nullopt;
}

std::optional<ImageFile> ImageFinder::find_kernel_file(const profile::Image& image) const {
  // Such a kernel's offsets do not count from _text.
  if (!image.problem.empty()) return std::nullopt;
  for (const std::string& release : releases_) {
    const KernelSearch search{release, search_.sysroot, search_.debug_dirs};
    const bool is_module = image.kind == profile::ImageKind::module;
    auto file = is_module ? find_module(search, module_name(image.path), "", image.build_id)
                          : find_vmlinux(search, image.build_id);
    if (!file) continue;
    if (is_module) place_as_recorded(*file, image.segments);
    return ImageFile::of(*file);
  }
  return std::nullopt;
}

}  // namespace locus::symbolize
