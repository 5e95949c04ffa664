// Each function waits in the way that its name says.
#include <atomic>
#include <condition_variable>
#include <future>
#include <latch>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <thread>

constexpr std::chrono::milliseconds kWait(150);

template <typename Action>
std::jthread later(Action action) {
  return std::jthread([=] {
    std::this_thread::sleep_for(kWait);
    action();
  });
}

template <typename Mutex>
std::jthread hold(Mutex& mutex) {
  static std::atomic<int> holds;
  const int before = holds;
  std::jthread holder([&] {
    const std::lock_guard held(mutex);
    ++holds;
    std::this_thread::sleep_for(kWait);
  });
  while (holds == before) std::this_thread::yield();
  return holder;
}

void lock_of_mutex(std::mutex& mutex) { const std::lock_guard held(mutex); }
void lock_of_timed_mutex(std::timed_mutex& mutex) { const std::unique_lock held(mutex, 100 * kWait); }
void lock_of_shared_mutex(std::shared_mutex& mutex) { const std::shared_lock held(mutex); }
void condition_of_future(std::promise<void>& promise) { promise.get_future().get(); }
void condition_of_latch(std::latch& latch) { latch.wait(); }
void condition_of_semaphore(std::binary_semaphore& semaphore) {
  std::ignore = semaphore.try_acquire_for(kWait);
}
void condition_of_join() {
  later([] {}).join();
}
void sleep_of_thread() { std::this_thread::sleep_for(kWait); }

void condition_of_variable() {
  std::mutex mutex;
  std::unique_lock held(mutex);
  std::condition_variable().wait_for(held, kWait, [] { return false; });
}

int main() {
  std::mutex mutex;
  std::timed_mutex timed;
  std::shared_mutex shared;
  std::promise<void> promise;
  std::latch latch(1);
  std::binary_semaphore semaphore(0);
  // Each thread lasts until the end of its line.
  hold(mutex), lock_of_mutex(mutex);
  hold(timed), lock_of_timed_mutex(timed);
  hold(shared), lock_of_shared_mutex(shared);
  later([&] { promise.set_value(); }), condition_of_future(promise);
  later([&] { latch.count_down(); }), condition_of_latch(latch);
  condition_of_semaphore(semaphore);
  condition_of_variable();
  condition_of_join();
  sleep_of_thread();
}
