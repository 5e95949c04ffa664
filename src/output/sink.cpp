#include "output/sink.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "base/clock.h"

namespace locus::output {
namespace {

std::string draft_beside(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return fmt::format("{}.locus-{}-{:x}", path.substr(0, path.rfind('/') + 1), getpid(), now_ns());
}

}  // namespace

void Sink::print_arguments(fmt::string_view format, fmt::format_args args) {
  fmt::vformat_to(std::back_inserter(buffer_), format, args);
  if (buffer_.size() >= kBufferSize) drain();
}

void Sink::drain() {
  if (!error_) {
    if (const Result<void> written = write_all(fd_, buffer_); !written) {
      errno = written.error().code;
      error_ = fail_errno("cannot write {}", name_).value();
    }
  }
  buffer_.clear();
}

Result<void> Sink::finish() {
  drain();
  if (error_) return Failure(*error_);
  return {};
}

Result<void> replace_file(const std::string& path, unsigned mode,
                          const std::function<Result<void>(UniqueFd)>& fill) {
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && (!S_ISREG(status.st_mode) || path == "/dev/stdout")) {
    LOCUS_ASSIGN(UniqueFd file, open_file(path, O_WRONLY | O_NOCTTY | O_APPEND));
    return fill(std::move(file));
  }
  if (exists && access(path.c_str(), W_OK) != 0) return fail_errno("cannot write {}", path);
  std::array<char, PATH_MAX> resolved{};
  const std::string target = exists && realpath(path.c_str(), resolved.data()) ? resolved.data() : path;
  const std::string draft = draft_beside(target);
  UniqueFd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : mode));
  if (!file) return fail_errno("cannot create {}", path);
  if (exists) fchmod(file.get(), status.st_mode & 0777U);

  Result<void> done = fill(std::move(file));
  if (done && rename(draft.c_str(), target.c_str()) != 0) done = fail_errno("cannot create {}", path);
  if (!done) unlink(draft.c_str());
  return done;
}

Result<void> create_directory(const std::string& path,
                              const std::function<Result<void>(const std::string&)>& fill) {
  const std::string draft = draft_beside(path);
  if (mkdir(draft.c_str(), 0777) != 0) return fail_errno("cannot create {}", path);
  Result<void> done = fill(draft);
  if (done && rename(draft.c_str(), path.c_str()) != 0) {
    const bool is_taken = errno == ENOTEMPTY || errno == EEXIST || errno == ENOTDIR;
    done = is_taken ? fail("{} is there already; remove it, or name a new directory", path)
                    : fail_errno("cannot create {}", path);
  }
  if (done) return done;
  std::error_code ignored;
  std::filesystem::remove_all(draft, ignored);
  return done;
}

Result<void> write_output(const std::string& path, const std::function<Result<void>(Sink&)>& fill) {
  const auto fill_descriptor = [&](int fd, const std::string& name) -> Result<void> {
    Sink sink(fd, name);
    LOCUS_TRY(fill(sink));
    return sink.finish();
  };
  if (path.empty() || path == "-") return fill_descriptor(STDOUT_FILENO, "the output");
  return replace_file(path, 0666, [&](UniqueFd file) { return fill_descriptor(file.get(), path); });
}

}  // namespace locus::output
