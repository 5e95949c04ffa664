// Takes the place of the allocator's functions, and passes each call on to the next library that has it.
#undef _FILE_OFFSET_BITS
#undef _GNU_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/heap/shim/shim.h"

#define EXPORTED __attribute__((visibility("default")))

// dlsym() may allocate before there is anything to pass the call on to. This is never given back.
static _Alignas(64) char early_memory[1 << 14];
static size_t early_used;
// Volatile, since the C library declares that dlsym() never calls back.
static PER_THREAD volatile int is_looking_up;
static int has_looked_up;
// The code of the library that has the real malloc.
static uintptr_t allocator_start;
static uintptr_t allocator_end;

static void* allocate_early(size_t size) {
  const size_t rounded = (size | 63) + 1;
  const size_t at = __atomic_fetch_add(&early_used, rounded, __ATOMIC_RELAXED);
  if (size >= sizeof early_memory || at + rounded > sizeof early_memory) return NULL;
  // So that free() takes a closer look.
  __atomic_fetch_add(&blocks_at_home[home_of(early_memory + at)], 1, __ATOMIC_RELAXED);
  return early_memory + at;
}

static int is_early(const void* block) {
  return (uintptr_t)block - (uintptr_t)early_memory < sizeof early_memory;
}

// Each wrapper has one of these, and the linker lines them up.
struct Next {
  const char* symbol;
  void* function;
};
extern HIDDEN struct Next first_next[] __asm__("__start_next_functions");
extern HIDDEN struct Next end_of_next[] __asm__("__stop_next_functions");

// All at once, at the first call or at the start: later, a lookup would clear the error that the program is
// about to ask dlerror() for, or enter dlsym() from within itself.
static __attribute__((noinline)) void look_up_all(void) {
  if (has_looked_up || is_looking_up) return;
  is_looking_up = 1;
  for (int are_operators = 0; are_operators < 2; are_operators++) {
    if (are_operators && dlsym(RTLD_NEXT, "_ZdlPv") == NULL) break;
    for (struct Next* next = first_next; next < end_of_next; next++) {
      if ((next->symbol[0] == '_') == are_operators) next->function = dlsym(RTLD_NEXT, next->symbol);
    }
  }
  dlerror();
  is_looking_up = 0;
  has_looked_up = 1;
}

#define IN_LINE_UP __attribute__((section("next_functions"), aligned(sizeof(void*))))

// The compiler cannot see that look_up_all() writes it.
static inline void* function_of(struct Next* next) { return *(void* volatile*)&next->function; }

// Declares `real`, which is null if no library has the function.
#define FIND_NEXT_AS(name, symbol)                        \
  static struct Next next IN_LINE_UP = {symbol, NULL};    \
  if (!LIKELY(function_of(&next) != NULL)) look_up_all(); \
  __typeof__(name)* const real = (__typeof__(name)*)function_of(&next)
#define FIND_NEXT(name) FIND_NEXT_AS(name, #name)

static int is_allocators(uintptr_t address) {
  return address - allocator_start < allocator_end - allocator_start;
}

#define ALLOCATOR(name, parameters, arguments, bytes)        \
  EXPORTED void* name parameters;                            \
  void* name parameters {                                    \
    FIND_NEXT(name);                                         \
    if (real == NULL) return allocate_early(bytes);          \
    if (passes_uncounted(bytes)) return real arguments;      \
    return consider(real arguments, bytes, kHeapAllocation); \
  }

ALLOCATOR(calloc, (size_t count, size_t size), (count, size), count* size)
ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(valloc, (size_t size), (size), size)
ALLOCATOR(pvalloc, (size_t size), (size), size)

// These two are called most by far. With all else out of line, they need no frame.
static struct Next next_malloc IN_LINE_UP = {"malloc", NULL};
static struct Next next_free IN_LINE_UP = {"free", NULL};

static __attribute__((noinline)) void* allocate_slowly(size_t size) {
  look_up_all();
  void* (*real)(size_t) = function_of(&next_malloc);
  if (real == NULL) return allocate_early(size);
  return passes_uncounted(size) ? real(size) : consider(real(size), size, kHeapAllocation);
}

EXPORTED void* malloc(size_t size);
void* malloc(size_t size) {
  void* (*real)(size_t) = function_of(&next_malloc);
  return LIKELY(real != NULL && passes_uncounted(size)) ? real(size) : allocate_slowly(size);
}

static __attribute__((noinline)) void free_slowly(void* block) {
  look_up_all();
  void (*real)(void*) = function_of(&next_free);
  if (real == NULL || is_early(block)) return;
  release_if_sampled(block);
  real(block);
}

EXPORTED void free(void* block);
void free(void* block) {
  void (*real)(void*) = function_of(&next_free);
  LIKELY(real != NULL && blocks_at_home[home_of(block)] == 0) ? real(block) : free_slowly(block);
}

EXPORTED int posix_memalign(void** block, size_t alignment, size_t size);
int posix_memalign(void** block, size_t alignment, size_t size) {
  FIND_NEXT(posix_memalign);
  const int error = real(block, alignment, size);
  if (error == 0 && !passes_uncounted(size)) consider(*block, size, kHeapAllocation);
  return error;
}

// It counts as a free and a new block, also where the block stays in its place.
EXPORTED void* realloc(void* block, size_t size);
void* realloc(void* block, size_t size) {
  FIND_NEXT(realloc);
  if (real == NULL || is_early(block)) {
    void* moved = malloc(size);
    const size_t old_size = is_early(block) ? (size_t)(early_memory + sizeof early_memory - (char*)block) : 0;
    if (moved != NULL && old_size != 0) __builtin_memmove(moved, block, size < old_size ? size : old_size);
    return moved;
  }
  release(block);
  if (passes_uncounted(size)) return real(block, size);
  return consider(real(block, size), size, kHeapAllocation);
}

// C++'s operators. libstdc++'s call malloc and free, but jemalloc and tcmalloc bring their own.
//
// A program may load libstdc++ only later, with a plugin. Then malloc does the work, unless it fails: to
// throw, the real operator is needed.
static void* find_late_operator(const char* symbol) {
  void* library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (library == NULL) library = dlopen("libc++.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return dlsym(library != NULL ? library : RTLD_NEXT, symbol);
}

// Some of jemalloc's call one of the functions above, which has then counted the block.
#define NEW(name, symbol, parameters, arguments, fallback)                                                  \
  EXPORTED void* name parameters __asm__(symbol);                                                           \
  void* name parameters {                                                                                   \
    FIND_NEXT_AS(name, symbol);                                                                             \
    if (real == NULL) {                                                                                     \
      void* const block = fallback;                                                                         \
      __typeof__(name)* const late = block == NULL ? (__typeof__(name)*)find_late_operator(symbol) : NULL;  \
      return late != NULL ? late arguments : block;                                                         \
    }                                                                                                       \
    if (!is_allocators((uintptr_t)real)) return real arguments;                                             \
    const size_t before = bytes_left;                                                                       \
    void* block = real arguments;                                                                           \
    return bytes_left != before || passes_uncounted(size) ? block : consider(block, size, kHeapAllocation); \
  }

#define DELETE(name, symbol, parameters, arguments) \
  EXPORTED void name parameters __asm__(symbol);    \
  void name parameters {                            \
    FIND_NEXT_AS(name, symbol);                     \
    release(block);                                 \
    real != NULL ? real arguments : free(block);    \
  }

#if __SIZEOF_SIZE_T__ == 8
#define SIZE "m"
#else
#define SIZE "j"
#endif
#define ALIGNMENT "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

#define OPERATORS(kind, new_symbol, delete_symbol)                                                          \
  NEW(new_##kind, new_symbol SIZE, (size_t size), (size), malloc(size))                                     \
  NEW(new_quiet_##kind, new_symbol SIZE NOTHROW, (size_t size, const void* tag), (size, tag), malloc(size)) \
  NEW(new_aligned_##kind, new_symbol SIZE ALIGNMENT, (size_t size, size_t to), (size, to),                  \
      memalign(to, size))                                                                                   \
  NEW(new_quiet_aligned_##kind, new_symbol SIZE ALIGNMENT NOTHROW,                                          \
      (size_t size, size_t to, const void* tag), (size, to, tag), memalign(to, size))                       \
  DELETE(delete_##kind, delete_symbol, (void* block), (block))                                              \
  DELETE(delete_sized_##kind, delete_symbol SIZE, (void* block, size_t size), (block, size))                \
  DELETE(delete_quiet_##kind, delete_symbol NOTHROW, (void* block, const void* tag), (block, tag))          \
  DELETE(delete_aligned_##kind, delete_symbol ALIGNMENT, (void* block, size_t to), (block, to))             \
  DELETE(delete_sized_aligned_##kind, delete_symbol SIZE ALIGNMENT, (void* block, size_t size, size_t to),  \
         (block, size, to))

OPERATORS(one, "_Znw", "_ZdlPv")
OPERATORS(array, "_Zna", "_ZdaPv")

// The allocator's own mappings hold the blocks that are counted already. Vast reservations are no memory yet.
static void* consider_mapping(void* start, size_t length, int protection, int flags, const void* caller) {
  const int is_reservation =
      (protection & PROT_WRITE) == 0 || ((flags & MAP_NORESERVE) != 0 && length >= 1U << 30);
  if (start == MAP_FAILED || (flags & MAP_ANONYMOUS) == 0 || is_reservation ||
      is_allocators((uintptr_t)caller) || passes_uncounted(length))
    return start;
  return consider(start, length, kHeapMapping);
}

// An allocator maps memory while it sets itself up, when a lookup that allocates would enter it again. So
// these make the system calls themselves.
static inline __attribute__((always_inline)) void* map(void* address, size_t length, int protection,
                                                       int flags, int file, off64_t offset) {
  if ((flags & MAP_FIXED) != 0) release_mapping(address, length);
#ifdef SYS_mmap2
  const long start = offset % 4096 != 0 ? syscall(SYS_mmap2, address, 0, 0, 0, -1, 0)
                                        : syscall(SYS_mmap2, address, length, protection, flags, file,
                                                  (long)(offset / 4096));
#else
  const long start = syscall(SYS_mmap, address, length, protection, flags, file, offset);
#endif
  return consider_mapping((void*)start, length, protection, flags, __builtin_return_address(0));
}

EXPORTED void* mmap(void* address, size_t length, int protection, int flags, int file, off_t offset) {
  return map(address, length, protection, flags, file, offset);
}

EXPORTED void* mmap64(void* address, size_t length, int protection, int flags, int file, off64_t offset) {
  return map(address, length, protection, flags, file, offset);
}

EXPORTED int munmap(void* start, size_t length) {
  if (!is_allocators((uintptr_t)__builtin_return_address(0))) release_mapping(start, length);
  return (int)syscall(SYS_munmap, start, length);
}

EXPORTED void* mremap(void* start, size_t length, size_t new_length, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): Clang 14 misses va_start in all files but its first
  void* new_start = (flags & MREMAP_FIXED) != 0 ? va_arg(rest, void*) : NULL;
  va_end(rest);
  void* moved = (void*)syscall(SYS_mremap, start, length, new_length, flags, new_start);
  if (moved != MAP_FAILED) release_mapping(start, length);
  return consider_mapping(moved, new_length, PROT_WRITE, MAP_ANONYMOUS, __builtin_return_address(0));
}

static int find_allocator(struct dl_phdr_info* object, size_t size, void* real_malloc) {
  (void)size;
  for (size_t index = 0; index < object->dlpi_phnum; index++) {
    const ElfW(Phdr)* segment = &object->dlpi_phdr[index];
    const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type != PT_LOAD || (uintptr_t)real_malloc - start >= segment->p_memsz) continue;
    allocator_start = start;
    allocator_end = start + segment->p_memsz;
    return 1;
  }
  return 0;
}

static __attribute__((constructor)) void start(void) {
  look_up_all();
  dl_iterate_phdr(find_allocator, dlsym(RTLD_NEXT, "malloc"));
  // The C library's own calls never come here, but a callback's tail call seems to be one.
  if (is_allocators((uintptr_t)dlsym(RTLD_NEXT, "getauxval"))) allocator_end = allocator_start;
  const int is_interpreter = dlsym(RTLD_DEFAULT, "_PyRuntime") != NULL ||
                             dlsym(RTLD_DEFAULT, "ruby_version") != NULL ||
                             dlsym(RTLD_DEFAULT, "executor_globals") != NULL;
  const int is_node = !is_interpreter && dlsym(RTLD_DEFAULT, "napi_get_version") != NULL;
  start_sending(is_interpreter ? kInterpreter : is_node ? kV8 : kNative);
  dlerror();
}
