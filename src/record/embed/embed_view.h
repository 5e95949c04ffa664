// The files that a running process could read. Its debug data chooses which source files are asked for,
// and the recorder may be root, so they are opened in the process's root and with its credentials.
#pragma once

#include "process/identity.h"
#include "symbolize/function_code.h"

namespace locus::record {

class ProcessView {
 public:
  // Fails if the thread is gone, or is not what it was.
  static Result<std::shared_ptr<const ProcessView>> of(const process::Sighted& thread);

  // A relative path starts in the process's working directory.
  Result<symbolize::SourceFile> read_source(const std::string& path) const;
  // In Unix time; 0 if it is unknown.
  uint64_t modification_time_ns(const std::string& path) const;
  uid_t user() const { return credentials_.user; }

 private:
  std::shared_ptr<const RootDir> root_;
  std::string directory_;
  Credentials credentials_;
};

}  // namespace locus::record
