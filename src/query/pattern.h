// How every command finds the functions that a user names. docs/reports.md has the rules.
#pragma once

#include <map>

#include "query/symbols.h"

namespace locus::query {

struct Pattern {
  enum class Kind : uint8_t { name, expression, image, frame_kind, language };

  std::string text;  // as it was given
  Kind kind = Kind::name;
  std::function<bool(std::string_view)> matches_expression;
};

// A name, "/EXPRESSION/", "image=GLOB", "kind=KIND" or "language=NAME".
Result<Pattern> parse_pattern(const std::string& text);

// What one pattern has matched.
struct Match {
  std::string flag;
  std::string pattern;
  size_t count = 0;
  std::vector<std::string> names;  // the first few
  std::string bare_name;           // if the pattern is a name
  bool is_literal = false;         // it says itself what it matches
};

// How well a name fits a function, from the best to none.
enum class Fit : uint8_t { whole, without_parameters, bare, without_scope, elided, part, in_arguments, none };

// Looks for a pattern in profiles that come one at a time. A name finds only the functions that fit best.
class PatternSearch {
 public:
  PatternSearch(std::string flag, Pattern pattern);

  // In ascending order.
  std::vector<SymbolId> find(const Symbols& symbols);
  // True if a later profile had a better fit than one that find() has given.
  bool was_hasty() const { return was_hasty_; }
  void restart() { was_hasty_ = false; }

  // Fails, and lists them, if a name fits several functions. The instances of a template are one.
  Result<void> check(bool must_match) const;
  Match match() const;

 private:
  Fit fit_of(const Symbols& symbols, SymbolId id) const;

  std::string flag_;
  Pattern pattern_;
  std::string printed_;  // its text, as outputs would print it
  Fit fit_ = Fit::none;
  bool was_hasty_ = false;
  std::set<std::string> functions_;
  std::string bare_name_;
  std::map<std::string, std::string> labels_;  // by the qualified label
};

// For one profile, and a pattern that must match.
Result<std::vector<SymbolId>> find_symbols(const Symbols& symbols, const Pattern& pattern);

// The text itself, or a shell pattern for it.
bool matches_glob(const std::string& pattern, std::string_view text);
// True if `pattern` is `text` with "…" in place of one or more parts.
bool matches_elided(std::string_view pattern, std::string_view text);

}  // namespace locus::query
