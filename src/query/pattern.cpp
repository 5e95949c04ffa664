#include "query/pattern.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"
#include "query/function_names.h"

namespace locus::query {
namespace {

constexpr std::string_view kElision = "…";
constexpr size_t kListedNames = 10;

// As text outputs print it; folded stacks have no room for a semicolon.
std::string as_printed(std::string_view name) {
  std::string text = printable(name);
  std::ranges::replace(text, ';', ':');
  return text;
}

bool ends_with_scope(std::string_view name, std::string_view text) {
  if (!name.ends_with(text) || name.size() == text.size()) return false;
  return std::string_view(":.# \\/").find(name[name.size() - text.size() - 1]) != std::string_view::npos;
}

// One function's names, to be held against what was typed.
class Spellings {
 public:
  Spellings(const Symbols& symbols, SymbolId id)
      : symbol_(symbols[id]),
        name_(as_printed(symbol_.name)),
        bare_(bare_name(name_, symbol_.kind)),
        label_(as_printed(symbols.label(id))),
        image_(as_printed(short_image_name(symbols.home(id)))) {}

  Fit fit(std::string_view text) const {
    // "app:parse" names an image, and "app::parse" a scope.
    const std::string_view rest = text.substr(std::min(image_.size(), text.size()));
    const bool names_image = text.starts_with(image_) && rest.starts_with(':') && !rest.starts_with("::");
    return std::min(fit_of_name(text), names_image ? fit_of_name(rest.substr(1)) : Fit::none);
  }

 private:
  bool names_image_in_brackets(std::string_view text) const {
    return text == (image_.starts_with('[') ? image_ : "[" + image_ + "]") ||
           (text == "[anon]" && symbol_.kind == profile::FrameKind::anon);
  }

  Fit fit_of_name(std::string_view text) const {
    if (text == label_ || text == name_) return Fit::whole;
    if (name_.empty()) return names_image_in_brackets(text) ? Fit::whole : Fit::none;
    if (symbol_.synthetic && names_image_in_brackets(text)) return Fit::bare;
    if (symbol_.known_start && text.starts_with(name_) &&
        text.substr(name_.size()) == fmt::format("@{:#x}", symbol_.known_start->value))
      return Fit::whole;
    if (matches_elided(text, label_)) return bare_name(text, symbol_.kind) == bare_ ? Fit::bare : Fit::elided;
    const std::string_view head = without_parameters(name_);
    if (text == head) return Fit::without_parameters;
    if (text == bare_ || text == lasting_name(name_, symbol_.kind)) return Fit::bare;
    if (ends_with_scope(head, text) || ends_with_scope(bare_, text)) return Fit::without_scope;
    if (bare_.find(text) != std::string::npos) return Fit::part;
    // A plain word does not find a function by the type of a parameter.
    const bool is_plain =
        text.find_first_of("(),*&./ ") == std::string_view::npos && name_.find(")::") == std::string::npos;
    return (is_plain ? head : name_).find(text) != std::string_view::npos ? Fit::in_arguments : Fit::none;
  }

  const Symbol& symbol_;
  std::string name_;
  std::string bare_;
  std::string label_;
  std::string image_;
};

bool is_in_image(const Symbols& symbols, SymbolId id, const std::string& glob) {
  const profile::ImageId image = symbols[id].image;
  return matches_glob(glob, symbols.home(id)) || matches_glob(glob, short_image_name(symbols.home(id))) ||
         (image != profile::kNone && glob == symbols.profile().images[image].build_id);
}

// Rust's HashMap and HashSet only wrap hashbrown's, so every program that has one has both.
std::string public_name(const Symbol& symbol) {
  constexpr std::string_view kInner = "hashbrown::";
  std::string name = bare_name(symbol.name, symbol.kind);
  if (name.starts_with(kInner)) name.replace(0, kInner.size(), "std::collections::hash::");
  return name;
}

// Equal for the copies and the template instances of one function in the source.
std::string source_function(const Symbol& symbol) {
  const bool is_template = without_parameters(symbol.name).find('<') != std::string_view::npos &&
                           symbol.kind != profile::FrameKind::managed;
  return is_template ? public_name(symbol) : lasting_name(symbol.name, symbol.kind);
}

}  // namespace

bool matches_glob(const std::string& pattern, std::string_view text) {
  return pattern == text || fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
}

bool matches_elided(std::string_view pattern, std::string_view text) {
  size_t gap = pattern.find(kElision);
  if (gap == std::string_view::npos || !text.starts_with(pattern.substr(0, gap))) return false;
  for (text.remove_prefix(gap);;) {
    pattern.remove_prefix(gap + kElision.size());
    gap = pattern.find(kElision);
    if (gap == std::string_view::npos) return text.ends_with(pattern);
    const size_t at = text.find(pattern.substr(0, gap));
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + gap);
  }
}

PatternSearch::PatternSearch(std::string flag, Pattern pattern)
    : flag_(std::move(flag)), pattern_(std::move(pattern)), printed_(as_printed(pattern_.text)) {}

Fit PatternSearch::fit_of(const Symbols& symbols, SymbolId id) const {
  const auto whole_if = [](bool matches) { return matches ? Fit::whole : Fit::none; };
  const auto value = [this] { return pattern_.text.substr(pattern_.text.find('=') + 1); };
  switch (pattern_.kind) {
    case Pattern::Kind::name:
      return Spellings(symbols, id).fit(printed_);
    case Pattern::Kind::expression:
      return whole_if(pattern_.matches_expression(printable(symbols.standalone_label(id))));
    case Pattern::Kind::image:
      return whole_if(is_in_image(symbols, id, value()));
    case Pattern::Kind::frame_kind:
      return whole_if(value() == symbols.kind_name(id) || value() == name_of(symbols[id].kind, ""));
    default:
      return whole_if(strcasecmp(value().c_str(), std::string(symbols.language(id)).c_str()) == 0);
  }
}

std::vector<SymbolId> PatternSearch::find(const Symbols& symbols) {
  Fit best = fit_;
  std::vector<SymbolId> found;
  for (SymbolId id = 0; id < symbols.size(); ++id) {
    const Fit fit = fit_of(symbols, id);
    if (fit < best) found.clear();
    best = std::min(best, fit);
    if (fit == best && fit != Fit::none) found.push_back(id);
  }
  if (best < fit_) {
    was_hasty_ |= fit_ != Fit::none;
    fit_ = best;
    functions_.clear();
    labels_.clear();
  }
  for (const SymbolId id : found) {
    labels_.try_emplace(symbols.qualified_label(id), symbols.standalone_label(id));
    if (pattern_.kind != Pattern::Kind::name) continue;
    // Code without a symbol is asked for as a whole.
    const bool is_unnamed = symbols[id].synthetic && pattern_.text.starts_with('[');
    bare_name_ = is_unnamed ? "" : public_name(symbols[id]);
    functions_.insert(is_unnamed ? "" : source_function(symbols[id]));
  }
  return found;
}

Result<void> PatternSearch::check(bool must_match) const {
  if (labels_.empty() && must_match)
    return fail("no function in the profile matches '{}'; 'locus report --limit 0' lists them all",
                pattern_.text);
  if (functions_.size() <= 1) return {};
  std::string list;
  auto candidate = labels_.begin();
  for (size_t i = 0; i < std::min(labels_.size(), kListedNames); ++i, ++candidate)
    list += "\n" + printable(candidate->first);
  return fail("'{}' could be any of {} functions; give one in full, or /an expression/ for several:{}{}",
              pattern_.text, labels_.size(), list, labels_.size() > kListedNames ? "\n..." : "");
}

Match PatternSearch::match() const {
  std::set<std::string_view> names;
  for (const auto& [qualified, name] : labels_) names.insert(name);
  Match match{.flag = flag_, .pattern = pattern_.text, .count = names.size(), .bare_name = bare_name_};
  match.names.assign(names.begin(),
                     std::next(names.begin(), static_cast<ptrdiff_t>(std::min(names.size(), kListedNames))));
  match.is_literal = fit_ == Fit::whole;
  return match;
}

Result<std::vector<SymbolId>> find_symbols(const Symbols& symbols, const Pattern& pattern) {
  PatternSearch search("", pattern);
  std::vector<SymbolId> found = search.find(symbols);
  LOCUS_TRY(search.check(true));
  return found;
}

}  // namespace locus::query
