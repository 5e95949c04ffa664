#include "store/window.h"

namespace locus::store {

Result<query::WallWindow> Window::window_for(const query::WallWindow& span) {
  if (window_) {
    covered_ = {std::min(covered_.begin, span.begin), std::max(covered_.end, span.end)};
    return *window_;
  }
  query::WallWindow window;
  if (since_) window.begin = since_->within(span.begin, span.end);
  if (until_) window.end = since_ ? until_->first_from(window.begin) : until_->within(span.begin, span.end);
  if (window.end <= window.begin) return Failure(Error{"--until must be later than --since", kWrongUsage});
  covered_ = span;
  return window_.emplace(window);
}

Failure Window::nothing_recorded() const {
  return fail("nothing was recorded{}{}; the recordings reach from {} to {}",
              since_ ? " since " + format_local_time(window_->begin) : "",
              until_ ? " until " + format_local_time(window_->end) : "", format_local_time(covered_.begin),
              format_local_time(covered_.end));
}

}  // namespace locus::store
