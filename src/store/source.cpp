#include "store/source.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "profile/reader.h"

namespace locus::store {
namespace {

Result<UniqueFd> memory_file() {
  UniqueFd file(memfd_create("locus", MFD_CLOEXEC));
  if (!file) return fail_errno("cannot create a file in memory");
  return file;
}

// A pipe cannot be read twice or by offset, so it is copied.
Result<UniqueFd> copy_of_pipe(const UniqueFd& pipe, const std::string& path) {
  LOCUS_ASSIGN(UniqueFd copy, memory_file());
  for (;;) {
    const Result<std::string> piece = read_all(pipe.get(), size_t{1} << 20U);
    if (!piece) return fail("{}: {}", path, piece.error().message);
    if (piece->empty()) return copy;
    LOCUS_TRY(write_all(copy.get(), *piece));
  }
}

}  // namespace

Result<UniqueFd> Source::open() {
  if (!copy_) {
    LOCUS_ASSIGN(UniqueFd file,
                 path_ == "-" ? UniqueFd(dup(STDIN_FILENO)) : open_file(path_, O_RDONLY | O_NOCTTY));
    struct stat status {};
    if (fstat(file.get(), &status) != 0) return fail_errno("cannot examine {}", path_);
    if (!S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode)) return file;
    LOCUS_ASSIGN(copy_, copy_of_pipe(file, path_));
  }
  return UniqueFd(dup(copy_.get()));
}

bool Source::is_foreign(const UniqueFd& file) const {
  // perf record --threads makes a directory, with the header in its file "data".
  const UniqueFd inner(openat(file.get(), "data", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::array<uint8_t, 8> start{};
  return converters_->is_foreign && read_at((inner ? inner : file).get(), 0, start.data(), start.size()) &&
         converters_->is_foreign(start);
}

bool Source::is_directory_of_profiles() const {
  const auto directory = open_file(path_, O_RDONLY | O_DIRECTORY);
  return path_ != "-" && directory && !is_foreign(*directory);
}

Result<profile::Profile> Source::read(const Warn& warn) {
  LOCUS_ASSIGN(UniqueFd file, open());
  const bool is_import = is_foreign(file);
  if (is_import) {
    LOCUS_ASSIGN(UniqueFd imported, memory_file());
    const bool can_reopen = path_ != "-" && !copy_;
    LOCUS_TRY(converters_->import(can_reopen ? path_ : fmt::format("/proc/self/fd/{}", file.get()),
                                  UniqueFd(dup(imported.get()))));
    file = std::move(imported);
  }
  LOCUS_ASSIGN(profile::Profile profile, profile::read_profile(file, path_, warn));
  if (profile.recordings.empty()) return fail("{} holds no recording", path_);
  if (!is_import && converters_->add_names) LOCUS_TRY(converters_->add_names(profile));
  return profile;
}

Result<std::vector<profile::Recording>> Source::read_recordings() {
  LOCUS_ASSIGN(const UniqueFd file, open());
  if (is_foreign(file)) return std::vector<profile::Recording>();
  return profile::read_first_recordings(file, path_);
}

}  // namespace locus::store
