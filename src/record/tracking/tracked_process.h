// What the pipeline knows of one running program. An exec starts another.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "process/address_space.h"
#include "process/proc_fs.h"
#include "record/tracking/generated_code.h"
#include "record/tracking/image_cache.h"
#include "record/tracking/script_tracker.h"

namespace locus::record {

struct MappedCode {
  std::shared_ptr<UserImage> image;
  uint64_t inode = 0;
  uint64_t since = 0;
  profile::MappingId id = profile::kNone;
};

using CodeSpace = process::AddressSpace<MappedCode>;
using CodeMapping = CodeSpace::Mapping;

struct TrackedThread {
  std::string comm;
  std::string runtime_name;
  profile::ThreadId id = profile::kNone;
  bool ended = false;
};

// /proc/PID/maps, as it was at some moment between two times.
struct MapsSnapshot {
  uint64_t begun = 0;
  uint64_t ended = 0;
  std::vector<process::MapsEntry> entries;
};

// A mapping event whose file is not opened unless its process is sampled.
struct DeferredMap {
  events::Map event;  // its views are stale
  std::string path;
  std::string build_id;
};

struct TrackedProcess {
  profile::Process description;
  // It goes into the profile with its first sample.
  profile::ProcessId id = profile::kNone;

  absl::flat_hash_map<int32_t, TrackedThread> threads;
  size_t live_threads = 0;
  // When its last thread ended. The kernel still samples it for a moment after that.
  std::optional<uint64_t> ended_at;

  CodeSpace space;
  // Set to the time of its fork while `space` is still its parent's, with the parent's payloads.
  std::optional<uint64_t> shares_space_since;
  bool has_mapped_generated_code = false;
  // While samples are sparse, most processes never get one. These come after all that is in `space`.
  std::vector<DeferredMap> deferred_maps;
  bool defers_maps = false;
  // The first file that it mapped, and where.
  std::string program;
  RuntimeAddress program_address;
  // The time of its latest event.
  uint64_t seen_at = 0;
  const arch::Arch* arch = nullptr;
  std::shared_ptr<const RootDir> root;
  std::optional<uid_t> uid;
  // Null until it is seen to generate code.
  std::unique_ptr<GeneratedCode> generated;
  GeneratedCode::Inheritance inheritance;
  // Null unless it has mapped an interpreter.
  std::unique_ptr<ScriptTracker> script;

  // How the stacks came out of which the engine sent excerpts.
  struct Excerpts {
    uint64_t whole = 0;
    uint64_t short_ones = 0;

    // Then its rules do not fit this process, and copies serve better.
    bool are_failing() const { return short_ones > 20 + whole / 200; }
  } excerpts;

  // What name_of_global() has found, by address.
  absl::flat_hash_map<uint64_t, std::string> globals;

  // Until the new program is loaded, the user registers are those of the old one.
  bool in_exec = false;
  bool has_run_user_code = true;
  // The description has been read from /proc since the fork or exec.
  bool inspected = false;

  // Reading /proc/PID/maps again.
  uint64_t losses_seen = 0;
  bool start_was_missed = false;  // so no events have given its mappings
  uint64_t last_reread = 0;
  uint64_t next_check = 0;
  uint64_t next_reread_for_caller = 0;
  uint64_t caller_backoff = 0;
  std::optional<MapsSnapshot> snapshot;
  // When to ask again for the files that are awaited.
  uint64_t next_file_retry = UINT64_MAX;

  process::Sighted sighted(int32_t tid) const { return {tid, seen_at, program}; }
};

}  // namespace locus::record
