#include "query/diagnosis.h"

#include "base/text.h"
#include "query/symbols.h"

namespace locus::query {
namespace {

using profile::ImageKind;

constexpr uint32_t kLargestStackCopy = 65528;

Advice explain_truncated(const profile::Recording& recording) {
  if (recording.call_graph == "lbr")
    return {"deeper than the CPU's branch record", "record with --call-graph dwarf"};
  if (recording.call_graph == "fp") {
    return {"deeper than the limit on frames",
            "raise kernel.perf_event_max_stack, or record with --call-graph dwarf"};
  }
  if (recording.stack_size == 0)
    return {"deeper than the limit on frames", "their inner frames are still right"};
  if (recording.stack_size >= kLargestStackCopy) {
    return {"the kernel's copy of the stack ended, at its limit of 64 KiB or at an untouched page",
            recording.engine == "perf" ? "record as root for the bpf engine, or with --engine ptrace"
                                       : "their inner frames are still right"};
  }
  return {
      fmt::format("deeper than the {} bytes of stack that were copied", with_commas(recording.stack_size)),
      recording.engine == "perf.data" ? "run perf record with --call-graph dwarf,65528"
                                      : "record with a larger --stack-size, up to 64K"};
}

Advice explain_stop(StackEnd end, const profile::Image* image, const profile::Recording& recording) {
  if (image == nullptr) {
    return {"they stop at an address in no known mapping",
            recording.counters.lost_records > 0
                ? "mapping events were lost: record at a lower rate (-F)"
                : "look for a stack switch or assembly code in their last frames"};
  }
  const std::string_view name = short_image_name(image->path);
  if (recording.call_graph == "fp") {
    return {fmt::format("the chain of frame pointers ends in {}", name),
            "build with -fno-omit-frame-pointer, or record with --call-graph dwarf"};
  }
  if (image->kind == ImageKind::anon) {
    return {fmt::format("they stop in generated code, {}", name),
            "have its runtime keep frame pointers, or write a jitdump with unwind records"};
  }
  if (!image->problem.empty()) {
    return {fmt::format("{} could not be read ({})", name, image->problem),
            recording.engine == "perf.data" ? "give the recorded machine's files with --sysroot"
                                            : "record as a user who may read it"};
  }
  if (end == StackEnd::bad_frame) {
    return {fmt::format("a frame of {} leads to no valid caller", name),
            "it may switch stacks, or have assembly code with wrong unwind directives"};
  }
  const std::string& arch = image->arch.empty() ? recording.arch : image->arch;
  const bool is_arm32 = arch.starts_with("arm") && arch != "arm64";
  return {fmt::format("{} has no unwind information there", name),
          fmt::format("build it with {}, or install its debug file",
                      is_arm32 ? "-funwind-tables" : "-fasynchronous-unwind-tables")};
}

}  // namespace

Advice explain_stack_end(StackEnd end, const profile::Image* image, const profile::Recording& recording) {
  if (end == StackEnd::truncated) return explain_truncated(recording);
  if (end != StackEnd::not_unwound) return explain_stop(end, image, recording);
  if (recording.call_graph == "dwarf") {
    return {"they came with no registers or stack to unwind", "their leaf frames are still right"};
  }
  return {fmt::format("the recording's call graph is '{}'", recording.call_graph),
          "record with --call-graph dwarf"};
}

std::string remedy_for_names(const profile::Image* image) {
  if (image == nullptr) return "their addresses are in no known mapping";
  const profile::Image& found = *image;
  if (found.kind == ImageKind::anon) return "have its runtime write a perf map or a jitdump";
  if (found.kind == ImageKind::kernel || found.kind == ImageKind::module) {
    return "record as root, or with kernel.kptr_restrict=0";
  }
  if (!found.problem.empty()) return "it could not be read; give a copy of its file system with --sysroot";
  return "give its debug file with --debug-dir, or record with DEBUGINFOD_URLS set";
}

}  // namespace locus::query
