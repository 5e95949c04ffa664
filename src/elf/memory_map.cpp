#include "elf/memory_map.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

namespace locus::elf {

// The signal handler walks these without a lock, so they are reused and never freed.
struct MemoryMap::Slot {
  std::atomic<uintptr_t> start = 0;
  std::atomic<size_t> size = 0;
  Slot* next = nullptr;
  Slot* next_free = nullptr;
};

namespace {

std::atomic<MemoryMap::Slot*> all_slots = nullptr;
MemoryMap::Slot* free_slots = nullptr;
std::mutex slots_mutex;
const auto kPageSize = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));

void on_bus_error(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  for (const auto* slot = all_slots.load(); slot != nullptr && info->si_code > 0; slot = slot->next) {
    const size_t size = slot->size;
    const uintptr_t start = slot->start;
    if (address - start >= size) continue;
    // All after this page is gone too.
    const uintptr_t page = address & ~(kPageSize - 1);
    if (mmap(reinterpret_cast<void*>(page), start + size - page, PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
      break;
    }
    errno = saved_errno;
    return;
  }
  signal(SIGBUS, SIG_DFL);
  raise(SIGBUS);
}

}  // namespace

Result<std::unique_ptr<MemoryMap>> MemoryMap::map(const UniqueFd& file, const std::string& name) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return fail_errno("cannot read {}", name);
  if (status.st_size == 0) return fail("{} is empty", name);
  const auto size = static_cast<size_t>(status.st_size);
  if (static_cast<off_t>(size) != status.st_size) return fail("{} is too large for a 32-bit locus", name);
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) return fail_errno("cannot map {}", name);
  return std::unique_ptr<MemoryMap>(new MemoryMap({static_cast<const uint8_t*>(start), size}));
}

MemoryMap::MemoryMap(Bytes bytes) : bytes_(bytes) {
  const std::lock_guard lock(slots_mutex);
  if (free_slots != nullptr) {
    slot_ = std::exchange(free_slots, free_slots->next_free);
  } else {
    slot_ = new Slot{.next = all_slots};
    all_slots = slot_;
  }
  slot_->start = reinterpret_cast<uintptr_t>(bytes.data());
  slot_->size = bytes.size();
}

MemoryMap::~MemoryMap() {
  const std::lock_guard lock(slots_mutex);
  slot_->size = 0;
  munmap(const_cast<uint8_t*>(bytes_.data()), bytes_.size());
  slot_->next_free = std::exchange(free_slots, slot_);
}

void MemoryMap::release(Bytes part) const {
  const auto start = reinterpret_cast<uintptr_t>(part.data());
  const uintptr_t skipped = start - reinterpret_cast<uintptr_t>(bytes_.data());
  if (skipped > bytes_.size() || part.size() > bytes_.size() - skipped) return;
  const uintptr_t page = start & ~(kPageSize - 1);
  madvise(reinterpret_cast<void*>(page), start + part.size() - page, MADV_DONTNEED);
}

void MemoryMap::release_all() {
  const std::lock_guard lock(slots_mutex);
  for (const Slot* slot = all_slots; slot != nullptr; slot = slot->next)
    madvise(reinterpret_cast<void*>(slot->start.load()), slot->size, MADV_DONTNEED);
}

void install_truncation_guard() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace locus::elf
