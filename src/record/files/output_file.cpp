#include "record/files/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/text.h"
#include "host/machine.h"

namespace locus::record {
namespace {

Failure unwritable(const std::string& path) {
  Failure failure = fail_errno("cannot write {}", path);
  failure.value().message += "\nName another place with -o FILE";
  return failure;
}

// Another user's link could lead to a disk, and another user's FIFO would hand them the profile.
Result<UniqueFd> open_device_or_fifo(const std::string& path) {
  const UniqueFd name(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!name || fstat(name.get(), &status) != 0) return unwritable(path);
  // Only root can make a device, and a terminal belongs to whoever sits at it.
  const bool could_be_planted = S_ISLNK(status.st_mode) || S_ISFIFO(status.st_mode);
  if (could_be_planted && status.st_uid != 0 && status.st_uid != geteuid()) {
    return fail(
        "will not write to {}, which is a link or a FIFO and belongs to user {}\nName another place with -o "
        "FILE",
        path, status.st_uid);
  }
  const std::string checked = S_ISLNK(status.st_mode) ? path : fmt::format("/proc/self/fd/{}", name.get());
  // Without O_NONBLOCK a FIFO with no reader would hold us here, with our signals blocked.
  UniqueFd file(open(checked.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  if (!file || fstat(file.get(), &status) != 0 || fcntl(file.get(), F_SETFL, 0) != 0) return unwritable(path);
  if (S_ISREG(status.st_mode)) return fail("{} was replaced while locus opened it", path);
  return file;
}

}  // namespace

Result<std::string> expand_output_path(std::string_view pattern, int32_t pid) {
  std::string path;
  while (!pattern.empty()) {
    size_t used = 2;
    if (pattern.starts_with("%h")) {
      path += host::this_machine().name;
    } else if (pattern.starts_with("%p")) {
      path += std::to_string(pid);
    } else if (pattern.starts_with("%q")) {
      const size_t close = pattern.find('}');
      if (!pattern.starts_with("%q{") || close == std::string_view::npos)
        return fail("%q needs a variable, as in %q{{RANK}}");
      const std::string variable(pattern.substr(3, close - 3));
      const char* value = std::getenv(variable.c_str());
      if (value == nullptr) return fail("the variable {} in the output's name is not set", variable);
      path += value;
      used = close + 1;
    } else {
      path += pattern[0];
      used = pattern.starts_with("%%") ? 2 : 1;
    }
    pattern.remove_prefix(used);
  }
  return path;
}

Result<OutputFile> OutputFile::prepare(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) {
      LOCUS_ASSIGN(UniqueFd device, open_device_or_fifo(path));
      return OutputFile(path, "", std::move(device));
    }
    if (access(path.c_str(), W_OK) != 0) return unwritable(path);
    const std::string old = path + ".old";
    if (lstat(old.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
      return fail("cannot keep the earlier {} as {}, which is a directory\nName another place with -o FILE",
                  path, old);
    }
  } else if (errno != ENOENT || base_name(path).empty()) {
    return unwritable(path);
  }
  std::string temporary = path.substr(0, path.size() - base_name(path).size()) + ".locus-XXXXXX";
  UniqueFd file(mkostemp(temporary.data(), O_CLOEXEC));
  if (!file) return unwritable(path);
  return OutputFile(path, std::move(temporary), std::move(file));
}

OutputFile::OutputFile(OutputFile&& other) noexcept
    : path_(std::move(other.path_)),
      temporary_(std::exchange(other.temporary_, "")),
      file_(std::move(other.file_)) {}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

Result<void> OutputFile::put_in_place() {
  if (temporary_.empty()) return {};
  if (rename(path_.c_str(), (path_ + ".old").c_str()) != 0 && errno != ENOENT) {
    return fail_errno("cannot keep the earlier {0} as {0}.old", path_);
  }
  if (rename(temporary_.c_str(), path_.c_str()) != 0) return unwritable(path_);
  temporary_.clear();
  return {};
}

}  // namespace locus::record
