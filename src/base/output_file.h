// Where a command's -o leads. A file is made under another name, and takes its own when it is put in place,
// so a failure leaves an earlier file as it was. A device, a pipe or an open descriptor, such as /dev/stdout,
// is written as it is. A link is followed unless another user could have planted it; then it is replaced.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/draft.h"
#include "base/file.h"

namespace locus {

class OutputFile {
 public:
  enum class Use : uint8_t {
    whole,      // put in place once it is written; it gets the permissions of the file that it replaces
    growing,    // read while it is written; an earlier file is emptied
    recording,  // put in place at its start, by one recorder at a time; an earlier file is kept as PATH.old
  };

  static Result<OutputFile> prepare(const std::string& path, Use use, unsigned mode);

  UniqueFd take_descriptor() { return std::move(file_); }
  Result<void> put_in_place();

 private:
  OutputFile(std::string name, Use use) : name_(std::move(name)), target_(name_), use_(use) {}

  Result<void> open_or_draft(unsigned mode);
  Result<void> open_descriptor();
  Result<void> open_stream(const std::string& path, int flags);
  Result<void> create_draft(unsigned mode);
  Result<void> claim_for_recording(unsigned mode);
  Failure unwritable() const;

  std::string name_;    // as it was given
  std::string target_;  // where its links lead
  Use use_;
  UniqueFd file_;
  std::optional<Draft> draft_;
};

// Has `fill` write a new file, which takes the place of `path` only if all went well.
Result<void> replace_file(const std::string& path, unsigned mode,
                          const std::function<Result<void>(UniqueFd)>& fill);
// The same for a directory, which `fill` is given the path of. Only an empty one is replaced.
Result<void> create_directory(const std::string& path,
                              const std::function<Result<void>(const std::string&)>& fill);

// True if `path` names the file or pipe that stdout is.
bool is_standard_output(const std::string& path);

// A recorder holds a lock on its file. On a file system without locks, no file seems to be written.
void mark_as_being_written(const UniqueFd& file);
bool is_being_written(const UniqueFd& file);

}  // namespace locus
