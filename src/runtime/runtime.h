// What a language runtime knows about the code that it generates in one process. The pipeline asks
// each runtime in turn, on the thread that drains the rings, so every call must be quick and bounded.
#pragma once

#include <sys/types.h>

#include <any>
#include <memory>
#include <optional>
#include <string>

#include "base/reach.h"
#include "events/events.h"
#include "events/frame_recipe.h"
#include "profile/model.h"
#include "unwind/walker.h"

namespace locus::runtime {

// A mapping of the process that may say what it runs: libjvm.so, or a jitdump.
struct FileMapping {
  std::string_view path;
  RuntimeAddress start;
  FileOffset offset;
  std::shared_ptr<const elf::ElfFile> elf;  // null if it is no ELF file or could not be read
};

// Has the engine run a walker at each later sample of the process, for Sample::runtime_chain.
using Follow = std::function<void(const events::ChainWalker&)>;

// Has the engine send a sample for each call of these two functions.
using WatchCalls = std::function<Result<void>(std::span<const RuntimeAddress> functions)>;

// What a runtime has put on its own heap.
struct AllocatedObject {
  uint64_t weight = 0;  // the bytes that it stands for
  uint64_t size = 0;
  std::string type;
};

struct ProcessContext {
  int32_t pid = 0;
  int32_t inner_pid = 0;
  // The process's user, who must own the files that name its code. Unknown for an import.
  std::optional<uid_t> uid;
  // Its root, or the sysroot of an import. Null if it could not be had.
  std::shared_ptr<const RootDir> root;
  // False for an import: the PID means nothing on this machine.
  bool live = false;
  // Shown to the user and stored in the profile, once for each distinct text.
  Warn warn;
  // With which its files are opened. None if it was gone before they could be read.
  std::optional<Credentials> user;
  // Empty if the engine cannot.
  Follow follow;
  // Empty unless allocations are wanted.
  WatchCalls watch_allocations;
};

// The code of one generated function.
struct CodeExtent {
  RuntimeAddress start;
  uint64_t size = 0;
};

// Tags are below this; the pipeline keeps the bits above.
inline constexpr uint64_t kTagLimit = uint64_t{1} << 60U;

// For a frame that is the runtime's, but has no name in this sample.
inline constexpr uint64_t kUnnamedTag = 3;

// Made when a process is first seen in generated code, and then told of its files, old and new.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual void on_mapped_file(const FileMapping& file) = 0;
  // The process has forked. The child's runtime of this kind gets the result, if it is ever made.
  virtual std::any on_fork(uint64_t /*time*/) { return {}; }
  virtual void inherit(const std::any& /*from_parent*/) {}
  // Called before the first step() or identify() of each sample.
  virtual void begin_sample(const events::Sample& sample) = 0;
  // Leaves a frame of generated code. It sets the frame's tag if it knows the code, even if it declines.
  virtual unwind::Step step(unwind::Cursor& cursor, unwind::Frame& frame) = 0;
  // How an engine can leave its frames. Null if it cannot, or not yet.
  virtual const FrameRecipe* frame_recipe() { return nullptr; }
  // Only sets the tag: for frames of a chain that someone else walked.
  virtual void identify(unwind::Frame& frame) = 0;
  // Asked once for each address and tag, right after the walk that met it. A frame goes to the
  // runtime that tagged it; one with no tag goes to all, and again whenever take_renamed() says so.
  virtual std::optional<profile::Names> describe(const unwind::Frame& frame) = 0;
  // The function that holds a frame of the current sample, if its bounds are known.
  virtual std::optional<CodeExtent> extent_of(const unwind::Frame& frame) = 0;
  // Reads a little more of what names its code, and returns whether more is waiting. Called about once a
  // second, and again soon while it returns true.
  virtual bool refresh() { return false; }
  // The code whose untagged frames, or those with this runtime's tags, may have other names since the last
  // call.
  virtual std::vector<CodeExtent> take_renamed() { return {}; }
  // No tag that was given so far will be asked about again.
  virtual void forget_tags() {}
  // The process or the recording has ended, and only refreshing is left. Nothing but `addresses`, which are
  // in rising order, will be asked about.
  virtual void finish(const std::vector<RuntimeAddress>& /*addresses*/) {}
  // True if its heap is its own business, so that the process's native allocations would only mislead.
  virtual bool counts_allocations() const { return false; }
  // For a sample of a call that it has asked to watch.
  virtual std::optional<AllocatedObject> read_allocation(const events::Sample& /*sample*/) {
    return std::nullopt;
  }
  // The runtime's name for the thread of the current sample, or "". Asked for every sample.
  virtual std::string_view thread_name(const events::Sample& /*sample*/) { return {}; }
};

}  // namespace locus::runtime
