#include "output/sink.h"

#include <unistd.h>

#include "base/output_file.h"

namespace locus::output {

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
