// Takes the records out of the channel. A thread of its own does that whenever a writer waits.
#pragma once

#include <deque>
#include <thread>

#include "capture/chain_reader.h"
#include "capture/heap/channel.h"

namespace locus::capture {

struct OwnedHeapRecord {
  HeapRecord head{};
  uint32_t position = 0;
  arch::Registers registers{};
  std::vector<uint8_t> stack;
  std::optional<OwnedChain> chain;
};

// It is a ChainSink for the processes whose threads must wait while their frames are read.
class ChannelReader final : public ChainSink {
 public:
  explicit ChannelReader(HeapChannel& channel);
  ~ChannelReader() override;

  void follow(int32_t pid, const events::ChainWalker& walker) override;
  void forget(int32_t pid) override;

  // Adds all that has been written so far, oldest first. The caller has not yet dealt with `out`.
  void move_to(std::deque<OwnedHeapRecord>& out);
  // The same, but it waits a little for records that are being written, which hold up all behind them.
  void catch_up(std::deque<OwnedHeapRecord>& out);
  // Records whose writers died or stopped in the middle. Any of them may have been a free.
  uint32_t abandoned() const { return abandoned_; }

 private:
  void run();
  void read_records();
  // Returns how far the tail may move on.
  uint32_t read_record(uint32_t head);
  void keep(const HeapRecord& record, Bytes rest);

  HeapChannel& channel_;
  FollowedProcesses followed_;
  std::mutex mutex_;
  // Under that.
  ChainReader chains_;
  std::deque<OwnedHeapRecord> records_;
  size_t stack_bytes_ = 0;
  uint32_t tail_ = 0;
  uint64_t stuck_since_ = 0;
  std::atomic<uint32_t> abandoned_ = 0;
  std::atomic<bool> must_finish_ = false;
  std::thread thread_;
};

}  // namespace locus::capture
