// Joins profiles into one that has every sample. Recordings, and so their processes, stay apart.
#pragma once

#include "store/code_merger.h"

namespace locus::store {

class Merger {
 public:
  Merger() = default;
  Merger(const Merger&) = delete;
  Merger& operator=(const Merger&) = delete;

  Result<void> add(const profile::Profile& part);
  profile::Profile take() { return std::move(merged_); }

 private:
  void add_tasks(const profile::Profile& part, const IdMap& images);
  void add_details(const profile::Profile& part, const IdMap& stacks, profile::ThreadId first_thread);

  profile::Profile merged_;
  CodeMerger code_{merged_, GeneratedCode::never_same};
};

}  // namespace locus::store
