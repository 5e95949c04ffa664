#include "http/waiter.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/clock.h"

namespace locus::http {

bool Waiter::is_stopping() {
  if (!is_stopping_ && takes_stop_) is_stopping_ = takes_stop_();
  return is_stopping_;
}

bool Waiter::wait(uint64_t duration_ns, int wake_fd) {
  const uint64_t start = now_ns();
  for (uint64_t spent = 0; spent < duration_ns && !is_stopping(); spent = now_ns() - start) {
    std::array<pollfd, 2> watched = {{{fd_, POLLIN}, {wake_fd, POLLIN}}};
    const uint64_t timeout_ms = std::min<uint64_t>((duration_ns - spent) / kMillisecond + 1, INT_MAX);
    if (poll(watched.data(), watched.size(), static_cast<int>(timeout_ms)) > 0 && watched[1].revents != 0)
      return true;
  }
  return false;
}

}  // namespace locus::http
