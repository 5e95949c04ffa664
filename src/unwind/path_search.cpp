#include "unwind/path_search.h"

#include <absl/container/flat_hash_set.h>

#include "unwind/symbolic_frame.h"

namespace locus::unwind {
namespace {

class PathSearch {
 public:
  PathSearch(CodeReader code, const arch::Arch& arch, const PathOptions& options)
      : code_(code), arch_(arch), options_(options), budget_(options.max_instructions) {}

  std::optional<FoundPath> run(Site site) {
    Path first{site.pc, options_.is_thumb, SymbolicFrame(arch_)};
    if (site.is_return_address) note_call(first);
    paths_.push_back(first);
    while (!paths_.empty() && budget_ > 0) {
      Path path = paths_.back();
      paths_.pop_back();
      if (const std::optional<Row> row = follow(path)) return FoundPath{*row, path.pc};
      if (paths_.empty()) paths_.swap(after_calls_);
    }
    return by_computed_jump_;
  }

 private:
  static constexpr size_t kMaxWaitingPaths = 256;

  struct Path {
    Vma pc;
    bool thumb;
    SymbolicFrame frame;
    // SP, from the start, at the last call that might never return.
    std::optional<int32_t> sp_at_call{};
    int calls_in_a_row = 0;
    bool has_just_pushed = false;
    // On i386, SP at a call whose arguments are still on the stack.
    std::optional<int32_t> sp_with_arguments{};
  };

  std::optional<Row> follow(Path& path) {
    uint8_t constant_register = arch::kNoRegister;
    uint64_t constant = 0;
    for (; budget_ > 0; --budget_) {
      arch::Instruction instruction = arch_.decode(code_(path.pc), path.thumb);
      if (instruction.is_computed_jump && instruction.jumps_to == constant_register &&
          constant_register != arch::kNoRegister)
        instruction.go(arch::Flow::jump, static_cast<int64_t>(constant - path.pc.value));
      constant_register = instruction.constant_register;
      constant = instruction.constant;
      const Vma target = path.pc + instruction.distance;
      path.frame.apply(instruction);
      if (arch_.id == arch::ArchId::x86_32 && !drops_arguments(path, instruction)) return std::nullopt;
      path.pc = path.pc + instruction.length;
      path.calls_in_a_row = instruction.flow == arch::Flow::call ? path.calls_in_a_row + 1 : 0;
      switch (instruction.flow) {
        case arch::Flow::next:
          break;
        case arch::Flow::branch:
          if (is_new(target)) fork(path, target);
          break;
        case arch::Flow::jump:
          if (!is_new(target)) return std::nullopt;
          if (options_.jump_targets != nullptr) options_.jump_targets->push_back(target);
          path.pc = target;
          path.thumb = path.thumb != instruction.switches_instruction_set;
          break;
        case arch::Flow::call:
          return reach_call(path);
        case arch::Flow::leave:
          return reach_return(path);
        case arch::Flow::stop:
          return instruction.is_computed_jump ? reach_computed_jump(path, instruction) : std::nullopt;
      }
    }
    return std::nullopt;
  }

  // If a call with pushed arguments can return, the code after it drops them before it does much else.
  static bool drops_arguments(Path& path, const arch::Instruction& instruction) {
    const std::optional<int32_t> sp = path.frame.sp_change();
    if (path.sp_with_arguments) {
      if (!sp || *sp > *path.sp_with_arguments) {
        path.sp_with_arguments.reset();
      } else if (sp != path.sp_with_arguments || instruction.flow != arch::Flow::next ||
                 instruction.is_padding) {
        return false;
      }
    }
    if (instruction.flow == arch::Flow::call && path.has_just_pushed) path.sp_with_arguments = sp;
    path.has_just_pushed = instruction.move.to == instruction.move.from && instruction.move.addend == -4;
    return true;
  }

  // The return lies ahead, so the further way is taken first. That passes over whole loops.
  void fork(Path& path, Vma target) {
    const Vma nearer = std::min(path.pc, target);
    const Vma further = std::max(path.pc, target);
    path.pc = nearer;
    wait(path, paths_);
    path.pc = further;
  }

  std::optional<Row> reach_return(Path& path) const {
    const std::optional<int32_t> sp = path.frame.sp_change();
    // With a link register, a path through the next function does not find the return address at all.
    if (!arch_.has_link_register && sp && path.sp_at_call && *sp <= *path.sp_at_call) return std::nullopt;
    path.frame.apply_return();
    return path.frame.row_at_start();
  }

  std::optional<Row> reach_computed_jump(Path& path, const arch::Instruction& jump) {
    if (path.frame.apply_return_through(jump.jumps_to, path.pc == options_.returning_jump))
      return path.frame.row_at_start();
    if (options_.row_after_computed_jump == nullptr || by_computed_jump_) return std::nullopt;
    path.frame.apply(*options_.row_after_computed_jump);
    if (const std::optional<Row> row = path.frame.row_at_start()) by_computed_jump_ = FoundPath{*row};
    return std::nullopt;
  }

  std::optional<Row> reach_call(Path& path) {
    if (options_.table_at_calls != nullptr) {
      const std::optional<Row> row = options_.table_at_calls->row_at(path.pc - 1);
      if (!row) return std::nullopt;
      path.frame.apply(*row);
      return path.frame.row_at_start();
    }
    // A run of calls is a table of exits, as JITs put at a function's end, and data follows it.
    constexpr int kLongestRun = 3;
    if (!options_.passes_calls || path.calls_in_a_row > kLongestRun || !is_new(path.pc)) return std::nullopt;
    path.frame.pass_call();
    note_call(path);
    wait(path, after_calls_);
    return std::nullopt;
  }

  void note_call(Path& path) const {
    if (!options_.allows_calls_without_frame || may_start_function(path.pc))
      path.sp_at_call = path.frame.sp_change();
  }

  bool may_start_function(Vma vma) const {
    constexpr uint64_t kUsualAlignment = 16;
    const arch::Instruction first = arch_.decode(code_(vma), options_.is_thumb);
    return vma.value % kUsualAlignment == 0 || first.is_padding ||
           (first.move.to == arch_.sp && first.move.addend < 0);
  }

  static void wait(const Path& path, std::vector<Path>& queue) {
    if (queue.size() < kMaxWaitingPaths) queue.push_back(path);
  }

  bool is_new(Vma target) { return seen_.insert(target.value).second; }

  CodeReader code_;
  const arch::Arch& arch_;
  const PathOptions& options_;
  int budget_;
  std::vector<Path> paths_;
  std::vector<Path> after_calls_;
  absl::flat_hash_set<uint64_t> seen_;
  std::optional<FoundPath> by_computed_jump_;
};

// libgcc's functions end alike: a call that overwrites the saved registers and the return address with
// the handler's, a call of a hook for debuggers, and an exit that takes SP from the exception.
class LandingSearch {
 public:
  LandingSearch(CodeReader code, const arch::Arch& arch) : code_(code), arch_(arch) {}

  bool reaches_landing(Vma pc, SymbolicFrame frame, bool may_call) {
    while (budget_-- > 0) {
      const arch::Instruction instruction = arch_.decode(code_(pc), false);
      const Vma target = pc + instruction.distance;
      frame.apply(instruction);
      pc = instruction.flow == arch::Flow::jump ? target : pc + instruction.length;
      if (instruction.flow == arch::Flow::branch) {
        may_call = false;
        if (target > pc && reaches_landing(target, frame, false)) return true;
      } else if (instruction.flow == arch::Flow::call) {
        if (!may_call) return false;
        may_call = false;
        frame.pass_call();
      } else if (instruction.flow == arch::Flow::leave || instruction.flow == arch::Flow::stop) {
        return instruction.is_computed_jump || frame.has_lost_sp();
      }
    }
    return false;
  }

 private:
  CodeReader code_;
  const arch::Arch& arch_;
  int budget_ = 200;
};

}  // namespace

std::optional<FoundPath> find_path_to_return(CodeReader code, const arch::Arch& arch, Site site,
                                             const PathOptions& options) {
  return PathSearch(code, arch, options).run(site);
}

bool is_about_to_land(CodeReader code, const arch::Arch& arch, Vma pc) {
  return LandingSearch(code, arch).reaches_landing(pc, SymbolicFrame(arch), true);
}

bool has_empty_frame(const arch::Arch& arch, const Row& row) {
  return row.cfa == CfaRule{arch.sp, arch.entry_to_cfa()};
}

}  // namespace locus::unwind
