/* liblocus reads the profiles that locus writes. docs/library.md is its reference.
 *
 * Errors     A function that can fail returns a locus_status and then leaves its outputs untouched;
 *            locus_error_message() says why. No function prints, exits or throws. A pointer may be
 *            null only where this file says so.
 * Structs    Each starts with its size, which the caller sets: `locus_image image = {.size = sizeof image}`.
 *            Later versions only append members. One that the library does not know reads as zero.
 * Indexes    A profile is a set of tables, whose lengths are in locus_info. Rows refer to each other by
 *            index, or hold LOCUS_NONE.
 * Strings    They are never null, and empty where unknown. Their bytes are the profiled program's own,
 *            and need not be UTF-8.
 * Ownership  The caller frees nothing but handles. Pointers from a profile last until it is closed.
 * Threads    A profile never changes, so any number of threads may read it at once. A symbolizer serves
 *            one thread at a time.
 * Enums      Later versions may add values.
 */
#ifndef LOCUS_LOCUS_H
#define LOCUS_LOCUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* An index that refers to no row. */
#define LOCUS_NONE UINT32_MAX
/* An end that was not seen. */
#define LOCUS_FOREVER UINT64_MAX

/* Errors and versions */

typedef enum locus_status {
  LOCUS_OK = 0,
  LOCUS_ERROR_ARGUMENT = 1,  /* a null, or a struct of the wrong size */
  LOCUS_ERROR_RANGE = 2,     /* an index past the end of its table */
  LOCUS_ERROR_NOT_FOUND = 3, /* the question is valid, and has no answer */
  LOCUS_ERROR_SYSTEM = 4,    /* a file or folder cannot be read; errno is set */
  LOCUS_ERROR_FORMAT = 5,    /* not a profile, of a newer format, or damaged from its start */
  LOCUS_ERROR_PARTIAL = 6,   /* cut, damaged or still being written; see allow_partial */
  LOCUS_ERROR_MEMORY = 7,
  LOCUS_ERROR_INTERNAL = 8
} locus_status;

/* Why the calling thread's last failed call failed. Valid until its next one fails. */
const char* locus_error_message(void);
/* The release of the library that is loaded, such as "0.1.0". */
const char* locus_version(void);

/* Opening a profile */

typedef struct locus_profile locus_profile;

/* Zero is the default of every member. The library copies what it keeps. */
typedef struct locus_options {
  size_t size;
  /* Read a cut, damaged or unfinished file as far as it is sound, with a warning. */
  bool allow_partial;
  /* Where to look for the profile's images and debug files, as --sysroot and --debug-dir say. With
   * either, opening also names code that had no symbols when it was recorded. */
  const char* sysroot;
  const char* const* debug_dirs;
  size_t debug_dir_count;
  /* Hears of trouble that work goes on after. It is called on the caller's own thread, from locus_open()
   * and locus_symbolizer_lookup(). The message lasts until it returns. */
  void (*warn)(void* context, const char* message);
  void* warn_context;
} locus_options;

/* Reads the whole file into memory and keeps no descriptor. `options` may be null. */
locus_status locus_open(const char* path, const locus_options* options, locus_profile** profile);
/* Does nothing with a null. No other thread may be using the profile. */
void locus_close(locus_profile* profile);

typedef struct locus_info {
  size_t size;
  uint64_t sample_count;
  uint32_t recording_count;
  uint32_t event_count;
  uint32_t process_count;
  uint32_t thread_count;
  uint32_t image_count;
  uint32_t mapping_count;
  uint32_t stack_count;
  uint32_t location_count;
  uint32_t format_version;
} locus_info;

locus_status locus_get_info(const locus_profile* profile, locus_info* info);

/* What was recorded. Times are nanoseconds from the start of their recording. */

/* One run of the recorder. A merged profile has several. */
typedef struct locus_recording {
  size_t size;
  const char* engine; /* "perf", or "perf.data" for an import */
  const char* recorder_version;
  const char* host;
  const char* kernel_release;
  const char* arch;
  const char* target;       /* for people: a command line, "PID 7" */
  const char* call_graph;   /* "dwarf", "fp", "lbr" or "none" */
  const char* const* notes; /* what a reader should know about it */
  uint32_t note_count;
  uint32_t cpu_count;
  uint64_t start_unix_ns; /* the wall clock at time 0; 0 if unknown */
  uint64_t duration_ns;
  uint64_t lost_samples;     /* dropped by the kernel */
  uint64_t lost_records;     /* mapping and process events that it dropped */
  uint64_t throttles;        /* times that it paused sampling */
  uint64_t outside_samples;  /* of tasks outside the recorder's PID namespace */
  uint64_t unsampled_ns;     /* CPU time that no sample stands for */
  bool is_finished;          /* the recorder closed the file */
  const char* const* labels; /* each as "KEY=VALUE" */
  uint32_t label_count;
  /* The parts of a recording that rotates share a series and its time 0. Each covers duration_ns from
   * begin_ns. */
  uint32_t part;
  const char* series; /* empty for a recording that did not rotate */
  uint64_t begin_ns;
} locus_recording;

/* What the periods of an event's samples measure. */
typedef enum locus_unit { LOCUS_UNIT_COUNT = 0, LOCUS_UNIT_NANOSECONDS = 1, LOCUS_UNIT_BYTES = 2 } locus_unit;

typedef struct locus_event {
  size_t size;
  /* As the exports have it. Events share a name only if they may be added up: the same event, recorded
   * at different rates in a merged profile. A second "cycles" of one recording is "cycles#2". */
  const char* name;
  uint64_t period;    /* as configured; 0 if it was sampled at a frequency */
  uint64_t frequency; /* in Hz; 0 if it was sampled with a period */
  uint64_t samples;
  uint64_t weight;  /* the sum of its samples' periods */
  bool is_time;     /* periods are nanoseconds */
  uint64_t unit;    /* a locus_unit; this wide, it starts past the padding of older callers */
  bool is_interval; /* a sample starts at its time and lasts for its period */
} locus_event;

/* A program that a PID ran: an exec starts another. */
typedef struct locus_process {
  size_t size;
  uint32_t recording;
  int32_t pid;                  /* in the recorder's PID namespace */
  int32_t ns_pid;               /* in its own; 0 if unknown */
  int32_t parent_pid;           /* 0 if unknown */
  const char* name;             /* the comm that it started with */
  const char* const* arguments; /* its command line, program first */
  uint32_t argument_count;      /* 0 if unknown */
  const char* cgroup;
  const char* container;
  uint64_t start_ns;
  uint64_t end_ns; /* or LOCUS_FOREVER */
} locus_process;

/* A thread under one name: a rename starts another. */
typedef struct locus_thread {
  size_t size;
  uint32_t process;
  int32_t tid;
  const char* comm; /* the kernel's name for it */
  const char* name; /* a longer one from a runtime, such as the JVM */
} locus_thread;

locus_status locus_get_recording(const locus_profile* profile, uint32_t index, locus_recording* recording);
locus_status locus_get_event(const locus_profile* profile, uint32_t index, locus_event* event);
locus_status locus_get_process(const locus_profile* profile, uint32_t index, locus_process* process);
locus_status locus_get_thread(const locus_profile* profile, uint32_t index, locus_thread* thread);

/* Images and mappings */

typedef enum locus_image_kind {
  LOCUS_IMAGE_FILE = 0,   /* offsets are file offsets */
  LOCUS_IMAGE_VDSO = 1,   /* likewise */
  LOCUS_IMAGE_ANON = 2,   /* offsets count from the region's start, and VMAs are run-time addresses */
  LOCUS_IMAGE_KERNEL = 3, /* offsets count from _text */
  LOCUS_IMAGE_MODULE = 4  /* offsets count from the start of its text */
} locus_image_kind;

/* Two builds at one path are two images, and so is one build at two paths. */
typedef struct locus_image {
  size_t size;
  const char* path;       /* as the process saw it; or "[vdso]", "[anon:...]", "[kernel]", "[ext4]" */
  const char* build_id;   /* hexadecimal */
  const char* content_id; /* stands for the content of a file with no build ID */
  const char* arch;       /* "x86_64", "i386", "arm64" or "armv7" */
  const char* problem;    /* why the recorder could not read the file */
  locus_image_kind kind;
  uint32_t segment_count; /* with none, its VMAs are unknown */
} locus_image;

/* A PT_LOAD segment, or what stands for one in an image that is no ELF file. */
typedef struct locus_segment {
  size_t size;
  uint64_t offset;
  uint64_t vma;
  uint64_t file_size;
  uint64_t memory_size;
  uint32_t flags; /* PF_X, PF_W and PF_R of <elf.h> */
} locus_segment;

/* Code in a process's address space, from start_ns up to but not including end_ns. The kernel and its
 * modules have no mappings. */
typedef struct locus_mapping {
  size_t size;
  uint32_t process;
  uint32_t image;
  uint64_t address; /* of its first byte, at run time */
  uint64_t length;
  uint64_t offset; /* of its first byte, in the image */
  uint64_t start_ns;
  uint64_t end_ns; /* LOCUS_FOREVER if it lasted as long as its process */
} locus_mapping;

locus_status locus_get_image(const locus_profile* profile, uint32_t index, locus_image* image);
locus_status locus_get_segment(const locus_profile* profile, uint32_t image, uint32_t index,
                               locus_segment* segment);
locus_status locus_get_mapping(const locus_profile* profile, uint32_t index, locus_mapping* mapping);

/* The three addresses. Each conversion gives LOCUS_ERROR_NOT_FOUND rather than a guess. */

locus_status locus_offset_to_vma(const locus_profile* profile, uint32_t image, uint64_t offset,
                                 uint64_t* vma);
locus_status locus_vma_to_offset(const locus_profile* profile, uint32_t image, uint64_t vma,
                                 uint64_t* offset);
/* A run-time address means something only in one process at one time. */
locus_status locus_address_to_offset(const locus_profile* profile, uint32_t process, uint64_t time_ns,
                                     uint64_t address, uint32_t* image, uint64_t* offset);
/* If the process had mapped the offset twice, this gives its address in the newer mapping. */
locus_status locus_offset_to_address(const locus_profile* profile, uint32_t process, uint64_t time_ns,
                                     uint32_t image, uint64_t offset, uint64_t* address);

/* Histograms: where the samples of one event fell in one image, whatever its symbols */

typedef struct locus_histogram {
  size_t size;
  uint64_t samples;
  uint64_t weight;
  uint32_t bin_count;
} locus_histogram;

/* One sampled offset: a row of `locus export --format offsets`. */
typedef struct locus_bin {
  size_t size;
  uint64_t offset;
  uint64_t vma;
  uint64_t samples;
  uint64_t weight;
  /* Leads to its names. LOCUS_NONE if its samples differ in them, as where a JIT reused the memory. */
  uint32_t location;
  bool has_vma;
} locus_bin;

/* The image LOCUS_NONE gives the samples that fell in no image, and has no bins. With those, the
 * histograms of an event add up to its samples. */
locus_status locus_get_histogram(const locus_profile* profile, uint32_t image, uint32_t event,
                                 locus_histogram* histogram);
/* Bins are in ascending order of offset. */
locus_status locus_get_bin(const locus_profile* profile, uint32_t image, uint32_t event, uint32_t index,
                           locus_bin* bin);

/* Samples, their stacks, and the names that were recorded with them */

typedef enum locus_stack_end {
  LOCUS_STACK_COMPLETE = 0,       /* the last frame is marked outermost, or is an entry point */
  LOCUS_STACK_KERNEL_ONLY = 1,    /* a kernel-mode sample with no usable user stack */
  LOCUS_STACK_TRUNCATED = 2,      /* the copy of the stack, or the depth limit, ran out */
  LOCUS_STACK_NO_UNWIND_INFO = 3, /* nothing says how to leave the last frame */
  LOCUS_STACK_BAD_FRAME = 4,      /* the next frame made no sense */
  LOCUS_STACK_NOT_UNWOUND = 5     /* no unwinding was asked for, or possible */
} locus_stack_end;

typedef struct locus_sample {
  size_t size;
  uint64_t time_ns;
  uint64_t period;
  uint32_t event;
  uint32_t process;
  uint32_t thread;
  uint32_t cpu;   /* the CPU's number, or LOCUS_NONE */
  uint32_t stack; /* LOCUS_NONE if not even the leaf is known */
  locus_stack_end stack_end;
} locus_sample;

/* A stack is a location on top of its caller's stack, so the table is a calling-context tree. A long
 * recording may hold one stack, or one location, under several indexes. */
typedef struct locus_stack {
  size_t size;
  uint32_t location;
  uint32_t caller; /* a lower index, or LOCUS_NONE */
} locus_stack;

typedef enum locus_code_kind {
  LOCUS_CODE_NATIVE = 0,
  LOCUS_CODE_KERNEL = 1,
  LOCUS_CODE_JAVA = 2,
  LOCUS_CODE_JIT = 3,     /* generated, and named */
  LOCUS_CODE_ANON = 4,    /* generated, with no name */
  LOCUS_CODE_UNKNOWN = 5, /* in no mapping */
  LOCUS_CODE_MANAGED = 6  /* a function of a language other than Java */
} locus_code_kind;

typedef struct locus_location {
  size_t size;
  uint64_t offset; /* with no image, the run-time address */
  uint64_t vma;
  uint32_t image;       /* or LOCUS_NONE */
  uint32_t frame_count; /* 0 if it has no name */
  locus_code_kind kind;
  bool has_vma;
  bool is_return_address; /* its frames are then those of the call */
  const char* language;   /* of managed code, as in "java"; else empty */
} locus_location;

typedef enum locus_execution {
  LOCUS_EXECUTION_UNSPECIFIED = 0,
  LOCUS_EXECUTION_INTERPRETED = 1,
  LOCUS_EXECUTION_COMPILED = 2
} locus_execution;

/* A function and line at one place. Frames come innermost first, and all but the last are inlined. */
typedef struct locus_frame {
  size_t size;
  const char* function; /* demangled */
  const char* file;
  uint64_t function_offset;  /* where the function starts in its image */
  uint32_t line;             /* 0 if unknown */
  locus_execution execution; /* how a Java frame ran */
  bool has_function_offset;
  bool is_inlined;
  bool is_synthetic; /* it has no symbol, and is named for its unwind range: "sqlite3+0x1a2b0" */
} locus_frame;

locus_status locus_get_sample(const locus_profile* profile, uint64_t index, locus_sample* sample);
locus_status locus_get_stack(const locus_profile* profile, uint32_t index, locus_stack* stack);
locus_status locus_get_location(const locus_profile* profile, uint32_t index, locus_location* location);
locus_status locus_get_frame(const locus_profile* profile, uint32_t location, uint32_t index,
                             locus_frame* frame);

/* Names for any offset of an image, sampled or not, from the image's own files */

typedef struct locus_symbolizer locus_symbolizer;

/* It searches and warns as the profile's options say. Close it before the profile. */
locus_status locus_symbolizer_open(const locus_profile* profile, locus_symbolizer** symbolizer);
/* Does nothing with a null. */
void locus_symbolizer_close(locus_symbolizer* symbolizer);
/* Finds the frames at an offset: none if no function holds it. Gives LOCUS_ERROR_NOT_FOUND if no file with
 * the image's build ID or content can be found. */
locus_status locus_symbolizer_lookup(locus_symbolizer* symbolizer, uint32_t image, uint64_t offset,
                                     bool is_return_address, uint32_t* frame_count);
/* A frame of the last lookup. Its strings last until the next lookup, or until the symbolizer is closed. */
locus_status locus_symbolizer_get_frame(const locus_symbolizer* symbolizer, uint32_t index,
                                        locus_frame* frame);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
