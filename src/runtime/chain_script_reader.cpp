#include "runtime/chain_script_reader.h"

#include <elf.h>

#include <algorithm>

#include "elf/symbols.h"

namespace locus::runtime {
namespace {

constexpr size_t kMostCachedFunctions = 1 << 16;

// Code that was made from the script lies next to the loop, as do the trampolines of a perf map.
// Returns whether some was found below it.
bool mark_as_dispatch(std::vector<NativeFrame>& native, uint32_t host) {
  native[host].is_dispatch = true;
  for (size_t at = host + 1; at < native.size() && native[at].is_generated; ++at)
    native[at].is_dispatch = true;
  for (size_t at = host; at > 0 && native[at - 1].is_generated; --at) native[at - 1].is_dispatch = true;
  return native[host].is_generated ||
         (host > 0 && native[host - 1].is_generated && (host == 1 || !native[host - 2].is_dispatch));
}

}  // namespace

uint32_t ScriptCode::line_at(uint32_t position) const {
  const auto next = std::ranges::upper_bound(lines, position, {}, &std::pair<uint32_t, uint32_t>::first);
  return next == lines.begin() ? function.first_line : std::prev(next)->second;
}

LoopCode LoopCode::find(const elf::ElfFile& file, const std::string& name) {
  const auto range_of = [&](const std::string& symbol) {
    const elf::Symbol found = elf::find_defined(file, symbol).value_or(elf::Symbol());
    return Range{found.vma.value, found.size};
  };
  return {{range_of(name), range_of(name + ".cold")}};
}

bool LoopCode::holds(const NativeFrame& frame) const {
  return frame.vma &&
         std::ranges::any_of(parts, [&](const Range& part) { return part.contains(frame.vma->value); });
}

uint32_t thread_id_in_handle(const elf::ElfFile& file) {
  const bool is_arm = file.arch() != nullptr && file.arch()->id == arch::ArchId::arm64;
  // Only glibc has versions of its symbols.
  const bool is_glibc =
      as_text(elf::dynamic_table(file, DT_STRTAB, DT_STRSZ)).find("GLIBC_") != std::string_view::npos;
  return is_glibc ? (is_arm ? 0xd0 : 0x2d0) : (is_arm ? 0x20 : 0x30);
}

bool run_chain_function(Memory& memory, const std::function<void(ChainWalk*)>& function) {
  struct Adapter final : events::ChainMemory {
    explicit Adapter(Memory& from) : source(from) {}
    bool read_bytes(uint64_t address, void* out, size_t size) override {
      return source.read({address, size}, out);
    }
    Memory& source;
  } adapter(memory);
  const auto walk = std::make_unique_for_overwrite<ChainWalk>();
  events::begin_walk(*walk, {}, adapter);
  function(walk.get());
  return walk->has_failed == 0;
}

ChainScriptReader::ChainScriptReader(const ScriptProcess& process, std::unique_ptr<Memory> memory,
                                     const LoopCode& loop, std::string_view language)
    : process_(process), memory_(std::move(memory)), loop_(loop), language_(language) {
  if (!process.family->has_value()) *process.family = std::make_shared<Cache>();
  cache_ = std::any_cast<std::shared_ptr<Cache>>(*process.family);
}

std::optional<uint32_t> ChainScriptReader::frame_holding(const ScriptStack& stack, uint64_t address,
                                                         uint32_t first) {
  for (uint32_t at = first; at + 1 < stack.native.size(); ++at) {
    if (stack.native[at].sp <= address && address < stack.native[at + 1].sp && stack.native[at].sp != 0)
      return at;
  }
  return std::nullopt;
}

std::vector<uint32_t> ChainScriptReader::frames_in_loop(const ScriptStack& stack) const {
  std::vector<uint32_t> found;
  for (uint32_t at = 0; at < stack.native.size(); ++at) {
    if (loop_.holds(stack.native[at])) found.push_back(at);
  }
  return found;
}

bool ChainScriptReader::host_by_anchor(const ScriptStack& stack, std::vector<Run>& runs) {
  constexpr uint64_t kRedZone = 128;
  constexpr uint64_t kSameStack = 1 << 20;
  uint32_t next = 0;
  for (Run& run : runs) {
    const uint64_t anchor = run.frames.back().anchor;
    // That call has returned.
    if (stack.native[0].sp - kRedZone - anchor < kSameStack) return false;
    run.host = frame_holding(stack, anchor, next);
    next = run.host.value_or(next);
  }
  return true;
}

// For an instant the innermost call has no run yet, or the innermost run no call. So they are paired from the
// outside, unless that end of the native stack is missing or is another coroutine's.
void ChainScriptReader::host_by_count(std::span<const uint32_t> hosts, size_t count, bool is_complete,
                                      std::vector<Run>& runs) {
  if (is_complete && hosts.size() == count + 1) hosts = hosts.subspan(1);
  size_t first = 0;
  if (is_complete && !hosts.empty() && count > hosts.size()) {
    first = count - hosts.size();
    for (size_t at = 0; at < first; ++at) runs[at].host = hosts[0];
    if (first == 1 && runs[0].frames.size() == 1) runs[0].frames = {};
  }
  for (size_t at = 0; at < hosts.size() && first + at < count; ++at) runs[first + at].host = hosts[at];
}

const ScriptCode* ChainScriptReader::code_of(const ChainFrame& frame) {
  const Key key = {frame.code, frame.owner, frame.file, frame.check, frame.flags & ~unsigned{kEndsRun}};
  if (const auto known = cache_->find(key); known != cache_->end()) return known->second.get();
  met_new_code_ = true;
  std::optional<ScriptCode> code = read_code(frame);
  return code ? cache_->emplace(key, std::make_unique<ScriptCode>(std::move(*code))).first->second.get()
              : nullptr;
}

void ChainScriptReader::add_frames(const Run& run, uint32_t host, ScriptStack& stack) {
  static const ScriptFunction unknown;
  bool is_compiled = run.host && !run.frames.empty() && mark_as_dispatch(stack.native, host);
  for (const ChainFrame& frame : run.frames) {
    const ScriptCode* code = code_of(frame);
    if (code != nullptr && code->first_shown != 0 &&
        static_cast<int32_t>(frame.position) < int64_t{code->first_shown})
      continue;
    ScriptFrame& added = stack.frames.emplace_back(ScriptFrame{
        code != nullptr ? &code->function : &unknown, code != nullptr ? line_of(*code, frame) : 0, host});
    // A function with no file is written in C. Of the others, only the innermost is known to run as generated
    // code.
    if (code != nullptr && code->function.file.empty()) {
      added.execution = profile::Execution::unspecified;
    } else if (std::exchange(is_compiled, false)) {
      added.execution = profile::Execution::compiled;
    }
  }
}

// A thread that runs no script lacks nothing.
void ChainScriptReader::mark_unread(ScriptStack& stack) const {
  const auto host = std::ranges::find_if(stack.native, [&](const NativeFrame& frame) {
    return loop_.holds(frame) || (frame.is_generated && &frame != &stack.native.back() && (&frame + 1)->vma);
  });
  if (host != stack.native.end()) {
    stack.unread_after = static_cast<uint32_t>(host - stack.native.begin());
  } else if (!stack.is_complete) {
    stack.unread_after = static_cast<uint32_t>(stack.native.size() - 1);
  }
}

void ChainScriptReader::check_access(uint32_t status) {
  if ((status == kChainClosed || memory_->last_error() == EPERM) && !std::exchange(has_warned_, true))
    warn_of_closed_memory(process_, language_);
}

void ChainScriptReader::read(const events::Sample& sample, ScriptStack& stack) {
  met_new_code_ = false;
  if (cache_->size() > kMostCachedFunctions) cache_->clear();
  const events::ChainView chain = sample.runtime_chain.value_or(events::ChainView{{.status = kChainLate}});
  check_access(chain.head.status);
  if (chain.head.status != kChainWhole && chain.head.status != kChainCut) return mark_unread(stack);

  runs_.clear();
  for (size_t first = 0, at = 0; at < chain.frames.size(); ++at) {
    if ((chain.frames[at].flags & kEndsRun) == 0 && at + 1 != chain.frames.size()) continue;
    runs_.push_back({chain.frames.subspan(first, at + 1 - first)});
    first = at + 1;
  }
  const bool is_complete = stack.is_complete;
  stack.is_complete = is_complete && chain.head.status == kChainWhole;
  const bool fits = find_hosts(chain.head, stack, runs_);
  stack.is_complete = is_complete;
  if (!fits) return mark_unread(stack);

  // Runs with no host lie beyond the native frames that are known; or, if those are whole, on another stack.
  const auto last = static_cast<uint32_t>(stack.native.size() - 1);
  const auto unhosted =
      std::find_if(runs_.rbegin(), runs_.rend(), [](const Run& run) { return run.host; }).base();
  uint32_t host = 0;
  for (auto run = runs_.begin(); run != runs_.end(); ++run) {
    if (run >= unhosted && !is_complete) host = last;
    host = std::max(host, run->host.value_or(0));
    add_frames(*run, host, stack);
  }
  if (chain.head.status == kChainCut) stack.unread_after = host;
}

}  // namespace locus::runtime
