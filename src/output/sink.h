// Where output goes: stdout, or a file that appears whole or not at all.
#pragma once

#include <functional>
#include <iterator>
#include <optional>

#include "base/file.h"

namespace locus::output {

// Buffers writes to a descriptor. The first failure is kept for finish().
class Sink {
 public:
  Sink(int fd, std::string name) : fd_(fd), name_(std::move(name)) {}

  void write(std::string_view bytes) {
    buffer_ += bytes;
    if (buffer_.size() >= kBufferSize) drain();
  }
  template <typename... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) {
    print_arguments(format, fmt::make_format_args(args...));
  }
  Result<void> finish();

 private:
  static constexpr size_t kBufferSize = 1 << 16;

  void print_arguments(fmt::string_view format, fmt::format_args args);
  void drain();

  int fd_;
  std::string name_;
  std::string buffer_;
  std::optional<Error> error_;
};

// Like replace_file(), through a Sink. A path of "" or "-" is stdout.
Result<void> write_output(const std::string& path, const std::function<Result<void>(Sink&)>& fill);

}  // namespace locus::output
