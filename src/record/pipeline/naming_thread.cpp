#include "record/pipeline/naming_thread.h"

#include <pthread.h>

#include <algorithm>

namespace locus::record {

void NamingThread::request(Request request) {
  const std::lock_guard lock(mutex_);
  requests_.push_back(std::move(request));
  if (requests_.size() == 1) wake_.notify_one();
}

NamingThread::Results NamingThread::take_results() {
  const std::lock_guard lock(mutex_);
  results_.first_waiting_part = std::min(part_in_hand_, requests_.empty() ? UINT32_MAX : requests_[0].part);
  return std::exchange(results_, {});
}

void NamingThread::abandon(uint32_t part) {
  const std::lock_guard lock(mutex_);
  std::erase_if(requests_, [&](const Request& request) { return request.part == part; });
}

void NamingThread::finish() {
  {
    const std::lock_guard lock(mutex_);
    finishing_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void NamingThread::run() {
  pthread_setname_np(pthread_self(), "locus-names");
  const Warn warn = [this](const std::string& message) {
    const std::lock_guard lock(mutex_);
    results_.warnings.push_back(message);
  };
  while (true) {
    std::unique_lock lock(mutex_);
    part_in_hand_ = UINT32_MAX;
    wake_.wait(lock, [this] { return finishing_ || !requests_.empty(); });
    wake_.wait_for(lock, gather_time_, [this] { return finishing_; });
    std::vector<Request> batch = std::exchange(requests_, {});
    if (batch.empty() && finishing_) return;
    if (!batch.empty()) part_in_hand_ = batch[0].part;
    lock.unlock();

    // Neighbours share debug data.
    std::vector<std::tuple<uint32_t, profile::ImageId, FileOffset, const Request*>> order;
    order.reserve(batch.size());
    for (const Request& each : batch) order.emplace_back(each.part, each.image, each.offset, &each);
    std::sort(order.begin(), order.end());
    for (const auto& place : order) {
      const Request& request = *std::get<const Request*>(place);
      if (request.task) {
        request.task(warn);
        continue;
      }
      profile::Names names = request.namer->name(request.offset, request.is_return_address, warn);
      const bool is_dispatch = request.interpreter && !names.frames.empty() &&
                               request.interpreter->is_dispatch(names.frames.back().function);
      const std::lock_guard answer_lock(mutex_);
      results_.answers.push_back(
          {request.location, request.image, std::move(names), request.part, is_dispatch});
      part_in_hand_ = request.part;
    }
  }
}

}  // namespace locus::record
