// What the readers of all interpreters with a chain have in common: a cache of their functions, and the ways
// to find the native frame that runs each part of a chain.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "runtime/interpreter.h"
#include "runtime/memory.h"

namespace locus::runtime {

inline constexpr size_t kLongestScriptName = 1024;
inline constexpr size_t kLongestScriptPath = 4096;

// A function, with the line of each position in it.
struct ScriptCode {
  ScriptFunction function;
  std::vector<std::pair<uint32_t, uint32_t>> lines;  // the first position of each line, in rising order
  uint32_t first_shown = 0;  // before this position the language's traceback leaves it out

  uint32_t line_at(uint32_t position) const;
};

// Where the function that holds an interpreter's loop lies in its file.
struct LoopCode {
  // With the part that the compiler has moved away, if there is a symbol for that.
  static LoopCode find(const elf::ElfFile& file, const std::string& name);
  bool holds(const NativeFrame& frame) const;

  std::array<Range, 2> parts;
};

// The recipe's parts that all walkers have.
template <typename Layout>
events::ChainWalker make_walker(uint32_t walker, events::ChainStep step, const Layout& layout,
                                uint64_t root) {
  static_assert(sizeof layout <= sizeof(ChainRecipe::layout));
  events::ChainWalker made{{.walker = walker, .root = root}, step};
  std::memcpy(made.recipe.layout, &layout, sizeof layout);
  return made;
}
// For ChainRecipe::thread_id_in_handle, by the C library that `file` was linked for.
uint32_t thread_id_in_handle(const elf::ElfFile& file);

// Runs a part of a walker on a process as it is now. False if it could not read all that it needs.
bool run_chain_function(Memory& memory, const std::function<void(ChainWalk*)>& function);

class ChainScriptReader : public ScriptReader {
 public:
  void read(const events::Sample& sample, ScriptStack& stack) final;
  bool is_meeting_new_code() const final { return met_new_code_; }

 protected:
  // The frames that one call of the interpreter's loop runs.
  struct Run {
    std::span<const ChainFrame> frames;
    std::optional<uint32_t> host;
  };

  ChainScriptReader(const ScriptProcess& process, std::unique_ptr<Memory> memory, const LoopCode& loop,
                    std::string_view language);

  // Empty if the function is no longer the one that the frame saw.
  virtual std::optional<ScriptCode> read_code(const ChainFrame& frame) = 0;
  virtual uint32_t line_of(const ScriptCode& code, const ChainFrame& frame) const {
    return code.line_at(frame.position);
  }
  // Gives runs their hosts, and may drop one that is not running. False if the chain does not fit the stack.
  virtual bool find_hosts(const ChainHead& head, const ScriptStack& stack, std::vector<Run>& runs) = 0;

  // For runs whose last frame has an anchor.
  static bool host_by_anchor(const ScriptStack& stack, std::vector<Run>& runs);
  // For the first `count` runs, one for each of `hosts`.
  static void host_by_count(std::span<const uint32_t> hosts, size_t count, bool is_complete,
                            std::vector<Run>& runs);
  static std::optional<uint32_t> frame_holding(const ScriptStack& stack, uint64_t address,
                                               uint32_t first = 0);
  std::vector<uint32_t> frames_in_loop(const ScriptStack& stack) const;

  Memory& memory() { return *memory_; }
  const LoopCode& loop() const { return loop_; }

 private:
  using Key = std::array<uint64_t, 5>;
  using Cache = absl::flat_hash_map<Key, std::unique_ptr<const ScriptCode>>;

  const ScriptCode* code_of(const ChainFrame& frame);
  void add_frames(const Run& run, uint32_t host, ScriptStack& stack);
  void mark_unread(ScriptStack& stack) const;
  void check_access(uint32_t status);

  ScriptProcess process_;
  std::unique_ptr<Memory> memory_;
  LoopCode loop_;
  std::string_view language_;
  std::shared_ptr<Cache> cache_;
  std::vector<Run> runs_;
  bool met_new_code_ = false;
  bool has_warned_ = false;
};

}  // namespace locus::runtime
