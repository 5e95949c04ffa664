// Shows a profile that the recorder is writing into memory. It has a thread of its own, so that a slow
// terminal cannot make the recorder lose samples.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "output/top/live_view.h"
#include "profile/follower.h"

namespace locus::cli {

// All calls are from the recorder's thread.
class TopDisplay {
 public:
  // Takes the screen, if there is one, and otherwise prints one table after another.
  TopDisplay(output::LiveView view, uint64_t table_limit);

  // Starts on a new profile. The display frees the parts of the file that it has read.
  void follow(int fd);
  // The recorder is between two writes.
  void notice_growth();
  void set_notice(const std::string& notice);
  // The user has quit, the output has failed, or the tables are full.
  bool wants_stop() const { return quit_ || full_; }
  // Reads the rest of the profile. Returns whether to go on with a new one.
  Result<bool> finish_profile();
  // Gives the screen back, and leaves the last table on it unless the user quit.
  Result<void> close();

 private:
  Result<void> step();
  Result<bool> read_news();
  Result<void> print_table();

  output::LiveView view_;
  uint64_t table_limit_;
  std::optional<output::Terminal> terminal_;
  int fd_ = -1;
  std::optional<profile::Follower> follower_;
  uint64_t bytes_read_ = 0;
  std::optional<Error> error_;

  std::atomic<bool> quit_ = false;
  std::atomic<bool> full_ = false;
  std::mutex mutex_;  // for the next two
  uint64_t bytes_written_ = 0;
  std::string notice_;
  std::jthread thread_;
};

}  // namespace locus::cli
