// Waits for a process to load and start a JVM, and then hands its frames to a JvmReader.
#include "runtime/hotspot/hotspot_runtime.h"

#include "base/clock.h"
#include "base/text.h"
#include "process/proc_fs.h"
#include "runtime/hotspot/allocations.h"
#include "runtime/hotspot/jvm_reader.h"
#include "runtime/registry.h"

namespace locus::runtime {
namespace {

// A JVM starts within milliseconds, but a program can load the library and never start one.
constexpr unsigned kEagerAttempts = 100;

std::optional<hotspot::KernelThread> find_kernel_thread(int32_t tid) {
  const auto status = process::read_status(tid);
  if (!status) return std::nullopt;
  return hotspot::KernelThread{static_cast<uint64_t>(status->inner_pid), status->name};
}

class HotspotRuntime final : public Runtime {
 public:
  explicit HotspotRuntime(const ProcessContext& context)
      : live_(context.live),
        pid_(context.pid),
        warn_(context.warn),
        follow_(context.follow),
        watch_allocations_(context.watch_allocations) {}

  void on_mapped_file(const FileMapping& file) override {
    if (!live_ || jvm_ || !is_jvm_library(file.path)) return;
    auto library = hotspot::locate_jvm_library(file);
    if (!library) return give_up(library.error());
    library_ = std::move(*library);
    memory_.emplace(pid_, file.start, is_jvm_library);
    if (watch_allocations_ && !std::exchange(counts_allocations_, true)) watch_tracer(*library_);
  }

  bool counts_allocations() const override { return counts_allocations_; }

  std::optional<AllocatedObject> read_allocation(const events::Sample& sample) override {
    const auto object = tracer_ && sample.arch != nullptr
                            ? hotspot::read_traced_object(*tracer_, *sample.arch, *sample.registers)
                            : std::nullopt;
    if (!object) return std::nullopt;
    hotspot::JvmReader* jvm = open(sample.time);
    return AllocatedObject{object->weight, object->size,
                           jvm != nullptr ? jvm->type_name(object->klass, sample.time) : ""};
  }

  void begin_sample(const events::Sample& sample) override {
    if (hotspot::JvmReader* jvm = open(sample.time)) jvm->begin_sample(sample.time, sample.runtime_chain);
  }

  unwind::Step step(unwind::Cursor& cursor, unwind::Frame& frame) override {
    if (jvm_) {
      const unwind::Step step = jvm_->step(cursor, frame);
      if (const auto walker = jvm_->take_heap_frame_walker(); walker && follow_) follow_(*walker);
      return step;
    }
    // A start can be slow, as with ZGC. Generated code is the sign that it is over, or nearly.
    if (early_steps_ < kEagerAttempts) {
      ++early_steps_;
      next_attempt_ = 0;
    } else if (library_ && attempts_ >= kEagerAttempts && !warned_of_tables_) {
      warned_of_tables_ = true;
      warn_of({"its tables describe no interpreter"});
    }
    return {};
  }

  const FrameRecipe* frame_recipe() override { return jvm_ ? jvm_->frame_recipe() : nullptr; }

  void identify(unwind::Frame& frame) override {
    if (jvm_) jvm_->identify(frame);
  }

  std::optional<profile::Names> describe(const unwind::Frame& frame) override {
    return jvm_ && frame.tag != 0 ? jvm_->describe(frame) : std::nullopt;
  }

  std::optional<CodeExtent> extent_of(const unwind::Frame& frame) override {
    const auto body = jvm_ ? jvm_->compiled_body(frame) : std::nullopt;
    return body ? std::optional(CodeExtent{RuntimeAddress(body->start), body->size}) : std::nullopt;
  }

  std::string_view thread_name(const events::Sample& sample) override {
    hotspot::JvmReader* jvm = open(sample.time);
    return jvm != nullptr ? jvm->thread_name(sample) : "";
  }

 private:
  void watch_tracer(const hotspot::JvmLibrary& library) {
    const auto watched =
        hotspot::find_alloc_tracer(library).and_then([this](const hotspot::AllocTracer& tracer) {
          tracer_ = tracer;
          return watch_allocations_(std::array{tracer.in_new_buffer, tracer.outside_buffer});
        });
    warn_(
        watched
            ? "a JVM's objects count in alloc, but not in live or peak, and its native memory in none of them"
            : "a JVM's allocations are not seen, because " + watched.error().message);
  }

  hotspot::JvmReader* open(uint64_t sample_time) {
    if (jvm_ || !library_ || sample_time < next_attempt_) return jvm_.get();
    auto opened = hotspot::JvmReader::open(*memory_, *library_, find_kernel_thread, warn_);
    if (!opened) {
      give_up(opened.error());
      return nullptr;
    }
    jvm_ = std::move(*opened);
    next_attempt_ = now_ns() + (++attempts_ < kEagerAttempts ? 0 : kSecond);
    return jvm_.get();
  }

  void give_up(const Error& error) {
    library_.reset();
    if (error.code != ESRCH) warn_of(error);
  }

  void warn_of(const Error& error) const {
    const char* remedy = error.code == EPERM
                             ? "run locus as root, start the JVM under it, or set "
                               "kernel.yama.ptrace_scope to 0"
                             : "have it write one (HotSpot: -XX:+PreserveFramePointer and 'locus jvm "
                               "cmd PID Compiler.perfmap'; OpenJ9: -Xjit:perfTool)";
    warn_(fmt::format("a JVM shows only native frames and the names in its perf map, because {}; {}",
                      error.message, remedy));
  }

  bool live_;
  int32_t pid_;
  Warn warn_;
  Follow follow_;
  WatchCalls watch_allocations_;
  bool counts_allocations_ = false;
  unsigned early_steps_ = 0;  // through generated code, before the JVM could be read
  std::optional<hotspot::AllocTracer> tracer_;
  std::optional<ProcessMemory> memory_;
  std::optional<hotspot::JvmLibrary> library_;
  std::unique_ptr<hotspot::JvmReader> jvm_;
  unsigned attempts_ = 0;
  uint64_t next_attempt_ = 0;
  bool warned_of_tables_ = false;
};

}  // namespace

bool is_jvm_library(std::string_view path) {
  const std::string_view name = base_name(path);
  return name == "libjvm.so" || name == "libjvm.so (deleted)";
}

std::unique_ptr<Runtime> make_hotspot_runtime(const ProcessContext& context) {
  return std::make_unique<HotspotRuntime>(context);
}

LOCUS_REGISTER_RUNTIME(hotspot, .priority = Priority::reads_memory, .is_announced_by = is_jvm_library,
                       .make = make_hotspot_runtime);

}  // namespace locus::runtime
