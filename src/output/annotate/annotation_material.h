// Finds the code and the source that an annotation shows: in the profile, or in files of the same build.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "output/annotate/annotation.h"
#include "symbolize/function_code.h"

namespace locus::output {

// Holds references to the profile and the options.
class AnnotationMaterial {
 public:
  AnnotationMaterial(const profile::Profile& profile, const AnnotateOptions& options,
                     symbolize::ImageFinder finder, Warn warn);

  // Null, with a warning, if the code is not to be had. Fails if only another build is.
  Result<const profile::CodeBlock*> code_at(profile::LocationId id);
  // The name of the function that starts there, or "".
  std::string function_at(profile::ImageId image, FileOffset offset);
  std::optional<std::string> source_line(profile::ImageId image, const std::string& file, uint32_t line);

  void warn_once(const std::string& message);
  // Null if the profile has no copy of it.
  const profile::CodeBlock* generated_code_at(profile::LocationId id) const;

 private:
  using Lines = std::map<uint32_t, std::string>;

  const symbolize::ImageFile* file_of(profile::ImageId image);
  Result<void> explain_missing_code(const profile::Image& image);
  Result<UniqueFd> open_recorded_path(const std::string& path) const;
  Result<UniqueFd> open_source(const std::string& path) const;
  uint64_t built_no_later_than(profile::ImageId image);
  Lines load_source(profile::ImageId image, const std::string& file);

  const profile::Profile& profile_;
  const AnnotateOptions& options_;
  symbolize::ImageFinder finder_;
  std::shared_ptr<const RootDir> sysroot_;
  Warn warn_;
  std::set<std::string> warned_;
  std::map<profile::ImageId, std::optional<symbolize::ImageFile>> files_;
  std::map<profile::LocationId, const profile::CodeBlock*> used_blocks_;
  std::map<profile::ImageId, std::vector<const profile::CodeBlock*>> embedded_blocks_;
  std::deque<profile::CodeBlock> blocks_from_files_;
  std::map<std::pair<profile::ImageId, FileOffset>, profile::StringId> function_starts_;
  std::map<std::pair<profile::ImageId, std::string>, Lines> sources_;
};

}  // namespace locus::output
