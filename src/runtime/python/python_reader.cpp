#include "runtime/python/python_reader.h"

#include "runtime/python/line_tables.h"
#include "runtime/thread_names.h"

namespace locus::runtime::python {
namespace {

class PythonReader final : public ChainScriptReader {
 public:
  PythonReader(const Build& build, const ScriptProcess& process, std::unique_ptr<Memory> source)
      : ChainScriptReader(process, std::move(source), build.loop, "python"),
        layout_(build.layout),
        runtime_(build.runtime + process.bias),
        types_{build.types.code + process.bias, build.types.string + process.bias,
               build.types.bytes + process.bias},
        objects_(memory(), layout_, types_) {}

  std::string_view thread_name(const events::Sample& sample) override {
    return names_.of(sample, [this](uint64_t thread) {
      const uint64_t object =
          objects_.item(active_threads(), memory().pointer(thread + layout_.thread_handle));
      return object == 0
                 ? ""
                 : objects_.string(objects_.attribute(object, "_name"), kLongestScriptName).value_or("");
    });
  }

 private:
  bool is_still(const ChainFrame& seen) {
    ChainFrame now{.code = seen.code};
    return objects_.is_live(seen.code, types_.code) &&
           run_chain_function(memory(), [&](ChainWalk* walk) { python_identify(walk, &layout_, &now); }) &&
           now.owner == seen.owner && now.file == seen.file && now.check == seen.check;
  }

  std::optional<ScriptCode> read_code(const ChainFrame& frame) override {
    const auto field = [&](uint16_t offset) { return memory().pointer(frame.code + offset); };
    auto name = objects_.string(layout_.minor >= 11 ? field(layout_.code_qualified_name) : frame.owner,
                                kLongestScriptName);
    auto file = objects_.string(frame.file, kLongestScriptPath);
    const auto table = objects_.bytes(field(layout_.code_lines));
    const auto first_line = static_cast<uint32_t>(field(layout_.code_first_line));
    const auto first_shown =
        static_cast<uint32_t>(layout_.minor >= 11 ? field(layout_.code_first_traceable) : 0);
    // Last, so that all the rest was read while it lived.
    if (!name || !file || !table || !is_still(frame)) return std::nullopt;
    return ScriptCode{{std::move(*name), std::move(*file), first_line},
                      decode_lines(layout_.minor, as_bytes(*table), first_line),
                      first_shown};
  }

  // A frame that has not begun is at -1.
  uint32_t line_of(const ScriptCode& code, const ChainFrame& frame) const override {
    return static_cast<int32_t>(frame.position) < 0 ? code.function.first_line : code.line_at(frame.position);
  }

  bool find_hosts(const ChainHead& head, const ScriptStack& stack, std::vector<Run>& runs) override {
    if (layout_.minor >= 10 && !host_by_anchor(stack, runs)) return false;
    if (layout_.minor >= 11) return true;
    std::vector<uint32_t> hosts = layout_.minor == 9 ? frames_in_loop(stack) : std::vector<uint32_t>();
    if (layout_.minor == 10) {
      // Its CFrames tell the calls of the loop, also in a part that has no symbol; but they are a chain of
      // their own, which for an instant is a frame longer or shorter.
      for (Run& run : runs) {
        if (const auto host = std::exchange(run.host, std::nullopt)) hosts.push_back(*host);
      }
      const std::optional<uint32_t> extra = frame_holding(stack, head.rest);
      if (extra && loop().holds(stack.native[*extra])) hosts.push_back(*extra);
    }
    host_by_count(hosts, runs.size(), stack.is_complete, runs);
    return true;
  }

  // threading._active, which has a Thread for each thread's handle. The main interpreter is the last.
  uint64_t active_threads() {
    constexpr int kMostInterpreters = 256;
    if (active_threads_ != 0) return active_threads_;
    uint64_t interpreter = memory().pointer(runtime_ + layout_.runtime_interpreters);
    for (int count = 0; count < kMostInterpreters; ++count) {
      const uint64_t next = memory().pointer(interpreter + layout_.interpreter_next);
      if (next == 0) break;
      interpreter = next;
    }
    const uint64_t module =
        objects_.item(memory().pointer(interpreter + layout_.interpreter_modules), "threading");
    if (module != 0)
      active_threads_ = objects_.item(memory().pointer(module + layout_.module_dict), "_active");
    return active_threads_;
  }

  const PythonLayout layout_;
  const uint64_t runtime_;
  const Types types_;
  Objects objects_;
  ThreadNames names_;
  uint64_t active_threads_ = 0;
};

}  // namespace

std::unique_ptr<ScriptReader> make_reader(const Build& build, const ScriptProcess& process,
                                          std::unique_ptr<Memory> memory) {
  return std::make_unique<PythonReader>(build, process, std::move(memory));
}

}  // namespace locus::runtime::python
