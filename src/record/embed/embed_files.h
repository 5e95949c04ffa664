// The part of `record --embed` that reads files: the code of sampled functions, and the source lines around
// it. The naming thread does the reading, and the pipeline's thread takes the results.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>
#include <mutex>
#include <set>

#include "record/embed/embed_view.h"

namespace locus::record {

class EmbeddedFiles {
 public:
  struct Owner {
    profile::ImageId image = 0;
    std::string image_path;                   // empty for generated code
    std::shared_ptr<const ProcessView> view;  // null if the process was gone
  };
  struct Results {
    std::vector<profile::CodeBlock> blocks;
    std::vector<profile::SourceText> sources;
    // Of the sources, by image and file: why they are missing.
    std::map<std::pair<profile::ImageId, std::string>, Error> problems;
  };

  void add_function(const Owner& owner, const symbolize::ImageFile& file, FileOffset offset,
                    const Warn& warn);
  void add_lines(const Owner& owner, const std::vector<profile::NamedFrame>& frames);

  // For any thread. Problems are given only at the end, since another process may yet have the file.
  Results take(bool at_end);

 private:
  using WantedLines = std::map<std::string, std::set<uint32_t>>;

  void add_sources(const Owner& owner, const WantedLines& wanted);
  const Result<symbolize::SourceFile>& source(const Owner& owner, const std::string& path);

  // The blocks so far, by image and offset.
  std::map<std::pair<profile::ImageId, FileOffset>, FileOffset> covered_until_;
  std::map<std::pair<profile::ImageId, std::string>, absl::flat_hash_set<uint32_t>> stored_lines_;
  // By image, user and path.
  absl::flat_hash_map<std::tuple<profile::ImageId, uid_t, std::string>, Result<symbolize::SourceFile>> cache_;
  size_t cached_bytes_ = 0;

  std::mutex mutex_;
  Results results_;
};

}  // namespace locus::record
