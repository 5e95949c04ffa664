#include "capture/ptrace/task_files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

namespace locus::capture {
namespace {

uint64_t take_number(std::string_view& text, int base = 10) {
  return parse_number(take_word(text), base).value_or(0);
}

// The recorder needs descriptors too, so only the lower half of them is held on to.
bool may_keep_open(const UniqueFd& file) {
  static const rlim_t limit = [] {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur / 2;
  }();
  return static_cast<rlim_t>(file.get()) < limit;
}

// A kernel without CONFIG_SCHED_INFO has no such file, or one of zeros.
bool has_schedstat() {
  static const bool has = !read_file("/proc/thread-self/schedstat").value_or("0 0 0").starts_with("0 0 0");
  return has;
}

}  // namespace

std::optional<TaskState> parse_task_state(std::string_view text) {
  // The fields as proc(5) numbers them.
  enum {
    kState = 3,
    kMinorFaults = 10,
    kMajorFaults = 12,
    kUserTime = 14,
    kSystemTime = 15,
    kProcessor = 39
  };
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (close == std::string_view::npos || open > close) return std::nullopt;
  TaskState task{.comm = std::string(text.substr(open + 1, close - open - 1))};
  text.remove_prefix(close + 1);
  for (int field = kState; field <= kProcessor; ++field) {
    const std::string_view word = take_word(text);
    if (word.empty()) return std::nullopt;
    if (field == kState) task.state = word[0];
    if (field == kMinorFaults || field == kMajorFaults) task.faults += parse_number(word).value_or(0);
    if (field == kUserTime || field == kSystemTime) task.cpu_ticks += parse_number(word).value_or(0);
    if (field == kProcessor) task.cpu = parse_number<int>(word).value_or(0);
  }
  return task;
}

std::optional<BlockedCall> parse_blocked_call(std::string_view text) {
  const auto number = parse_number<int64_t>(take_word(text));
  if (!number) return std::nullopt;
  BlockedCall call{.number = *number};
  if (call.number >= 0) {
    for (uint64_t& argument : call.arguments) argument = take_number(text, 16);
  }
  call.sp = take_number(text, 16);
  call.pc = take_number(text, 16);
  return call.pc == 0 ? std::nullopt : std::optional(call);
}

TaskFiles::TaskFiles(int32_t pid, int32_t tid) : directory_(fmt::format("/proc/{}/task/{}/", pid, tid)) {}

std::string_view TaskFiles::read(UniqueFd& file, const char* name, Buffer& buffer) const {
  if (!file) file.reset(open((directory_ + name).c_str(), O_RDONLY | O_CLOEXEC));
  const ssize_t size = file ? pread(file.get(), buffer.data(), buffer.size(), 0) : 0;
  if (!may_keep_open(file)) file.reset();
  return trim({buffer.data(), size > 0 ? static_cast<size_t>(size) : 0});
}

std::optional<TaskTimes> TaskFiles::times() {
  if (!has_schedstat()) {
    const auto task = state();
    if (!task) return std::nullopt;
    return TaskTimes{.cpu_ns = ticks_to_ns(task->cpu_ticks)};
  }
  Buffer buffer;
  std::string_view text = read(schedstat_, "schedstat", buffer);
  if (text.empty()) return std::nullopt;
  return TaskTimes{take_number(text), take_number(text), take_number(text)};
}

std::optional<TaskState> TaskFiles::state() {
  Buffer buffer;
  return parse_task_state(read(stat_, "stat", buffer));
}

std::optional<BlockedCall> TaskFiles::blocked_call() {
  Buffer buffer;
  UniqueFd file;
  return parse_blocked_call(read(file, "syscall", buffer));
}

}  // namespace locus::capture
