// What a live engine is asked for, and how the recorder drives it. All of it runs on one thread.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "events/events.h"
#include "host/event_names.h"
#include "process/launched_command.h"

namespace locus::capture {

class ChainSink;
class RuleSink;

enum class CallGraph { dwarf, fp, none };
inline constexpr std::array<std::string_view, 3> kCallGraphNames = {"dwarf", "fp", "none"};

// The most that fits in a perf record, whose size is 16 bits.
inline constexpr uint32_t kMaxStackSize = 65528;
inline constexpr uint64_t kDefaultFrequency = 999;

struct Target {
  // Exactly one of these four is set.
  process::LaunchedCommand* command = nullptr;  // not yet released
  std::vector<int32_t> pids;
  std::string cgroup;
  bool all = false;
  // Run the command in a cgroup of its own, and sample that.
  bool in_child_cgroup = false;

  bool is_family() const { return command != nullptr || !pids.empty(); }
};

// Since sampling started.
struct CpuTime {
  uint64_t counted_ns = 0;    // as far as the engine can count it
  uint64_t explained_ns = 0;  // what its samples and counted losses stand for
};

struct Sampling {
  std::vector<host::EventSpec> events;
  // At most one of these is set; with neither, the engine takes its default.
  uint64_t frequency = 0;
  uint64_t period = 0;
  CallGraph call_graph = CallGraph::dwarf;
  uint32_t stack_size = kMaxStackSize;
  bool include_idle = false;
  // Also send the time that threads do not run, as one more event after `events`.
  bool off_cpu = false;
  // With that, also wake-ups and the addresses of locks, as far as the engine can.
  bool wall = false;
  // If set, allocations are sampled too, one for this many bytes on average.
  uint64_t alloc_mean = 0;

  uint32_t off_cpu_event() const { return static_cast<uint32_t>(events.size()); }
  // So few samples that waking for each costs less than looking at every process that starts.
  bool is_sparse() const {
    constexpr uint64_t kHighestSparseRate = 50;
    return frequency != 0 && frequency <= kHighestSparseRate && !off_cpu && alloc_mean == 0;
  }
};

class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string_view name() const = 0;
  // What the engine really does, which may be less than was asked for.
  virtual const Sampling& sampling() const = 0;

  // Null unless the engine unwinds stacks itself.
  virtual RuleSink* rules() { return nullptr; }
  virtual ChainSink& chains() = 0;

  // Runs a launched command, and returns once it has called exec or failed to.
  virtual Result<void> launch(process::LaunchedCommand& command) {
    command.release();
    return command.wait_for_exec();
  }
  // From now on each call of these two functions, in any thread of the process, is a sample with registers.
  virtual Result<void> watch_calls(int32_t /*pid*/, std::span<const RuntimeAddress> /*functions*/) {
    return fail("the {} engine sets no breakpoints\nUse the perf or bpf engine", name());
  }
  // Sends the processes that are there already.
  virtual void announce(events::Sink& sink) = 0;
  virtual void start_sampling() = 0;
  // Waits for work or for `wake_fd`, at most `timeout_ns`. Returns whether `wake_fd` is readable.
  virtual bool wait(int wake_fd, uint64_t timeout_ns) = 0;
  // Sends what has happened so far, in time order.
  virtual void drain(events::Sink& sink) = 0;
  // Stops sampling, sends the rest, and lets go of the target.
  virtual void stop(events::Sink& sink) = 0;

  // True when no process of a -p target is left.
  virtual bool target_is_gone() = 0;
  // The target's. Empty if no event measures it.
  virtual std::optional<CpuTime> cpu_time() = 0;
  // True if the clock event takes no samples while the target is in the kernel.
  virtual bool is_user_only() const { return false; }
};

}  // namespace locus::capture
