#include "base/huge_pages.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

namespace locus {

void put_heap_on_huge_pages() {
  constexpr int kLargestBlock = 16 << 20;
  constexpr int kRoom = 256 << 20;
  constexpr int kUsualPadding = 128 << 10;
  const auto page = static_cast<uintptr_t>(getpagesize());
  const uintptr_t start = (reinterpret_cast<uintptr_t>(sbrk(0)) + page - 1) / page * page;
  // The advice holds only for addresses that exist, so the heap is made to grow once, and to stay.
  mallopt(M_MMAP_THRESHOLD, kLargestBlock);
  mallopt(M_TRIM_THRESHOLD, 2 * kRoom);
  mallopt(M_TOP_PAD, kRoom);
  void* volatile block = std::malloc(kLargestBlock / 2);
  mallopt(M_TOP_PAD, kUsualPadding);
  const auto end = reinterpret_cast<uintptr_t>(sbrk(0));
  if (end > start) madvise(reinterpret_cast<void*>(start), end - start, MADV_HUGEPAGE);
  std::free(block);
}

}  // namespace locus
