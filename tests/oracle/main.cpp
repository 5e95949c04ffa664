// Checks the unwinder at every instruction of a real program.
//
//     unwind_oracle SEED BURSTS STEPS COMMAND...
//
// It single-steps the program and keeps a shadow stack, from nothing but how the PC and SP move. With 0
// bursts it takes STEPS instructions from the very first. Otherwise it lets the program run for a random time
// before each burst; the callers that are there by then are taken from the first whole stack, and must stay
// as they are.
// It knows one stack, so it cannot judge a program that switches stacks.
#include <algorithm>
#include <random>

#include "base/text.h"
#include "stepped_process.h"

namespace locus::oracle {
namespace {

class ShadowStack {
 public:
  void on_instruction(const user_regs_struct& before, const SteppedProcess& process) {
    constexpr uint64_t kLongestInstruction = 15;
    const user_regs_struct& after = process.registers();
    const uint64_t top = after.rsp == before.rsp - 8 ? process.word_at(after.rsp) : 0;
    const bool has_jumped = after.rip - before.rip > kLongestInstruction;
    if (top - before.rip - 2 < kLongestInstruction && after.rip != top) {
      calls_.push_back({top, after.rsp});
    } else if (has_jumped || (!calls_.empty() && after.rip == calls_.back().return_address)) {
      // A frame lives until control leaves it: longjmp and exceptions move SP a little earlier.
      while (!calls_.empty() && calls_.back().slot < after.rsp) calls_.pop_back();
    }
  }

  void on_handler_entered(const user_regs_struct& before, const SteppedProcess& process) {
    const uint64_t sp = process.registers().rsp;
    calls_.push_back({before.rip, sp + 8});
    calls_.push_back({process.word_at(sp), sp});
  }

  // Whether `frames` is the true chain, or if it is not whole, its start.
  bool agrees(const std::vector<unwind::Frame>& frames, bool is_whole) {
    std::vector<uint64_t> outer;
    for (size_t depth = 1; depth < frames.size(); ++depth) {
      if (depth > calls_.size()) {
        outer.push_back(frames[depth].address.value);
      } else if (frames[depth].address.value != calls_[calls_.size() - depth].return_address) {
        return false;
      }
    }
    if (!is_whole)
      return !older_ ||
             std::search(older_->begin(), older_->end(), outer.begin(), outer.end()) != older_->end() ||
             outer.empty();
    if (!older_) older_ = outer;
    return frames.size() > calls_.size() && outer.size() <= older_->size() &&
           std::equal(outer.rbegin(), outer.rend(), older_->rbegin());
  }

  void know_all_callers() { older_.emplace(); }

 private:
  struct Call {
    uint64_t return_address;
    uint64_t slot;  // where that lies on the stack
  };
  std::vector<Call> calls_;
  std::optional<std::vector<uint64_t>> older_;  // the callers from before the burst, innermost first
};

struct Findings {
  uint64_t steps = 0;
  uint64_t whole = 0;
  uint64_t signals = 0;
  // Counts by instruction.
  std::map<std::string, uint64_t> short_at;
  std::map<std::string, uint64_t> wrong_at;
};

void check_burst(SteppedProcess& process, ShadowStack shadow, uint64_t steps, Findings& findings) {
  std::vector<unwind::Frame> frames;
  for (; steps > 0; --steps) {
    const user_regs_struct before = process.registers();
    const SteppedProcess::Event event = process.step();
    if (event == SteppedProcess::Event::ended) return;
    if (event == SteppedProcess::Event::handler_entered) {
      shadow.on_handler_entered(before, process);
      ++findings.signals;
    } else {
      shadow.on_instruction(before, process);
    }
    const bool is_whole = process.walk(frames) == StackEnd::complete;
    ++findings.steps;
    if (!shadow.agrees(frames, is_whole)) {
      ++findings.wrong_at[process.describe(process.registers().rip)];
    } else if (!is_whole) {
      ++findings.short_at[process.describe(frames.back().address.value)];
    } else {
      ++findings.whole;
    }
  }
}

int run(std::span<char*> arguments) {
  const auto number = [&](size_t index) {
    return arguments.size() > 4 ? parse_number(arguments[index]) : std::nullopt;
  };
  if (!number(1) || !number(2) || !number(3)) {
    fmt::print(stderr, "usage: unwind_oracle SEED BURSTS STEPS COMMAND...\n");
    return 2;
  }
  std::mt19937_64 random(*number(1));
  SteppedProcess process(&arguments[4]);
  Findings findings;
  if (number(2) == 0) {
    ShadowStack shadow;
    shadow.know_all_callers();
    check_burst(process, shadow, *number(3), findings);
  }
  constexpr unsigned kLongestRunMicroseconds = 20'000;
  for (uint64_t left = *number(2); left > 0 && process.run_for(random() % kLongestRunMicroseconds); --left)
    check_burst(process, {}, *number(3), findings);

  fmt::print("steps {}\nwhole {}\nsignals {}\n", findings.steps, findings.whole, findings.signals);
  for (const auto& [place, count] : findings.short_at) fmt::print("short {} {}\n", count, place);
  for (const auto& [place, count] : findings.wrong_at) fmt::print("wrong {} {}\n", count, place);
  return findings.wrong_at.empty() && findings.steps > 0 ? 0 : 1;
}

}  // namespace
}  // namespace locus::oracle

int main(int count, char** arguments) { return locus::oracle::run({arguments, static_cast<size_t>(count)}); }
