#include "cli/operation_options.h"

#include "base/text.h"

namespace locus::cli {
namespace {

Result<std::vector<query::Pattern>> parse_patterns(std::string_view option,
                                                   const std::vector<std::string>& texts) {
  std::vector<query::Pattern> patterns;
  for (const std::string& text : texts) {
    LOCUS_ASSIGN(patterns.emplace_back(), option_value(option, query::parse_pattern(text)));
  }
  return patterns;
}

}  // namespace

std::vector<Option> OperationOptions::choosing_options() {
  return {{"--focus", &focus_, "PATTERN",
           "Only samples with one of these in their stack: a function, /an expression/, image=GLOB, "
           "kind=KIND or language=NAME"},
          {"--require", &require_, "PATTERN", "Only samples with all of these in their stack"},
          {"--exclude", &exclude_, "PATTERN", "Only samples with none of these in their stack"}};
}

std::vector<Option> OperationOptions::reshaping_options() {
  return {{"--root", &root_, "PATTERN", "Start each stack at its outermost match, and drop those with none"},
          {"--hide", &hide_, "PATTERN", "Remove these frames; their time goes to the caller"},
          {"--fold-recursion", &folds_recursion_, "", "Have each function once in a stack"},
          {"--depth", &depth_, "N", "Keep only the outermost N frames of each stack"}};
}

Result<query::Operations> OperationOptions::parse() const {
  query::Operations operations{.folds_recursion = folds_recursion_};
  LOCUS_ASSIGN(operations.focus, parse_patterns("--focus", focus_));
  LOCUS_ASSIGN(operations.require, parse_patterns("--require", require_));
  LOCUS_ASSIGN(operations.exclude, parse_patterns("--exclude", exclude_));
  LOCUS_ASSIGN(operations.root, parse_patterns("--root", root_));
  LOCUS_ASSIGN(operations.hide, parse_patterns("--hide", hide_));
  if (!depth_.empty()) operations.depth = parse_number<uint32_t>(depth_).value_or(0);
  if (operations.depth == 0)
    return usage_error(fmt::format("--depth: '{}' is not a whole number above zero", depth_));
  return operations;
}

}  // namespace locus::cli
