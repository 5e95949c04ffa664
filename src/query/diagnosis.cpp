#include "query/diagnosis.h"

#include "base/text.h"
#include "query/symbols.h"

namespace locus::query {
namespace {

using profile::ImageKind;

constexpr uint32_t kLargestStackCopy = 65528;

constexpr const char* kNoRemedy = "their inner frames are still right";

Advice explain_copy_limit(const profile::Recording& recording) {
  if (recording.stack_size >= kLargestStackCopy) {
    return {"deeper than the kernel's copy of the stack, which ends at 64 KiB",
            recording.engine == "perf" ? "record as root for the bpf engine, or with --engine ptrace"
                                       : kNoRemedy};
  }
  return {
      fmt::format("deeper than the {} bytes of stack that were copied", with_commas(recording.stack_size)),
      recording.engine == "perf.data" ? "run perf record with --call-graph dwarf,65528"
                                      : "record with a larger --stack-size, up to 64K"};
}

Advice explain_truncated(CutCause cut, const profile::Recording& recording) {
  if (recording.call_graph == "lbr")
    return {"deeper than the CPU's branch record", "record with --call-graph dwarf"};
  if (recording.call_graph == "fp") {
    return {"deeper than the limit on frames",
            "raise kernel.perf_event_max_stack, or record with --call-graph dwarf"};
  }
  if (cut == CutCause::copy_limit && recording.stack_size != 0) return explain_copy_limit(recording);
  switch (cut) {
    case CutCause::frame_limit:
      return {"deeper than the limit on frames", kNoRemedy};
    case CutCause::other_stack:
      return {"their callers are on another stack, which was not copied", kNoRemedy};
    case CutCause::unreadable_page:
      return {"the kernel's copy of the stack ends early, at an untouched page",
              "record with --engine ptrace"};
    default:
      return {"they go on past the part of the stack that was copied", kNoRemedy};
  }
}

Advice explain_missing_registers(const profile::Recording& recording) {
  if (recording.engine == "perf.data")
    return {"a frame needs a register that was not recorded", "run perf record without --user-regs"};
  if (recording.engine == "ptrace")
    return {"their threads were asleep in a call that locus must not interrupt, so it saw too few registers",
            kNoRemedy};
  return {
      "their threads were already asleep when recording began, and the kernel shows too few of their "
      "registers",
      "start recording before they sleep"};
}

Advice explain_stop(StackEnd end, CutCause cut, const profile::Image* image,
                    const profile::Recording& recording) {
  if (cut == CutCause::missing_registers) return explain_missing_registers(recording);
  if (image == nullptr) {
    return {"they stop at an address in no known mapping",
            recording.counters.lost_records > 0 ? "mapping events were lost: record at a lower rate (-F)"
                                                : kNoRemedy};
  }
  const std::string_view name = short_image_name(image->path);
  if (recording.call_graph == "fp") {
    return {fmt::format("the chain of frame pointers ends in {}", name),
            "build with -fno-omit-frame-pointer, or record with --call-graph dwarf"};
  }
  if (cut == CutCause::rewritten_frame)
    return {fmt::format("{} was overwriting its frame, as for an exception or longjmp", name), kNoRemedy};
  if (!image->problem.empty()) {
    return {fmt::format("{} could not be read ({})", name, image->problem),
            recording.engine == "perf.data" ? "give the recorded machine's files with --sysroot"
                                            : "record as a user who may read it"};
  }
  if (end == StackEnd::bad_frame)
    return {fmt::format("a frame of {} leads to no valid caller", name), kNoRemedy};
  if (image->kind == ImageKind::anon) {
    return {fmt::format("they stop in generated code, {}", name),
            "have its runtime keep frame pointers, or write a jitdump with unwind records"};
  }
  if (cut != CutCause::no_tables) {
    return {
        fmt::format("{} has no unwind information there, and its instructions do not show the caller", name),
        kNoRemedy};
  }
  const std::string& arch = image->arch.empty() ? recording.arch : image->arch;
  const bool is_arm32 = arch.starts_with("arm") && arch != "arm64";
  return {fmt::format("{} has no unwind information", name),
          fmt::format("build it with {}, or install its debug file",
                      is_arm32 ? "-funwind-tables" : "-fasynchronous-unwind-tables")};
}

}  // namespace

Advice explain_stack_end(StackEnd end, CutCause cut, const profile::Image* image,
                         const profile::Recording& recording) {
  if (end == StackEnd::truncated) return explain_truncated(cut, recording);
  if (end != StackEnd::not_unwound) return explain_stop(end, cut, image, recording);
  if (recording.call_graph == "dwarf") {
    return {"they came with no registers or stack to unwind", "their leaf frames are still right"};
  }
  return {fmt::format("the recording's call graph is '{}'", recording.call_graph),
          "record with --call-graph dwarf"};
}

std::vector<Advice> explain_unsampled(const profile::Counters& counters, uint64_t period_ns,
                                      bool is_user_only) {
  if (counters.closed_programs > 0)
    return {{"the kernel takes events off a set-user-ID or set-group-ID program",
             "record as root, on the bpf engine"}};
  std::vector<Advice> causes;
  // A task that exits leaves up to a period unsampled, and on average half of one.
  const double at_exits = static_cast<double>(counters.exited_tasks) * static_cast<double>(period_ns);
  const auto unsampled = static_cast<double>(counters.unsampled_ns);
  if (at_exits >= unsampled / 2)
    causes.push_back({"short tasks exit before their first sample",
                      "record as root, on the bpf engine or with --child-cgroup; or at a higher rate (-F)"});
  if (is_user_only && at_exits < unsampled)
    causes.push_back({"time in the kernel was not sampled", "record as root, and without :u"});
  return causes;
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
