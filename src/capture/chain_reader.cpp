#include "capture/chain_reader.h"

#include <sys/uio.h>

#include <algorithm>
#include <cstring>

#include "process/proc_fs.h"

namespace locus::capture {
namespace {

constexpr size_t kMostPrefetched = 256;
constexpr size_t kMostBlocks = 4096;
constexpr size_t kMostThreads = 4096;

iovec remote(uint64_t address, size_t size) {
  return {reinterpret_cast<void*>(static_cast<uintptr_t>(address)), size};
}

}  // namespace

void FollowedProcesses::follow(int32_t pid, const events::ChainWalker& walker) {
  const std::lock_guard lock(mutex_);
  walkers_[pid] = walker;
  is_empty_ = false;
}

void FollowedProcesses::forget(int32_t pid) {
  const std::lock_guard lock(mutex_);
  walkers_.erase(pid);
  is_empty_ = walkers_.empty();
}

std::optional<events::ChainWalker> FollowedProcesses::find(int32_t pid) const {
  if (is_empty_) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto found = walkers_.find(pid);
  return found == walkers_.end() ? std::nullopt : std::optional(found->second);
}

uint64_t live_register_of(const arch::Arch& arch, const arch::Registers& registers) {
  constexpr unsigned kR15 = 15;
  return arch.id == arch::ArchId::x86_64 && registers.has(kR15) ? registers.values[kR15] : 0;
}

void ChainReader::prefetch(const Thread& thread, uint64_t sp, std::vector<uint8_t>* stack_top) {
  const size_t top_size = stack_top != nullptr ? stack_top->size() : 0;
  blocks_.resize(std::max(blocks_.size(), thread.blocks.size()));
  const std::array<iovec, 2> local = {{{top_size != 0 ? stack_top->data() : nullptr, top_size},
                                       {blocks_.data(), thread.blocks.size() * kBlockSize}}};
  std::vector<iovec> pieces = {remote(sp, top_size)};
  for (const uint64_t block : thread.blocks) {
    // Each piece costs a look at the page tables.
    iovec& last = pieces.back();
    if (pieces.size() > 1 && reinterpret_cast<uintptr_t>(last.iov_base) + last.iov_len == block) {
      last.iov_len += kBlockSize;
    } else {
      pieces.push_back(remote(block, kBlockSize));
    }
  }
  const auto size = static_cast<size_t>(std::max<ssize_t>(
      0, process_vm_readv(tid_, local.data(), local.size(), pieces.data(), pieces.size(), 0)));
  if (size < top_size) stack_top->clear();
  for (; block_count_ < (size - std::min(size, top_size)) / kBlockSize; ++block_count_)
    fetched_[thread.blocks[block_count_]] = {block_count_};
}

const ChainReader::Block* ChainReader::block_at(uint64_t address) {
  auto found = fetched_.find(address);
  if (found == fetched_.end()) {
    if (block_count_ == kMostBlocks) return nullptr;
    if (block_count_ == blocks_.size()) blocks_.emplace_back();
    const auto size = process::read_memory(tid_, RuntimeAddress(address), &blocks_[block_count_], kBlockSize);
    if (!size && size.error().code == EPERM) is_closed_ = true;
    if (size != kBlockSize) return nullptr;
    found = fetched_.emplace(address, Fetched{block_count_++}).first;
  }
  if (!std::exchange(found->second.is_used, true)) used_.push_back(address);
  return &blocks_[found->second.index];
}

bool ChainReader::read_bytes(uint64_t address, void* out, size_t size) {
  // What the walkers read is aligned, so it lies in one block.
  const auto skip = static_cast<size_t>(address % kBlockSize);
  const Block* block = address < kBlockSize || skip + size > kBlockSize ? nullptr : block_at(address - skip);
  if (block != nullptr) std::memcpy(out, block->data() + skip, size);
  return block != nullptr;
}

OwnedChain ChainReader::read(const events::Origin& origin, const events::ChainWalker& walker,
                             uint64_t live_register, uint64_t sp, std::vector<uint8_t>* stack_top) {
  if (threads_.size() == kMostThreads) threads_.clear();
  Thread& thread = threads_[origin.tid];
  if (thread.pid != origin.pid) {
    const auto status = process::read_status(origin.tid);
    thread = {origin.pid, status && status->inner_pid != 0 ? status->inner_pid : origin.tid};
  }
  tid_ = origin.tid;
  is_closed_ = false;
  block_count_ = 0;
  fetched_.clear();
  used_.clear();
  prefetch(thread, sp, stack_top);

  if (!walk_) walk_ = std::make_unique<ChainWalk>();
  events::begin_walk(*walk_, walker.recipe, *this);
  walk_->thread_id = static_cast<uint64_t>(thread.inner_tid);
  walk_->hint = thread.hint;
  walk_->live_register = live_register;
  events::finish_walk(*walk_, walker.step);

  const Chain& chain = walk_->chain;
  thread.hint = chain.head.thread;
  used_.resize(std::min(used_.size(), kMostPrefetched));
  std::ranges::sort(used_);
  thread.blocks = used_;
  if (is_closed_) return {{.status = kChainClosed}};
  return {chain.head, {chain.frames, chain.frames + chain.head.count}};
}

}  // namespace locus::capture
