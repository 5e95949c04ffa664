// What a profile holds. An ID is an index into the table of its kind, and the numbers of an enum
// that spells them out are stored in files. Text is raw bytes from the profiled program; outputs make it
// safe.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/segment.h"
#include "base/stack_end.h"

namespace locus::profile {

using EventId = uint32_t;
using ImageId = uint32_t;
using FunctionId = uint32_t;
using LocationId = uint32_t;
using StackId = uint32_t;
using ProcessId = uint32_t;
using ThreadId = uint32_t;
using MappingId = uint32_t;
using DetailsId = uint32_t;
using LanguageId = uint8_t;  // 0 is none
using StringId = uint32_t;   // 0 is the empty string
inline constexpr uint32_t kNone = UINT32_MAX;
inline constexpr uint64_t kForever = UINT64_MAX;

// What the samples themselves do not show.
struct Counters {
  uint64_t lost = 0;          // samples that the kernel dropped
  uint64_t lost_records = 0;  // mapping and process events that it dropped
  uint64_t throttles = 0;     // times that it paused sampling
  uint64_t outside = 0;       // samples of tasks outside the recorder's PID namespace
  uint64_t unsampled_ns = 0;  // CPU time that no sample stands for
  uint64_t duration_ns = 0;
  uint64_t unwound_in_kernel = 0;  // of the samples, those whose stack the bpf engine did not copy
  uint64_t exited_tasks = 0;       // each leaves part of a period unsampled
  uint64_t closed_programs = 0;    // that the kernel took the events off, as it does at a set-user-ID exec
  uint64_t unread_scripts = 0;     // samples with a marker in place of their script frames
  uint64_t lost_frees = 0;         // of sampled blocks, which then look live
};

struct Label {
  std::string key;
  std::string value;

  bool operator==(const Label&) const = default;
};

inline constexpr std::string_view kServerEngine = "clickhouse";

// One run of the recorder, or one part of a run that rotates. A merged profile has several.
struct Recording {
  std::string engine;  // "perf", or "perf.data" for an import
  std::string recorder_version;
  std::string host;
  std::string kernel_release;
  std::string arch;
  std::string target;      // what was recorded, for people: a command line, "PID 7", "all CPUs"
  std::string call_graph;  // "dwarf", "fp", "lbr" or "none"
  uint32_t stack_size = 0;
  uint32_t cpus = 0;
  uint64_t start_unix_ns = 0;  // the wall clock at time 0; 0 if unknown
  std::vector<Label> labels;
  // The parts of a run that rotates have its ID and its time 0. Each covers `counters.duration_ns`
  // from `begin_ns`, and counts only what happened then.
  std::string series;
  uint32_t part = 0;
  uint64_t begin_ns = 0;
  bool is_user_only = false;  // its clock event took no samples in the kernel
  Counters counters;
  // What a reader should know about this recording, each with its remedy.
  std::vector<std::string> notes;
  bool finished = false;
};

// What the periods of an event's samples measure.
enum class Unit : uint8_t { count, nanoseconds, bytes };

struct Event {
  std::string name;
  uint64_t period = 0;  // one of these two is 0
  uint64_t frequency = 0;
  Unit unit = Unit::count;
  // A sample is a point in time, or else an interval that starts at its time and lasts for its period.
  bool is_interval = false;

  // True for timer samples, each of which stands for about the same time.
  bool is_clock() const { return unit == Unit::nanoseconds && !is_interval; }
};

enum class ImageKind : uint8_t { file = 0, vdso = 1, anon = 2, kernel = 3, module = 4 };

struct Image {
  ImageKind kind = ImageKind::file;
  std::string path;        // "/bin/ls", "[vdso]", "[anon:7:0x30000000]", "[kernel]", "[ext4]"
  std::string build_id;    // hexadecimal, or empty
  std::string content_id;  // for a file with no build ID
  std::string arch;        // empty if unknown
  // They turn offsets into VMAs, for every kind of image; with none, VMAs are unknown.
  std::vector<Segment> segments;
  // Why the file could not be read, or empty.
  std::string problem;
};

// A managed frame is a function of a language that its runtime has named. Which language is data.
enum class FrameKind : uint8_t { native = 0, kernel = 1, managed = 2, jit = 3, anon = 4, unknown = 5 };
// How a managed frame ran.
enum class Execution : uint8_t { unspecified = 0, interpreted = 1, compiled = 2 };

// A function and line at a location, on their way into a profile.
struct NamedFrame {
  std::string function;
  std::string file;  // of `line`; empty if unknown
  uint32_t line = 0;
  Execution execution = Execution::unspecified;
  uint32_t first_line = 0;  // of the function's declaration; in a script it tells apart those of one name

  bool operator==(const NamedFrame&) const = default;
};

// All that is known of the code at one location.
struct Names {
  FrameKind kind = FrameKind::native;
  // Innermost first; all but the last are inlined. Empty if nothing is known.
  std::vector<NamedFrame> frames;
  // The last frame has no symbol, and is named for its unwind range, as in "sqlite3+0x1a2b0".
  bool synthetic = false;
  // Where the last frame's function starts in its image, if that is known.
  std::optional<FileOffset> function_start;
  // Of managed frames, in lower case: "java".
  std::string language;

  bool operator==(const Names&) const = default;
};

struct Function {
  StringId name = 0;
  ImageId image = kNone;
  bool synthetic = false;
  // Unknown for inlined calls. It keeps apart two static functions of one name.
  std::optional<FileOffset> start;
  uint32_t first_line = 0;  // of its declaration; it does the same for a script
};

struct SourceFrame {
  FunctionId function = kNone;
  StringId file = 0;
  uint32_t line = 0;
  Execution execution = Execution::unspecified;
};

struct Location {
  ImageId image = kNone;  // with none, `offset` is the run-time address
  FileOffset offset;
  bool is_return_address = false;
  FrameKind kind = FrameKind::native;
  LanguageId language = 0;
  // Its part of Profile::source_frames: innermost first, and all but the last are inlined.
  uint32_t first_frame = 0;
  uint32_t frame_count = 0;
  // An interpreter only runs its script here, so reports leave it out of stacks that have the script's
  // frames.
  bool is_dispatch = false;
  // Not stored. It tells apart the copies of a location from which a reader has removed different frames.
  uint32_t variant = 0;
};

// A stack is its leaf's node. A caller's ID is always lower than its callee's.
struct StackNode {
  StackId caller = kNone;
  LocationId location = 0;
};

// A program that a PID ran: an exec starts another.
struct Process {
  uint32_t recording = 0;
  int32_t pid = 0;
  int32_t inner_pid = 0;  // in its own PID namespace; 0 if unknown
  int32_t parent_pid = 0;
  std::string name;                  // the comm that it started with
  std::vector<std::string> command;  // empty if unknown
  std::string cgroup;
  std::string container;
  uint64_t start_ns = 0;
  uint64_t end_ns = kForever;
  // Set if it has, for all its life, just the mappings that it was forked with.
  uint32_t mapping_set = kNone;
};

// A thread under one name: a rename starts another.
struct Thread {
  ProcessId process = 0;
  int32_t tid = 0;
  std::string comm;
  std::string name;      // from a runtime, or empty
  bool is_idle = false;  // not stored: a server's sums keep apart the threads that only wait for work
};

struct Mapping {
  ProcessId process = 0;
  ImageId image = 0;
  RuntimeAddress start;
  uint64_t length = 0;
  FileOffset offset;
  uint64_t start_ns = 0;
  uint64_t end_ns = kForever;  // kForever: as long as its process
};

// Mappings that forked processes share. They have no process or times of their own, and are never empty.
using MappingSet = std::vector<Mapping>;

// Something that is known of a sample, such as the reason for a wait or the type of an allocation.
struct Attribute {
  StringId key = 0;
  StringId text = kNone;  // none if the value is `number`
  uint64_t number = 0;
};

// The same on its way into a profile.
struct NamedAttribute {
  std::string key;
  std::variant<uint64_t, std::string> value;
};

enum class WaitReason : uint8_t {
  cpu,
  lock,
  condition,
  sleep,
  disk,
  network,
  pipe,
  poll,
  child,
  page_fault,
  other
};
enum class WakerKind : uint8_t { unknown, thread, timer, interrupt, kernel, outside };

// Not stored: query/waits.h works it out from a wait's stacks and attributes.
struct Wait {
  WaitReason reason = WaitReason::other;
  // For a thread, the second stack and thread are the waker's. An interrupt has just its own frames.
  WakerKind waker = WakerKind::unknown;
  bool is_first = false;      // of a new task, whose waker is its parent
  bool is_continued = false;  // it timed out, and the thread went on waiting for the same lock
  uint64_t length_ns = 0;
  std::optional<uint64_t> runnable_ns;  // its last part, in which the thread only lacked a CPU
  uint64_t object = 0;                  // the futex, if it is part of the lock or condition
  StringId object_name = 0;
  // The stacks from the program's own call outwards.
  StackId call = kNone;
  StackId waker_call = kNone;
};

// Not stored: query/heap.h works it out from an allocation's stack and attributes.
struct Block {
  uint64_t size = 0;
  StringId type = 0;
  StackId call = kNone;  // as in a Wait
  // These two add up over samples: the allocations that the sample stands for, and the variance of its
  // weight.
  double count = 0;
  double variance = 0;
  // Only on request. It is gone once it is freed or its process has ended.
  uint64_t freed_ns = kForever;
  uint64_t gone_ns = kForever;
};

// What only some samples have. Several samples may share one.
struct SampleDetails {
  // Its part of Profile::attributes.
  uint32_t first_attribute = 0;
  uint32_t attribute_count = 0;
  // Another stack that explains the sample, such as that of the thread that ended a wait.
  StackId second_stack = kNone;
  ThreadId second_thread = kNone;
  std::optional<Wait> wait;
  std::optional<Block> block;
};

struct Sample {
  uint64_t time_ns = 0;  // from the start of its recording
  uint64_t period = 0;
  StackId stack = kNone;  // none if not even the leaf is known
  ThreadId thread = 0;
  uint32_t cpu = kNone;
  uint16_t event = 0;
  StackEnd end = StackEnd::not_unwound;
  CutCause cut = CutCause::unknown;
  DetailsId details = kNone;
  // Not stored. It is more where a reader has summed samples, and 0 for the later pieces of a split interval.
  uint32_t count = 1;
};

// One of the frames that hold from an offset in a CodeBlock until the next offset that has any.
struct CodeFrame {
  uint32_t offset = 0;
  uint32_t function = 0;  // these two index the block's texts
  uint32_t file = 0;
  uint32_t line = 0;
};

enum class ArmMode : uint8_t { unknown = 0, arm = 1, thumb = 2 };

// Machine code that starts on an instruction.
struct CodeBlock {
  ImageId image = 0;
  FileOffset offset;
  std::string bytes;
  bool is_excerpt = false;  // its function's bounds are unknown, so it may end inside an instruction
  ArmMode mode = ArmMode::unknown;
  std::vector<std::string> texts;
  std::vector<CodeFrame> frames;  // by offset, and then innermost first
};

// Generated code comes and goes at one offset, so each location says which block it ran in.
struct CodeUse {
  LocationId location = 0;
  uint32_t block = 0;
};

// Some lines of a source file of one image.
struct SourceText {
  ImageId image = 0;
  std::string file;
  bool is_newer = false;  // than the image's file
  std::vector<std::pair<uint32_t, std::string>> lines;
};

// What `record --embed` stores.
struct Embedded {
  std::vector<CodeBlock> blocks;
  std::vector<CodeUse> uses;  // the last for a location holds
  std::vector<SourceText> sources;
};

struct Profile {
  uint32_t format_version = 0;
  std::vector<Recording> recordings;
  std::vector<std::string> strings = {""};
  std::vector<std::string> languages = {""};
  std::vector<Event> events;
  std::vector<Image> images;
  std::vector<Function> functions;
  std::vector<SourceFrame> source_frames;
  std::vector<Location> locations;
  std::vector<StackNode> stacks;
  std::vector<Process> processes;
  std::vector<Thread> threads;
  std::vector<Mapping> mappings;
  std::vector<MappingSet> mapping_sets;
  std::vector<Attribute> attributes;
  std::vector<SampleDetails> details;
  std::vector<Sample> samples;
  Embedded embedded;

  std::span<const SourceFrame> frames_of(const Location& location) const {
    return std::span(source_frames).subspan(location.first_frame, location.frame_count);
  }
  std::span<const Attribute> attributes_of(const SampleDetails& owner) const {
    return std::span(attributes).subspan(owner.first_attribute, owner.attribute_count);
  }
  // It then has no threads, PIDs or single samples.
  bool is_summed_by_server() const { return !recordings.empty() && recordings[0].engine == kServerEngine; }
  // Adds the language if it is new. Empty if the table is full.
  std::optional<LanguageId> intern_language(std::string_view language);
  std::optional<Vma> vma_of(const Location& location) const {
    if (location.image == kNone) return std::nullopt;
    return to_vma(images[location.image].segments, location.offset);
  }
};

}  // namespace locus::profile
