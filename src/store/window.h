// The stretch of wall-clock time that --since and --until ask for.
#pragma once

#include "base/wall_clock.h"
#include "query/wall_window.h"

namespace locus::store {

class Window {
 public:
  Window() = default;
  Window(std::optional<Moment> since, std::optional<Moment> until) : since_(since), until_(until) {}

  bool is_given() const { return since_ || until_; }
  // Tells of the time that an input covers. The first input decides which day a time of day is on.
  Result<query::WallWindow> window_for(const query::WallWindow& span);
  Failure nothing_recorded() const;

 private:
  std::optional<Moment> since_;
  std::optional<Moment> until_;
  std::optional<query::WallWindow> window_;
  query::WallWindow covered_;
};

}  // namespace locus::store
