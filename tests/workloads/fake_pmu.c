/* Preloaded into locus, it answers perf_event_open for hardware events as the kernel of $FAKE_PMU would:
     arm         one PMU, of type 8
     big-little  types 8 and 9 on CPUs 0 and 1; before Linux 6.6, so a type in the config is refused
     hybrid      Intel's: cpu_core has type 4, which is PERF_TYPE_RAW, on CPU 0; cpu_atom has type 10 on CPU 1
   A counted thread has run for 2 s on each CPU, with a million events a second, and a counter has had a
   quarter of that time. A sampled event is the kernel's clock. Each that is opened is a line of
   $FAKE_PMU_LOG. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kMostInGroup = 3, kDescriptors = 1024 };
static int group_sizes[kDescriptors];

/* A bit for each CPU that the event counts on; 0 if no PMU takes it. */
static unsigned cpus_of(const struct perf_event_attr* attr, int cpu) {
  const char* machine = getenv("FAKE_PMU");
  const int is_generic = attr->type == PERF_TYPE_HARDWARE;
  const unsigned type = is_generic ? (unsigned)(attr->config >> 32) : attr->type;
  const unsigned bound = cpu < 0 ? 3 : 1U << (cpu % 2);
  if (machine == NULL || strcmp(machine, "arm") == 0) return bound;
  if (strcmp(machine, "hybrid") == 0) {
    if (type == 0) return cpu < 0 ? 1 : bound;
    return bound & (type == PERF_TYPE_RAW ? 1 : 2);
  }
  if (is_generic && type != 0) return 0;
  if (type == 0 || type == PERF_TYPE_RAW) return cpu < 0 ? 1 : bound;
  return bound & (type == 8 ? 1 : 2);
}

static int counter_of(unsigned cpus) {
  const uint64_t running_ns = cpus == 3 ? 1000000000 : 500000000;
  const uint64_t reading[3] = {running_ns / 1000, 4000000000, running_ns};
  const int file = memfd_create("counter", MFD_CLOEXEC);
  for (off_t at = 0; at < 8; at++) {
    if (pwrite(file, reading, sizeof reading, at * (off_t)sizeof reading) < 0) abort();
  }
  return file;
}

long syscall(long number, ...) {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
  long words[6];
  va_list arguments;
  va_start(arguments, number);
  // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses va_start after another file.
  for (int i = 0; i < 6; i++) words[i] = va_arg(arguments, long);
  va_end(arguments);
  const struct perf_event_attr* attr = (const struct perf_event_attr*)words[0];
  if (number != SYS_perf_event_open || attr->type == PERF_TYPE_SOFTWARE)
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);

  const int cpu = (int)words[2];
  const int leader = (int)words[3];
  const unsigned cpus = cpus_of(attr, cpu);
  errno = cpus == 0 ? ENOENT : EINVAL;
  if (cpus == 0 || (leader >= 0 && ++group_sizes[leader % kDescriptors] >= kMostInGroup)) return -1;
  struct perf_event_attr clock = *attr;
  clock.type = PERF_TYPE_SOFTWARE;
  clock.config = PERF_COUNT_SW_CPU_CLOCK;
  const long opened = attr->sample_period == 0 ? counter_of(cpus)
                                               : real(number, &clock, words[1], words[2], words[3], words[4]);
  if (opened >= 0) group_sizes[opened % kDescriptors] = 0;
  FILE* log = fopen(getenv("FAKE_PMU_LOG"), "ae");
  fprintf(log, "%ld %u %u %d %d\n", opened, attr->type, (unsigned)attr->config, cpu, leader);
  fclose(log);
  return opened;
}
