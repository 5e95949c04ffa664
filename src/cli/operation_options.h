// The options that choose samples by their frames, and reshape stacks.
#pragma once

#include "cli/command.h"
#include "query/operations.h"

namespace locus::cli {

class OperationOptions {
 public:
  std::vector<Option> choosing_options();
  std::vector<Option> reshaping_options();
  Result<query::Operations> parse() const;

 private:
  std::vector<std::string> focus_;
  std::vector<std::string> require_;
  std::vector<std::string> exclude_;
  std::vector<std::string> root_;
  std::vector<std::string> hide_;
  bool folds_recursion_ = false;
  std::string depth_;
};

}  // namespace locus::cli
