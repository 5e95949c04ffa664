// Chooses samples by the functions in their stacks, and reshapes the stacks of those that stay.
#pragma once

#include "query/pattern.h"

namespace locus::query {

// In the order in which they are applied.
struct Operations {
  std::vector<Pattern> focus;    // a stack must have one of these,
  std::vector<Pattern> require;  // all of these,
  std::vector<Pattern> exclude;  // and none of these
  std::vector<Pattern> root;
  std::vector<Pattern> hide;
  bool folds_recursion = false;
  uint32_t depth = UINT32_MAX;

  bool asks_for_functions() const { return !focus.empty() || !require.empty() || !root.empty(); }
  bool reshapes() const { return !root.empty() || !hide.empty() || folds_recursion || depth != UINT32_MAX; }
};

// The frames that a command leaves out of its own accord.
struct Shape {
  // Each location gets only its outermost function, with the line of the outermost inlined call.
  bool drops_inlined_frames = false;
  bool hides_dispatch_frames = false;
  // The stack of a wait or an allocation ends at the program's own call.
  bool cuts_libraries = false;
};

// For profiles that come one at a time. It only appends to their tables, unless it drops inlined frames.
class StackOperations {
 public:
  StackOperations(const Operations& operations, Shape shape);

  void apply(profile::Profile& part);
  // As in SampleFilter.
  bool needs_restart() const;
  void restart();
  // Fails if a name is in doubt, or if no sample is left.
  Result<void> check() const;
  std::vector<Match> matches() const;

 private:
  // One condition on samples.
  struct Choice {
    std::vector<PatternSearch> searches;
    bool must_match = true;
    std::string complaint;  // if it leaves nothing
    uint64_t seen = 0;
    uint64_t kept = 0;
  };

  void add_choice(const std::string& flag, std::span<const Pattern> patterns, bool must_match);
  void cut_and_hide_dispatch(profile::Profile& part) const;

  Operations operations_;
  Shape shape_;
  std::vector<Choice> choices_;  // the roots come last
  std::vector<PatternSearch> hidden_;
};

}  // namespace locus::query
