// Runs a runtime's walker in user space, on a thread that stands still meanwhile.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "capture/chain_sink.h"

namespace locus::capture {

// Any thread may use it.
class FollowedProcesses final : public ChainSink {
 public:
  void follow(int32_t pid, const events::ChainWalker& walker) override;
  void forget(int32_t pid) override;
  bool empty() const { return is_empty_; }
  std::optional<events::ChainWalker> find(int32_t pid) const;

 private:
  mutable std::mutex mutex_;
  absl::flat_hash_map<int32_t, events::ChainWalker> walkers_;
  std::atomic<bool> is_empty_ = true;
};

struct OwnedChain {
  ChainHead head{};
  std::vector<ChainFrame> frames;

  events::ChainView view() const { return {head, frames}; }
};

// The register that a walker gets as ChainWalk::live_register, or 0.
uint64_t live_register_of(const arch::Arch& arch, const arch::Registers& registers);

// For one thread of ours. The sampled thread waits for each system call, so the memory that its last chain
// lay in is fetched by a single one.
class ChainReader final : private events::ChainMemory {
 public:
  // `stack_top` gets the bytes at `sp`, from the same call, and is emptied if they cannot be read.
  OwnedChain read(const events::Origin& thread, const events::ChainWalker& walker, uint64_t live_register,
                  uint64_t sp = 0, std::vector<uint8_t>* stack_top = nullptr);

 private:
  static constexpr size_t kBlockSize = 1024;
  using Block = std::array<uint8_t, kBlockSize>;
  struct Thread {
    int32_t pid = 0;
    int32_t inner_tid = 0;
    uint64_t hint = 0;
    std::vector<uint64_t> blocks;
  };
  struct Fetched {
    size_t index = 0;
    bool is_used = false;
  };

  bool read_bytes(uint64_t address, void* out, size_t size) override;
  void prefetch(const Thread& thread, uint64_t sp, std::vector<uint8_t>* stack_top);
  const Block* block_at(uint64_t address);

  absl::flat_hash_map<int32_t, Thread> threads_;
  std::unique_ptr<ChainWalk> walk_;
  // Of the read in hand.
  int32_t tid_ = 0;
  bool is_closed_ = false;
  std::vector<Block> blocks_;
  size_t block_count_ = 0;
  absl::flat_hash_map<uint64_t, Fetched> fetched_;
  std::vector<uint64_t> used_;
};

}  // namespace locus::capture
