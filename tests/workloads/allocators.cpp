// Each way to allocate takes 1,000 blocks of 64 KiB in a function of its own, and frees all but 250 of them,
// on another thread. With "storm", threads, signals, forks and dlopen all allocate at once, and nothing
// leaks.
// Build it with -fno-optimize-sibling-calls.
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <thread>
#include <vector>

#define SITE extern "C" __attribute__((noinline)) void*

constexpr size_t kSize = 64 << 10;
constexpr std::align_val_t kAlignment{256};

SITE by_malloc() { return malloc(kSize); }
SITE by_calloc() { return calloc(kSize / 8, 8); }
SITE by_realloc() {
  void* volatile small = malloc(8);
  return realloc(small, kSize);
}
SITE by_aligned_alloc() { return aligned_alloc(256, kSize); }
SITE by_posix_memalign() {
  void* block = nullptr;
  return posix_memalign(&block, 256, kSize) == 0 ? block : nullptr;
}
SITE by_new() { return new char[kSize]; }
SITE by_aligned_new() { return operator new(kSize, kAlignment, std::nothrow); }
SITE by_mmap() { return mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

static void use(void* (*take)(), void (*give)(void*)) {
  std::vector<void*> blocks(1000);
  for (void*& block : blocks) block = take();
  std::thread([&] {
    for (size_t index = 250; index < blocks.size(); ++index) give(blocks[index]);
  }).join();
}

static void churn(int rounds) {
  for (int round = 0; round < rounds; ++round) free(by_malloc());
}

static void storm() {
  // mmap is safe in a handler, as malloc is not.
  signal(SIGALRM, [](int) { munmap(by_mmap(), kSize); });
  const itimerval often = {{0, 500}, {0, 500}};
  setitimer(ITIMER_REAL, &often, nullptr);
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) threads.emplace_back(churn, 20000);
  for (int round = 0; round < 50; ++round) {
    dlclose(dlopen("libz.so.1", RTLD_NOW));
    if (fork() == 0) {
      churn(100);
      execlp("true", "true", nullptr);
    }
    while (wait(nullptr) < 0) continue;
  }
  for (std::thread& thread : threads) thread.join();
  signal(SIGALRM, SIG_IGN);
}

int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    storm();
  } else {
    for (const auto take : {by_malloc, by_calloc, by_realloc, by_aligned_alloc, by_posix_memalign})
      use(take, free);
    use(by_new, [](void* block) { delete[] static_cast<char*>(block); });
    use(by_aligned_new, [](void* block) { operator delete(block, kAlignment); });
    use(by_mmap, [](void* block) {
      munmap(static_cast<char*>(block) + kSize / 4, kSize / 2);
      munmap(block, kSize);
    });
  }
  try {
    volatile size_t too_much = size_t{1} << 60U;
    void* volatile block = operator new(too_much);
    operator delete(block);
  } catch (const std::bad_alloc&) {
    puts("done");
  }
}
