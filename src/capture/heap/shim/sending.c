// Writes records to the channel. System calls are made directly, so that none is a cancellation point.
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "capture/heap/shim/shim.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

enum { kNapMs = 20, kLongestWaitToBeFollowedMs = 300, kSmallestPage = 4096 };
enum { kLargeBuffer = 1 << 20, kFirstPausesMs = 200, kRunPerPause = 50, kLongestPauseMs = 30 };

static struct HeapChannel* shared;
static int is_started;
static int is_in_new_process;
static int is_held;
static int has_v8;
static uint32_t paused_until_ms;
// A signal handler may allocate while its thread has a record half written, which the reader cannot pass.
static PER_THREAD volatile int is_sending;

uint64_t monotonic_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint32_t monotonic_ms(void) { return (uint32_t)(monotonic_ns() / 1000000); }

// In another PID namespace our IDs would be taken for a stranger's.
static int shares_pids_with(const struct HeapChannel* channel) {
  struct stat status;
  return stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == channel->pid_namespace;
}

// The recorder may be gone, and its PID another's. So the file is used only if it starts with the token.
static struct HeapChannel* map_channel(void) {
  char* path = getenv(HEAP_CHANNEL_VARIABLE);
  if (path == NULL) return NULL;
  uint64_t token = 0;
  for (; *path > ' '; path++) token = token << 4 | (uint64_t)(*path <= '9' ? *path - '0' : *path - 'a' + 10);
  struct stat status;
  if (*path++ != ' ' || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size != sizeof(struct HeapChannel))
    return NULL;
  const int file = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
  struct HeapChannel* channel = mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  syscall(SYS_close, file);
  if (channel == MAP_FAILED) return NULL;
  if (channel->token == token && shares_pids_with(channel)) return channel;
  munmap(channel, sizeof *channel);
  return NULL;
}

int has_started(void) { return LOAD(is_started); }

struct HeapChannel* open_channel(void) {
  struct HeapChannel* channel = LOAD(shared);
  if (channel == NULL || LOAD(channel->is_closed)) return NULL;
  if (LOAD(is_in_new_process) && !shares_pids_with(channel)) {
    STORE(shared, NULL);
    return NULL;
  }
  if (LOAD(is_in_new_process)) STORE(is_in_new_process, 0);
  return channel;
}

// Returns false if the reader seems to be gone.
static int wait_for_reader(struct HeapChannel* channel, uint32_t tail) {
  if (LOAD(channel->is_closed) || (int32_t)(monotonic_ms() - LOAD(channel->heartbeat_ms)) > kHeapPatienceMs)
    return 0;
  __atomic_fetch_add(&channel->bell, 1, __ATOMIC_SEQ_CST);
  syscall(SYS_futex, &channel->bell, FUTEX_WAKE, 1, NULL);
  const struct timespec nap = {0, kNapMs * 1000000L};
  syscall(SYS_futex, &channel->tail, FUTEX_WAIT, tail, &nap);
  return 1;
}

static int reserve(struct HeapChannel* channel, uint32_t size, int may_wait, uint32_t* position) {
  for (;;) {
    const uint32_t tail = LOAD(channel->tail);
    *position = LOAD(channel->head);
    if (*position - tail + size > kHeapRingSize) {
      if (!may_wait || !wait_for_reader(channel, tail)) return 0;
    } else if (__atomic_compare_exchange_n(&channel->head, position, *position + size, 0, __ATOMIC_ACQ_REL,
                                           __ATOMIC_ACQUIRE)) {
      return 1;
    }
  }
}

// The registers that a callee must preserve, which is all that unwinding needs.
static inline __attribute__((always_inline)) uintptr_t save_registers(struct HeapStack* stack) {
  uintptr_t saved[16] = {0};
#if defined(__x86_64__)
  static const uint8_t kNumbers[] = {7, 3, 6, 12, 13, 14, 15};
  __asm__ volatile(
      "mov %%rsp, 8(%0); mov %%rbx, 16(%0); mov %%rbp, 24(%0); mov %%r12, 32(%0); mov %%r13, 40(%0);"
      "mov %%r14, 48(%0); mov %%r15, 56(%0); lea 0(%%rip), %%rax; mov %%rax, (%0)"
      :
      : "D"(saved)
      : "rax", "memory");
#elif defined(__i386__)
  static const uint8_t kNumbers[] = {4, 3, 5, 6, 7};
  __asm__ volatile(
      "mov %%esp, 4(%0); mov %%ebx, 8(%0); mov %%ebp, 12(%0); mov %%esi, 16(%0); mov %%edi, 20(%0);"
      "call 1f; 1: popl (%0)"
      :
      : "c"(saved)
      : "memory");
#elif defined(__aarch64__)
  static const uint8_t kNumbers[] = {31, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30};
  __asm__ volatile(
      "adr x16, .; mov x17, sp; stp x16, x17, [%0]; stp x19, x20, [%0, 16]; stp x21, x22, [%0, 32];"
      "stp x23, x24, [%0, 48]; stp x25, x26, [%0, 64]; stp x27, x28, [%0, 80]; stp x29, x30, [%0, 96]"
      :
      : "r"(saved)
      : "x16", "x17", "memory");
#elif defined(__arm__)
  static const uint8_t kNumbers[] = {13, 4, 5, 6, 7, 8, 9, 10, 11, 14};
  register uintptr_t* out __asm__("r0") = saved;
  __asm__ volatile("mov r1, pc; mov r2, sp; stm %0, {r1, r2, r4-r11, lr}"
                   :
                   : "r"(out)
                   : "r1", "r2", "memory");
#else
  static const uint8_t kNumbers[] = {0};
#endif
  stack->pc = saved[0];
  stack->known = 0;
  for (size_t index = 0; index < sizeof kNumbers; index++) {
    stack->registers[kNumbers[index]] = saved[index + 1];
    stack->known |= 1U << kNumbers[index];
  }
  return saved[1];
}

// A thread's descriptor lies above its stack, and the auxiliary vector above the first thread's.
static uint32_t bytes_above(uintptr_t sp) {
  const uintptr_t to_descriptor = (uintptr_t)pthread_self() - sp;
  const uintptr_t to_vector = getauxval(AT_RANDOM) - sp;
  const uintptr_t nearest = to_descriptor < to_vector ? to_descriptor : to_vector;
  return nearest < kLargestHeapStack ? (uint32_t)nearest & ~7U : kLargestHeapStack;
}

// The stack may be a fiber's, and end anywhere. The kernel stops at that end, where memcpy would crash.
static uint32_t copy_stack(int pid, void* to, uintptr_t sp, uint32_t size) {
  const struct iovec local = {to, size};
  const struct iovec remote = {(void*)sp, size};
  const long copied = syscall(SYS_process_vm_readv, pid, &local, 1, &remote, 1, 0);
  if (copied >= 0) return (uint32_t)copied;
  const uint32_t in_page = kSmallestPage - sp % kSmallestPage;
  __builtin_memcpy(to, (const void*)sp, size < in_page ? size : in_page);
  return size < in_page ? size : in_page;
}

// A large buffer soon sets off V8's collector, which moves the functions that its stack refers to. So the
// thread waits for their names to be read, for at most a fiftieth of its time.
static void pause_until_unwound(struct HeapChannel* channel, uint32_t position) {
  const uint32_t start = monotonic_ms();
  const struct timespec nap = {0, 200000};
  if ((int32_t)(start - LOAD(paused_until_ms)) < 0) return;
  while ((int32_t)(LOAD(channel->unwound) - position) < 0 && monotonic_ms() - start < kLongestPauseMs)
    syscall(SYS_nanosleep, &nap, NULL);
  const uint32_t earliest = start - kFirstPausesMs * kRunPerPause;
  const uint32_t paid = (int32_t)(LOAD(paused_until_ms) - earliest) > 0 ? LOAD(paused_until_ms) : earliest;
  STORE(paused_until_ms, paid + (monotonic_ms() - start + 1) * kRunPerPause);
}

void send_record(enum HeapRecordKind kind, unsigned flags, const void* address, size_t length) {
  const int error = errno;
  struct HeapChannel* channel = open_channel();
  errno = error;
  if (channel == NULL) return;
  const int has_stack = kind == kHeapAllocation || kind == kHeapMapping;
  struct HeapStack stack = {0};
  const uintptr_t sp = save_registers(&stack);
  const uint32_t stack_size = has_stack ? bytes_above(sp) : 0;
  const uint32_t size = sizeof(struct HeapRecord) + (has_stack ? sizeof stack + stack_size : 0);
  const int pid = (int)syscall(SYS_getpid);
  const int tid = has_stack ? (int)syscall(SYS_gettid) : pid;
  const int may_wait = is_sending++ == 0;
  if (LOAD(channel->holds[pid % kHeapPidSlots])) STORE(is_held, 1);
  if (has_stack && may_wait && LOAD(is_held)) flags |= kHeapIsHeld;

  uint32_t position = 0;
  if (reserve(channel, size, may_wait, &position)) {
    struct HeapRecord* record = (struct HeapRecord*)(channel->ring + position % kHeapRingSize);
    record->size = size;
    STORE(record->sized_stamp, heap_stamp(channel, position));
    record->kind = (uint16_t)kind;
    record->flags = (uint16_t)flags;
    record->pid = pid;
    record->tid = tid;
    record->time = monotonic_ns();
    record->address = (uintptr_t)address;
    record->length = length;
    if (has_stack) {
      struct HeapStack* sent = (struct HeapStack*)(record + 1);
      stack.size = copy_stack(tid, sent + 1, sp, stack_size);
      *sent = stack;
    }
    STORE(record->done_stamp, heap_stamp(channel, position));
    for (uint32_t tail = LOAD(channel->tail); (flags & kHeapIsHeld) != 0 && (int32_t)(tail - position) <= 0;
         tail = LOAD(channel->tail)) {
      if (!wait_for_reader(channel, tail)) break;
    }
    if (kind == kHeapAllocation && length >= kLargeBuffer && LOAD(has_v8))
      pause_until_unwound(channel, position);
  } else {
    __atomic_fetch_add(has_stack ? &channel->lost_allocations : &channel->lost_frees, 1, __ATOMIC_RELAXED);
  }
  is_sending--;
  errno = error;
}

static void on_fork_in_child(void) {
  is_in_new_process = 1;
  reseed();
}

// So that a script's first allocations have its frames too.
static void wait_to_be_followed(struct HeapChannel* channel) {
  const uint32_t start = monotonic_ms();
  const struct timespec nap = {0, 500000};
  while (!LOAD(channel->holds[getpid() % kHeapPidSlots]) &&
         monotonic_ms() - start < kLongestWaitToBeFollowedMs)
    syscall(SYS_nanosleep, &nap, NULL);
}

void start_sending(enum Runtime runtime) {
  const int error = errno;
  struct HeapChannel* channel = map_channel();
  // musl's loader would refuse the program over glibc's own name for it.
  int (*at_fork)(void (*)(void), void (*)(void), void (*)(void), void*) =
      dlsym(RTLD_DEFAULT, "__register_atfork");
  if (at_fork == NULL) at_fork = dlsym(RTLD_DEFAULT, "pthread_atfork");
  if (channel != NULL && at_fork != NULL) at_fork(NULL, NULL, on_fork_in_child, NULL);
  STORE(shared, channel);
  STORE(is_started, 1);
  send_record(kHeapHello, 0, NULL, 0);
  if (runtime == kV8) STORE(paused_until_ms, monotonic_ms() - kFirstPausesMs * kRunPerPause);
  STORE(has_v8, runtime == kV8);
  if (runtime == kInterpreter && open_channel() != NULL) wait_to_be_followed(channel);
  errno = error;
}
