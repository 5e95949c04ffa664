#include "capture/ptrace/event_queue.h"

#include <utility>

namespace locus::capture {
namespace {

constexpr size_t kUrgentBytes = 4 << 20;
constexpr size_t kMostQueuedBytes = 64 << 20;

}  // namespace

void EventQueue::push(OwnedSample sample) {
  const size_t size = sizeof sample + sample.stack_size + sample.chain.size() * sizeof(uint64_t) +
                      (sample.runtime_chain ? sample.runtime_chain->frames.size() * sizeof(ChainFrame) : 0);
  auto owned = std::make_shared<OwnedSample>(std::move(sample));
  if (owned->sample.arch != nullptr) owned->sample.registers = &owned->registers;
  owned->sample.stack = {owned->stack.get(), owned->stack_size};
  (owned->sample.arch != nullptr ? owned->sample.frame_pointer_chain : owned->sample.user_chain) =
      owned->chain;
  if (owned->runtime_chain) owned->sample.runtime_chain = owned->runtime_chain->view();

  std::unique_lock lock(mutex_);
  if (sample_bytes_ > kMostQueuedBytes) {
    ++lost_;
    return;
  }
  events_.emplace_back([owned = std::move(owned)](events::Sink& sink) { sink.on_sample(owned->sample); });
  sample_bytes_ += size;
  if (sample_bytes_ < kUrgentBytes) return;
  lock.unlock();
  wake_reader();
}

void EventQueue::push(std::function<void(events::Sink&)> event) {
  const std::lock_guard lock(mutex_);
  events_.push_back(std::move(event));
}

void EventQueue::add_runtime_chain(OwnedSample& copy, const arch::Arch& arch) {
  if (const auto walker = followed_.find(copy.sample.pid))
    copy.runtime_chain = chains_.read(copy.sample, *walker, live_register_of(arch, copy.registers));
}

void EventQueue::push_map(const events::Map& map) {
  push([copy = map, path = std::string(map.path)](events::Sink& sink) mutable {
    copy.path = path;
    sink.on_map(copy);
  });
}

void EventQueue::push_rename(const events::Origin& origin, std::string comm) {
  push([origin, comm = std::move(comm)](events::Sink& sink) { sink.on_rename({origin, comm}); });
}

void EventQueue::push_warning(std::string message) {
  const std::lock_guard lock(mutex_);
  warnings_.push_back(std::move(message));
}

void EventQueue::wake_reader() {
  {
    const std::lock_guard lock(mutex_);
    is_urgent_ = true;
  }
  urgent_.notify_one();
}

void EventQueue::wait(uint64_t timeout_ns) {
  std::unique_lock lock(mutex_);
  urgent_.wait_for(lock, std::chrono::nanoseconds(timeout_ns), [this] { return is_urgent_; });
  is_urgent_ = false;
}

void EventQueue::drain(events::Sink& sink, const Warn& warn) {
  std::unique_lock lock(mutex_);
  auto events = std::exchange(events_, {});
  const auto warnings = std::exchange(warnings_, {});
  const uint64_t lost = std::exchange(lost_, 0);
  sample_bytes_ = 0;
  lock.unlock();

  for (auto& event : events) std::exchange(event, nullptr)(sink);
  for (const std::string& warning : warnings) warn(warning);
  if (lost > 0) sink.on_loss({.samples = lost});
}

}  // namespace locus::capture
