// Waiting that a request to stop cuts short.
#pragma once

#include <cstdint>
#include <functional>

namespace locus::http {

class Waiter {
 public:
  // One that nothing stops.
  Waiter() = default;
  // `takes_stop` empties `fd` once that is readable, and says whether it held a request to stop.
  Waiter(int fd, std::function<bool()> takes_stop) : fd_(fd), takes_stop_(std::move(takes_stop)) {}

  bool is_stopping();
  // Returns true if it ended because `wake_fd` is readable.
  bool wait(uint64_t duration_ns, int wake_fd = -1);

 private:
  int fd_ = -1;
  std::function<bool()> takes_stop_;
  bool is_stopping_ = false;
};

}  // namespace locus::http
