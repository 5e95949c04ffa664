#include "query/operations.h"

#include <algorithm>

#include "query/dispatch.h"
#include "query/heap.h"
#include "query/stack_rewriter.h"
#include "query/waits.h"

namespace locus::query {
namespace {

// By symbol.
std::vector<bool> mark_matches(std::vector<PatternSearch>& searches, const Symbols& symbols) {
  std::vector<bool> marks(symbols.size());
  for (PatternSearch& search : searches) {
    for (const SymbolId id : search.find(symbols)) marks[id] = true;
  }
  return marks;
}

void keep_stacks(profile::Profile& part, const Symbols& symbols, const std::vector<bool>& marks,
                 bool with_mark) {
  std::vector<bool> has_mark;
  for (const profile::StackNode& node : part.stacks) {
    has_mark.push_back(
        (node.caller != profile::kNone && has_mark[node.caller]) ||
        std::ranges::any_of(symbols.at(node.location), [&](SymbolId id) { return marks[id]; }));
  }
  std::erase_if(part.samples, [&](const profile::Sample& sample) {
    return (sample.stack == profile::kNone ? marks[Symbols::kNowhere] : has_mark[sample.stack]) != with_mark;
  });
}

void drop_inlined_frames(profile::Profile& profile) {
  for (profile::Location& location : profile.locations) {
    if (location.frame_count <= 1) continue;
    location.first_frame += location.frame_count - 1;
    location.frame_count = 1;
  }
}

}  // namespace

StackOperations::StackOperations(const Operations& operations, Shape shape)
    : operations_(operations), shape_(shape) {
  add_choice("--focus", operations.focus, true);
  for (const Pattern& each : operations.require) add_choice("--require", {&each, 1}, true);
  add_choice("--exclude", operations.exclude, false);
  add_choice("--root", operations.root, true);
  for (const Pattern& each : operations.hide) hidden_.emplace_back("--hide", each);
}

void StackOperations::add_choice(const std::string& flag, std::span<const Pattern> patterns,
                                 bool must_match) {
  if (patterns.empty()) return;
  Choice& choice = choices_.emplace_back(Choice{.must_match = must_match});
  for (const Pattern& each : patterns) choice.searches.emplace_back(flag, each);
  choice.complaint = must_match
                         ? fmt::format("'{}' is in no stack that the other filters leave", patterns[0].text)
                         : "no sample is left: every stack has a frame that --exclude names";
}

void StackOperations::cut_and_hide_dispatch(profile::Profile& part) const {
  if (shape_.cuts_libraries && !part.details.empty()) {
    for (profile::Sample& sample : part.samples) {
      if (const profile::Wait* wait = wait_of(part, sample)) sample.stack = wait->call;
      if (const profile::Block* block = block_of(part, sample)) sample.stack = block->call;
    }
  }
  if (shape_.hides_dispatch_frames) hide_dispatch_frames(part, part.samples);
}

void StackOperations::apply(profile::Profile& part) {
  std::optional<Symbols> symbols;
  if (!choices_.empty() || operations_.reshapes()) symbols.emplace(part);
  std::vector<bool> marks;
  for (Choice& choice : choices_) {
    marks = mark_matches(choice.searches, *symbols);
    choice.seen += part.samples.size();
    keep_stacks(part, *symbols, marks, choice.must_match);
    choice.kept += part.samples.size();
  }
  std::vector<profile::StackId> whole_stacks;
  if (!operations_.root.empty()) {
    for (const profile::Sample& sample : part.samples) whole_stacks.push_back(sample.stack);
  }
  cut_and_hide_dispatch(part);
  if (operations_.reshapes()) {
    StackRewriter rewriter(
        part, *symbols,
        {operations_.root.empty() ? std::vector<bool>() : std::move(marks), mark_matches(hidden_, *symbols),
         shape_.drops_inlined_frames, operations_.folds_recursion, operations_.depth});
    for (size_t i = 0; i < part.samples.size(); ++i) {
      profile::StackId& stack = part.samples[i].stack;
      stack = rewriter.rewrite(stack);
      // The root is among the frames that would have been left out.
      if (stack == profile::kNone && !whole_stacks.empty()) stack = rewriter.rewrite(whole_stacks[i]);
    }
  }
  if (shape_.drops_inlined_frames) drop_inlined_frames(part);
}

bool StackOperations::needs_restart() const {
  return std::ranges::any_of(hidden_, &PatternSearch::was_hasty) ||
         std::ranges::any_of(choices_, [](const Choice& choice) {
           return std::ranges::any_of(choice.searches, &PatternSearch::was_hasty);
         });
}

void StackOperations::restart() {
  for (PatternSearch& search : hidden_) search.restart();
  for (Choice& choice : choices_) {
    choice.seen = choice.kept = 0;
    for (PatternSearch& search : choice.searches) search.restart();
  }
}

Result<void> StackOperations::check() const {
  for (const Choice& choice : choices_) {
    if (choice.seen == 0) return {};
    for (const PatternSearch& search : choice.searches) LOCUS_TRY(search.check(choice.must_match));
    if (choice.kept == 0) return fail("{}", choice.complaint);
  }
  for (const PatternSearch& search : hidden_) LOCUS_TRY(search.check(false));
  return {};
}

std::vector<Match> StackOperations::matches() const {
  std::vector<Match> all;
  for (const Choice& choice : choices_) {
    for (const PatternSearch& search : choice.searches) all.push_back(search.match());
  }
  for (const PatternSearch& search : hidden_) all.push_back(search.match());
  return all;
}

}  // namespace locus::query
