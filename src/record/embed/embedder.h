// `record --embed`: stores the code and source lines of the functions that samples fall in. Generated code
// is copied from the process when it is first sampled; all that comes from files is left to the naming
// thread.
#pragma once

#include "record/embed/embed_files.h"
#include "record/tracking/tracked_process.h"

namespace locus::record {

// One location of a script, with the calls that are inlined there.
struct ScriptPlace {
  profile::LocationId location = 0;
  profile::ImageId image = 0;
  std::span<const runtime::ScriptFrame> frames;
};

class Embedder {
 public:
  using Task = std::function<void(const Warn&)>;
  // Hands a task to the naming thread, which runs it beside the naming of that image and offset.
  using RunLater = std::function<void(profile::ImageId, FileOffset, Task)>;

  // It serves one file.
  Embedder(profile::Writer& writer, RunLater run_later, Warn warn)
      : writer_(writer), run_later_(std::move(run_later)), warn_(std::move(warn)) {}

  // For a sample in user space, right after its stack was built.
  void on_sample(const events::Sample& sample, TrackedProcess& process, profile::LocationId leaf);
  // Before that, for any sample under a script's frame.
  void on_script_sample(const events::Sample& sample, TrackedProcess& process, const ScriptPlace& place,
                        bool is_leaf);
  // Hands what is ready to the writer.
  void store(bool at_end);

 private:
  struct CopiedCode {
    uint32_t id = 0;
    profile::CodeBlock block;
  };
  struct RecentView {
    std::shared_ptr<const ProcessView> view;
    uint64_t time = 0;
  };

  std::shared_ptr<const ProcessView> view_of(const TrackedProcess& process, int32_t tid);
  void embed_generated(const events::Sample& sample, TrackedProcess& process, const CodeMapping& mapping,
                       profile::LocationId leaf);
  void embed_lines(const events::Sample& sample, TrackedProcess& process, profile::ImageId image,
                   std::vector<profile::NamedFrame> frames);
  // Reuses a copy that still has the sampled instruction.
  std::optional<uint32_t> copy_code(const events::Sample& sample, const TrackedProcess& process,
                                    const CodeMapping& mapping, std::optional<runtime::CodeExtent> extent);

  profile::Writer& writer_;
  RunLater run_later_;
  Warn warn_;
  std::shared_ptr<EmbeddedFiles> files_ = std::make_shared<EmbeddedFiles>();
  std::vector<bool> is_done_;                 // by location
  std::vector<profile::LocationId> unnamed_;  // to be looked at again
  std::map<std::pair<profile::ImageId, FileOffset>, CopiedCode> copies_;
  size_t copied_bytes_ = 0;
  absl::flat_hash_map<profile::ProcessId, RecentView> views_;
};

}  // namespace locus::record
