#include "capture/heap/channel_reader.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/scheduling.h"
#include "process/proc_fs.h"

namespace locus::capture {
namespace {

// Beyond this the records stay in the ring, and their writers wait.
constexpr size_t kMostWaitingBytes = size_t{16} << 20U;
constexpr uint64_t kLongestWaitForWriter = 500 * kMillisecond;

template <typename T>
T load_shared(const T& place) {
  return __atomic_load_n(&place, __ATOMIC_ACQUIRE);
}

void wake_all(uint32_t& futex) { syscall(SYS_futex, &futex, FUTEX_WAKE, INT32_MAX, nullptr); }

}  // namespace

ChannelReader::ChannelReader(HeapChannel& channel) : channel_(channel), thread_([this] { run(); }) {}

ChannelReader::~ChannelReader() {
  must_finish_ = true;
  __atomic_fetch_add(&channel_.bell, 1, __ATOMIC_SEQ_CST);
  wake_all(channel_.bell);
  thread_.join();
}

void ChannelReader::follow(int32_t pid, const events::ChainWalker& walker) {
  followed_.follow(pid, walker);
  __atomic_store_n(&channel_.holds[static_cast<uint32_t>(pid) % kHeapPidSlots], 1, __ATOMIC_RELEASE);
}

void ChannelReader::forget(int32_t pid) {
  followed_.forget(pid);
  __atomic_store_n(&channel_.holds[static_cast<uint32_t>(pid) % kHeapPidSlots], 0, __ATOMIC_RELEASE);
}

void ChannelReader::run() {
  pthread_setname_np(pthread_self(), "locus-alloc");
  ask_for_prompt_wakeups();
  for (uint32_t bell = load_shared(channel_.bell); !must_finish_; bell = load_shared(channel_.bell)) {
    {
      const std::lock_guard lock(mutex_);
      read_records();
    }
    const timespec nap{0, static_cast<long>(kHeapPatienceMs * kMillisecond / 5)};
    syscall(SYS_futex, &channel_.bell, FUTEX_WAIT, bell, &nap);
  }
}

void ChannelReader::move_to(std::deque<OwnedHeapRecord>& out) {
  const std::lock_guard lock(mutex_);
  stack_bytes_ = 0;
  read_records();
  std::ranges::move(records_, std::back_inserter(out));
  records_.clear();
  stack_bytes_ = 0;
}

void ChannelReader::catch_up(std::deque<OwnedHeapRecord>& out) {
  constexpr uint64_t kLongestCatchingUp = 100 * kMillisecond;
  const uint32_t head = load_shared(channel_.head);
  const uint64_t deadline = now_ns() + kLongestCatchingUp;
  for (move_to(out); static_cast<int32_t>(head - load_shared(channel_.tail)) > 0 && now_ns() < deadline;
       move_to(out))
    usleep(100);
}

void ChannelReader::read_records() {
  // A recorder that is stuck, as on a pipe that nobody reads, must not hold up the command.
  if (stack_bytes_ >= kMostWaitingBytes) return;
  __atomic_store_n(&channel_.heartbeat_ms, static_cast<uint32_t>(now_ns(CLOCK_MONOTONIC) / kMillisecond),
                   __ATOMIC_RELEASE);
  const uint32_t head = load_shared(channel_.head);
  const uint32_t first = tail_;
  while (tail_ != head && stack_bytes_ < kMostWaitingBytes) {
    const uint32_t size = read_record(head);
    if (size == 0) break;
    tail_ += size;
    stuck_since_ = 0;
  }
  if (tail_ == first) return;
  __atomic_store_n(&channel_.tail, tail_, __ATOMIC_RELEASE);
  wake_all(channel_.tail);
}

uint32_t ChannelReader::read_record(uint32_t head) {
  const uint32_t written = head - tail_;
  if (tail_ % 8 != 0) return written;
  const uint8_t* start = channel_.ring + tail_ % kHeapRingSize;
  const auto& shared = *reinterpret_cast<const HeapRecord*>(start);
  const uint64_t stamp = heap_stamp(&channel_, tail_);
  const bool is_done = load_shared(shared.done_stamp) == stamp;
  const bool is_sized = load_shared(shared.sized_stamp) == stamp;
  const uint32_t size = load_shared(shared.size);
  const bool is_sound =
      is_sized && size >= sizeof(HeapRecord) && size <= sizeof channel_.slack && size <= written;
  if (is_done && is_sound) {
    keep(shared, Bytes(start, size).subspan(sizeof(HeapRecord)));
    return size;
  }
  if (stuck_since_ == 0) stuck_since_ = now_ns();
  if (now_ns() - stuck_since_ < kLongestWaitForWriter) return 0;
  ++abandoned_;
  return is_sound ? size : written;
}

void ChannelReader::keep(const HeapRecord& record, Bytes rest) {
  OwnedHeapRecord& kept = records_.emplace_back(OwnedHeapRecord{record, tail_});
  stack_bytes_ += sizeof kept;
  ByteReader reader(rest);
  const auto stack = reader.read<HeapStack>();
  if (!reader.ok()) return;
  kept.registers = {.known = stack.known, .pc = stack.pc};
  std::ranges::copy(stack.registers, kept.registers.values.begin());
  const Bytes bytes = reader.bytes(stack.size);
  kept.stack.assign(bytes.begin(), bytes.end());
  stack_bytes_ += bytes.size();
  const auto walker = followed_.find(kept.head.pid);
  // A record may name any thread, and only the process's own may be read.
  if (!walker || !process::has_thread(kept.head.pid, kept.head.tid)) return;
  kept.chain = (kept.head.flags & kHeapIsHeld) != 0
                   ? chains_.read({0, kept.head.pid, kept.head.tid}, *walker, 0)
                   : OwnedChain{{.status = kChainLate}};
}

}  // namespace locus::capture
