#include "output/export/hpctoolkit_kernel.h"

#include <fcntl.h>
#include <lzma.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "base/file.h"
#include "base/text.h"
#include "output/exported_code.h"

namespace locus::output {
namespace {

Result<std::string> compress_as_xz(std::string_view text) {
  std::string packed(lzma_stream_buffer_bound(text.size()), '\0');
  size_t size = 0;
  if (lzma_easy_buffer_encode(1, LZMA_CHECK_CRC32, nullptr, as_bytes(text).data(), text.size(),
                              reinterpret_cast<uint8_t*>(packed.data()), &size, packed.size()) != LZMA_OK) {
    return fail("cannot compress the kernel's symbols");
  }
  packed.resize(size);
  return packed;
}

// A symbol reaches to the next, so code with no name needs one too.
std::string list_symbols(const std::map<uint64_t, std::string_view>& names) {
  std::string text;
  std::optional<std::string_view> previous;
  for (const auto& [address, name] : names) {
    if (name == previous) continue;
    previous = name;
    std::string word = name.empty() ? "[unknown]" : printable(name);
    std::replace(word.begin(), word.end(), ' ', '_');
    text += fmt::format("{:016x} T {}\n", address, word);
  }
  return text;
}

}  // namespace

std::optional<std::string> kernel_load_module(const profile::Profile& profile, profile::ImageId image) {
  const profile::Image& found = profile.images[image];
  if (found.kind != profile::ImageKind::kernel && found.kind != profile::ImageKind::module)
    return std::nullopt;
  std::string name = found.path.substr(0, 64);
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  return fmt::format("kernel_symbols/{}.{}", name, image);
}

uint64_t address_in_load_module(const profile::Profile& profile, const profile::Location& location) {
  const FileOffset offset = lookup_offset(location);
  return to_vma(profile.images[location.image].segments, offset).value_or(Vma(offset.value)).value;
}

Result<void> write_kernel_symbols(const profile::Profile& profile, const std::string& directory) {
  std::map<profile::ImageId, std::map<uint64_t, std::string_view>> names;
  for (const profile::Location& location : profile.locations) {
    if (location.image == profile::kNone || location.kind != profile::FrameKind::kernel) continue;
    const auto frames = profile.frames_of(location);
    names[location.image][address_in_load_module(profile, location)] =
        profile.strings[frames.empty() ? 0 : profile.functions[frames.back().function].name];
  }
  const std::string folder = directory + "/kernel_symbols";
  if (!names.empty() && mkdir(folder.c_str(), 0777) != 0) return fail_errno("cannot create {}", folder);
  for (const auto& [image, by_address] : names) {
    const std::optional<std::string> module = kernel_load_module(profile, image);
    if (!module) continue;
    LOCUS_ASSIGN(const std::string packed, compress_as_xz(list_symbols(by_address)));
    LOCUS_ASSIGN(const UniqueFd file,
                 open_file(directory + "/" + *module, O_WRONLY | O_CREAT | O_EXCL, 0666));
    LOCUS_TRY(write_all(file.get(), packed));
  }
  return {};
}

}  // namespace locus::output
