// --since and --until.
#pragma once

#include "base/wall_clock.h"
#include "cli/command.h"
#include "query/wall_window.h"

namespace locus::cli {

class WindowOptions {
 public:
  void add_options(std::vector<Option>& options);
  bool is_given() const { return !since_text_.empty() || !until_text_.empty(); }
  Result<void> parse();
  // Tells of the time that an input covers. The first input decides which day a time of day is on.
  Result<query::WallWindow> window_for(const query::WallWindow& span);
  Failure nothing_recorded() const;

 private:
  std::string since_text_;
  std::string until_text_;
  std::optional<Moment> since_;
  std::optional<Moment> until_;
  std::optional<query::WallWindow> window_;
  query::WallWindow covered_;
};

}  // namespace locus::cli
