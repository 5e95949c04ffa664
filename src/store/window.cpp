#include "store/window.h"

#include "base/clock.h"

namespace locus::cli {

void WindowOptions::add_options(std::vector<Option>& options) {
  options.insert(options.end(), {{"--since", &since_text_, "TIME",
                                  "Only from this time on the clock: 03:12, '2026-12-25 03:12', '10m ago'"},
                                 {"--until", &until_text_, "TIME", "Only before this time on the clock"}});
}

Result<void> WindowOptions::parse() {
  const uint64_t now = now_ns(CLOCK_REALTIME);
  if (!since_text_.empty()) {
    LOCUS_ASSIGN(since_, option_value("--since", Moment::parse(since_text_, now)));
  }
  if (!until_text_.empty()) {
    LOCUS_ASSIGN(until_, option_value("--until", Moment::parse(until_text_, now)));
  }
  return {};
}

Result<query::WallWindow> WindowOptions::window_for(const query::WallWindow& span) {
  if (window_) {
    covered_ = {std::min(covered_.begin, span.begin), std::max(covered_.end, span.end)};
    return *window_;
  }
  query::WallWindow window;
  if (since_) window.begin = since_->within(span.begin, span.end);
  if (until_) window.end = since_ ? until_->first_from(window.begin) : until_->within(span.begin, span.end);
  if (window.end <= window.begin) return usage_error("--until must be later than --since");
  covered_ = span;
  return window_.emplace(window);
}

Failure WindowOptions::nothing_recorded() const {
  return fail("nothing was recorded{}{}; the recordings reach from {} to {}",
              since_ ? " since " + format_local_time(window_->begin) : "",
              until_ ? " until " + format_local_time(window_->end) : "", format_local_time(covered_.begin),
              format_local_time(covered_.end));
}

}  // namespace locus::cli
