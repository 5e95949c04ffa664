// One JVM whose layout is understood: walks its frames, and names them and its threads.
#pragma once

#include "events/frame_recipe.h"
#include "runtime/hotspot/frame_walker.h"
#include "runtime/hotspot/jvm_library.h"
#include "runtime/hotspot/scopes.h"
#include "runtime/hotspot/thread_names.h"

namespace locus::runtime::hotspot {

class JvmReader {
 public:
  // Gives null if the JVM has not yet started far enough. `memory` must outlive the reader.
  static Result<std::unique_ptr<JvmReader>> open(Memory& memory, const JvmLibrary& library,
                                                 KernelThreadFinder find_kernel_thread, Warn warn);
  JvmReader(Memory& memory, const JvmLibrary& library, VmStructs structs, Layout layout,
            const Machine& machine, KernelThreadFinder find_kernel_thread, Warn warn);

  // These are those of Runtime.
  void begin_sample(uint64_t time, const std::optional<events::ChainView>& heap_chain = {});
  unwind::Step step(unwind::Cursor& cursor, unwind::Frame& frame);
  const FrameRecipe* frame_recipe();
  void identify(unwind::Frame& frame);
  std::optional<profile::Names> describe(const unwind::Frame& frame);
  std::string_view thread_name(const events::Sample& sample) { return threads_.of(sample); }
  // As in Java source; empty if it cannot be read.
  std::string type_name(uint64_t klass, uint64_t sample_time);
  // Of a frame of the current sample.
  std::optional<Range> compiled_body(const unwind::Frame& frame) const;
  // Once the first stack has ended for want of a virtual thread's frames on the heap: how to copy them.
  std::optional<events::ChainWalker> take_heap_frame_walker() {
    return std::exchange(heap_frame_walker_, {});
  }

 private:
  void tag(unwind::Frame& frame, FrameOwner owner);
  profile::Names describe_compiled(const unwind::Frame& frame, const FrameOwner& owner);

  Memory& memory_;
  const arch::Arch& arch_;
  const VmStructs structs_;
  const Layout layout_;
  const uint8_t bytecode_slot_;
  Methods methods_;
  CodeCache code_;
  Scopes scopes_;
  FrameWalker walker_;
  ThreadNames threads_;
  Warn warn_;
  // By Klass, with the time of the sample that it was read for.
  std::unordered_map<uint64_t, std::pair<std::string, uint64_t>> type_names_;

  std::vector<std::pair<uint64_t, FrameOwner>> owners_;  // of this sample's frames, by tag
  size_t next_owner_ = 0;                                // frames are mostly described in order
  std::optional<FrameRecipe> recipe_;
  bool checked_leaf_precision_ = false;
  bool met_virtual_threads_ = false;
  std::optional<events::ChainWalker> heap_frame_walker_;
};

}  // namespace locus::runtime::hotspot
