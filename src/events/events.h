// What every engine produces, in time order. Views into an event are valid only during the call
// that delivers it. Times are nanoseconds on the engine's clock.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "arch/arch.h"
#include "base/address.h"
#include "base/byte_reader.h"
#include "events/chain_walk.h"

namespace locus::events {

// Who and when. IDs are those of the recorder's PID namespace.
struct Origin {
  uint64_t time = 0;
  int32_t pid = 0;
  int32_t tid = 0;
};

inline constexpr uint32_t kUnknownCpu = UINT32_MAX;

// A wait that an engine tells of only at its end.
struct EndedWait {
  uint64_t since = 0;
  uint64_t length = 0;
  // From when it only lacked a CPU; 0 if unknown.
  uint64_t runnable_since = 0;
  bool is_first = false;  // of a new task
};

// A block of memory that was sampled. The sample's period is the bytes that it stands for.
struct Allocation {
  uint64_t address = 0;  // 0 if no Release will come for it
  uint64_t size = 0;
  bool is_mapping = false;
};

struct Sample : Origin {
  uint32_t event = 0;  // index into the recording's events
  uint32_t cpu = kUnknownCpu;
  uint64_t period = 0;
  RuntimeAddress ip;
  bool in_kernel = false;
  // Kernel frames, leaf first, with no context markers. If empty, `ip` is the only one.
  std::span<const uint64_t> kernel_chain;

  // The user stack as registers and a copy from SP up. `arch` is null if there are no registers.
  const arch::Arch* arch = nullptr;
  const arch::Registers* registers = nullptr;
  Bytes stack;
  bool stack_is_cut_early = false;  // less could be read than was asked for
  // The engine has walked the stack to its end, and left zeros for the words that it did not need.
  bool stack_is_excerpt = false;
  // Beside the copy: the PC, and the return addresses that the frame pointer leads to on any stack.
  std::span<const uint64_t> frame_pointer_chain;
  // Or as addresses that the kernel or the CPU collected, leaf first.
  std::span<const uint64_t> user_chain;
  // The engine has unwound `user_chain` itself, as far as a frame that is marked outermost.
  bool chain_is_complete = false;
  // Then, if there is a runtime's chain to merge, the SP of each of those frames.
  std::span<const uint64_t> user_sps;
  // Empty unless the engine has been asked to follow the process.
  std::optional<ChainView> runtime_chain;

  // The thread stops running here, under this stack. The period is the time until its Resume, its
  // next such sample, its exit, or the end of the recording.
  bool begins_wait = false;
  // With that: the wait began a while ago, and its end will come as `ended_wait`.
  bool is_announced_late = false;
  // The thread runs again, under this stack. The period is more than the length if others were left out.
  std::optional<EndedWait> ended_wait;
  // Those of the system call that it waits in, if `registers` lack them.
  std::array<uint64_t, 2> call_arguments{};

  // With either of these, `event` means nothing.
  std::optional<Allocation> allocation;
  bool is_watched_call = false;  // see Engine::watch_calls()

  // If set, this is no sample of an event, but the stack that wakes that thread.
  int32_t woken_tid = 0;
  bool is_outsider = false;  // a waker that is known not to be of the target
};

// Tells files apart for as long as they exist. All zero for memory with no file, or if unknown.
struct FileId {
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  uint64_t generation = 0;

  bool operator==(const FileId&) const = default;
};

struct Map : Origin {
  RuntimeAddress start;
  uint64_t length = 0;
  FileOffset offset;
  std::string_view path;  // as the kernel gives it: "//anon", "[vdso]", "/bin/ls (deleted)"
  FileId file;
  std::string_view build_id;  // in hexadecimal, if the engine knows it
  bool executable = true;
};

// A new thread (pid == parent_pid) or process.
struct Fork : Origin {
  int32_t parent_pid = 0;
  int32_t parent_tid = 0;
  // The task was there before the recording: its own mappings follow, and none are inherited.
  bool existing = false;
};

struct Exec : Origin {
  std::string_view comm;
};

struct Rename : Origin {
  std::string_view comm;
};

struct Exit : Origin {};

// A thread runs again.
struct Resume : Origin {};

// A sampled block is freed; or, with a length, a range of addresses is unmapped.
struct Release : Origin {
  uint64_t address = 0;
  uint64_t length = 0;
};

// From now on the process's allocations are sampled.
struct HeapWatched : Origin {};

struct Loss {
  uint64_t time = 0;
  uint64_t samples = 0;
  uint64_t other_records = 0;  // mapping and process events
  uint64_t throttles = 0;      // times that the kernel paused sampling
  // Mapping and process events may be missing from here on; their count comes later, if at all.
  bool suspected = false;
  uint64_t programs = 0;  // that could not be followed past their exec, as set-user-ID ones
  uint64_t frees = 0;
};

// Kernel code that appears or goes.
struct KernelCode {
  enum class Kind : uint8_t {
    kernel,  // `name` is "[kernel.kallsyms]" and a symbol, such as _text, whose address is `anchor`
    module,  // `name` is the path of the .ko, or "[name]"
    symbol,  // a BPF program or a trampoline
  };
  uint64_t time = 0;
  Kind kind = Kind::symbol;
  RuntimeAddress start;
  uint64_t length = 0;
  RuntimeAddress anchor;
  std::string_view name;
  std::string_view build_id;
  bool removed = false;
};

class Sink {
 public:
  virtual ~Sink() = default;
  virtual void on_sample(const Sample& sample) = 0;
  virtual void on_map(const Map& map) = 0;
  virtual void on_fork(const Fork& fork) = 0;
  virtual void on_exec(const Exec& exec) = 0;
  virtual void on_rename(const Rename& rename) = 0;
  virtual void on_exit(const Exit& exit) = 0;
  virtual void on_resume(const Resume& /*resume*/) {}
  virtual void on_release(const Release& /*release*/) {}
  virtual void on_heap_watched(const HeapWatched& /*watched*/) {}
  virtual void on_loss(const Loss& loss) = 0;
  virtual void on_kernel_code(const KernelCode& code) = 0;
};

}  // namespace locus::events
