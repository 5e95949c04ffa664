// The file that a recording goes to. It is made under another name, and takes its own only once the
// recording has started, so a failure to start leaves an earlier file as it was.
#pragma once

#include <string>

#include "base/file.h"

namespace locus::record {

// Expands %h (the host's name), %p (`pid`), %q{VARIABLE} and %%.
Result<std::string> expand_output_path(std::string_view pattern, int32_t pid);

class OutputFile {
 public:
  static Result<OutputFile> prepare(const std::string& path);
  OutputFile(OutputFile&& other) noexcept;
  OutputFile& operator=(OutputFile&&) = delete;
  ~OutputFile();

  UniqueFd take_descriptor() { return std::move(file_); }
  // Keeps an earlier file as PATH.old.
  Result<void> put_in_place();

 private:
  OutputFile(std::string path, std::string temporary, UniqueFd file)
      : path_(std::move(path)), temporary_(std::move(temporary)), file_(std::move(file)) {}

  std::string path_;
  std::string temporary_;  // empty once in place, and for a device or a FIFO
  UniqueFd file_;
};

}  // namespace locus::record
