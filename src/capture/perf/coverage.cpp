#include "capture/perf/coverage.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "process/existing.h"

namespace locus::capture {
namespace {

constexpr uint64_t kEscapeCheckInterval = 50 * kMillisecond;
// Each pass finds the threads that were started during the last by threads not yet attached.
constexpr int kMaxAttachPasses = 16;

Failure not_ours(int32_t pid) {
  return fail(
      "process {} belongs to another user or has privileges, so this user may not profile it\n"
      "Run locus as its owner or as root",
      pid);
}

}  // namespace

Result<void> Coverage::open() {
  (target_.is_family() ? task_kinds_ : cpu_kinds_) = EventSet::kSideBand | EventSet::kSamplers;
  if (target_.command != nullptr) return open_command();
  if (!target_.pids.empty()) return open_processes();
  if (!target_.all) {
    LOCUS_ASSIGN(cgroup_, process::open_cgroup(target_.cgroup));
  }
  return open_whole_cpus();
}

Result<void> Coverage::open_whole_cpus() {
  return events_.add(cpu_kinds_, {.cgroup_fd = child_cgroup_ ? child_cgroup_->fd() : cgroup_.get()});
}

Result<void> Coverage::open_command() {
  const int32_t pid = target_.command->pid();
  if (target_.in_child_cgroup) {
    auto cgroup = process::ChildCgroup::create();
    if (const auto moved = cgroup.and_then([&](const auto& made) { return made.add(pid); }); !moved)
      return fail("{}\nRun locus as root, or leave out --child-cgroup", moved.error().message);
    child_cgroup_ = std::move(*cgroup);
    processes_.insert(pid);
    cpu_kinds_ = EventSet::kSamplers;
    LOCUS_TRY(open_whole_cpus());
  } else if (events_.filter_for(pid) && events_.add(EventSet::kPeriodic, {})) {
    cpu_kinds_ = EventSet::kPeriodic;
  }
  // The side band is inherited in any case. It tells nothing of strangers, and follows a process out of a
  // cgroup.
  task_kinds_ &= ~cpu_kinds_;
  return events_.add(task_kinds_, {.tid = pid});
}

Result<void> Coverage::cover_cpu(int cpu) {
  return events_.renew_cpu(cpu, [this](bool is_new) -> Result<void> {
    LOCUS_TRY(open_whole_cpus());
    if (!is_new || task_kinds_ == 0) return {};
    attached_threads_.clear();
    for (const int32_t pid : present_processes())
      LOCUS_TRY(attach_threads(pid, task_kinds_ | (escaped_.contains(pid) ? cpu_kinds_ : 0) |
                                        (switches_watched_.contains(pid) ? EventSet::kSwitchRecords : 0)));
    return {};
  });
}

// Twice, for those that have started meanwhile. A thread that so gets two sets has each record twice.
Result<void> Coverage::add_to_threads(int32_t pid, unsigned kinds) {
  absl::flat_hash_set<int32_t> watched;
  for (int pass = 0; pass < 2; ++pass) {
    for (const int32_t tid : process::list_threads(pid)) {
      auto opened = watched.insert(tid).second ? events_.add(kinds, {.tid = tid}) : Result<void>();
      if (!opened && opened.error().code != ESRCH) return opened;
    }
  }
  return {};
}

Result<void> Coverage::watch_switches(int32_t pid) {
  if (!target_.is_family()) {
    if ((cpu_kinds_ & EventSet::kSwitchRecords) != 0) return {};
    cpu_kinds_ |= EventSet::kSwitchRecords;
    return events_.add(EventSet::kSwitchRecords, {.cgroup_fd = cgroup_.get()});
  }
  if (switches_watched_.contains(pid)) return {};
  LOCUS_TRY(add_to_threads(pid, EventSet::kSwitchRecords));
  switches_watched_[pid] = now_ns();
  return {};
}

Result<void> Coverage::attach_again(int32_t pid, uint64_t time, events::Sink& sink) {
  const auto attach = [&](int32_t member) -> Result<void> {
    attached_threads_.erase(member);
    switches_watched_.erase(member);
    LOCUS_TRY(attach_threads(member, task_kinds_ | (escaped_.contains(pid) ? cpu_kinds_ : 0)));
    // Second, so that whatever it maps is either in /proc by now, or comes as an event.
    return process::announce_process(member, time, sink);
  };
  LOCUS_TRY(attach(pid));
  if (process::has_exited(pid)) return Failure(Error{"it has ended", ESRCH});
  for (const int32_t member : process::with_descendants(std::vector{pid})) {
    if (member != pid && attach(member)) on_process_started(member, pid, 0);
  }
  return {};
}

std::optional<uint64_t> Coverage::cgroup_cpu_time() const {
  return cgroup_ ? process::cgroup_cpu_time(target_.cgroup) : std::nullopt;
}

Result<void> Coverage::open_processes() {
  for (int32_t& pid : target_.pids) {
    const auto status = process::read_status(pid);
    if (!status) return fail("there is no process {}\n'ps -e' lists those that are running", pid);
    pid = status->tgid;
    if (process::has_exited(pid)) return fail("process {} has already ended", pid);
  }
  // A clock that follows a task sets a timer at each switch, which costs a busy server a tenth of its speed.
  if (events_.filter_for_waiters() && events_.add(EventSet::kPeriodic, {})) cpu_kinds_ = EventSet::kPeriodic;
  task_kinds_ &= ~cpu_kinds_;
  absl::flat_hash_set<int32_t> refused;
  for (int pass = 0; pass < kMaxAttachPasses; ++pass) {
    size_t new_threads = 0;
    for (const int32_t pid : process::with_descendants(target_.pids)) {
      if (refused.contains(pid)) continue;
      const auto attached = attach_threads(pid, task_kinds_);
      if (attached) {
        new_threads += *attached;
        processes_.insert(pid);
        continue;
      }
      if (attached.error().code != EACCES && attached.error().code != EPERM) return Failure(attached.error());
      if (std::find(target_.pids.begin(), target_.pids.end(), pid) != target_.pids.end())
        return not_ours(pid);
      warn_(not_ours(pid).value().message);
      refused.insert(pid);
    }
    if (new_threads == 0) break;
  }
  return {};
}

Result<size_t> Coverage::attach_threads(int32_t pid, unsigned kinds) {
  size_t count = 0;
  for (const int32_t tid : process::list_threads(pid)) {
    if (!attached_threads_.insert(tid).second) continue;
    const auto opened = events_.add(kinds, {.tid = tid});
    // A thread may end at any point of this.
    if (!opened && opened.error().code != ESRCH && opened.error().code != ENODEV)
      return Failure(opened.error());
    ++count;
  }
  return count;
}

std::vector<int32_t> Coverage::present_processes() const {
  if (target_.all) return process::list_processes();
  if (!target_.cgroup.empty()) return process::processes_in_cgroup(target_.cgroup);
  if (target_.command != nullptr) return process::with_descendants(std::vector{target_.command->pid()});
  return {processes_.begin(), processes_.end()};
}

void Coverage::announce(events::Sink& sink) {
  if (target_.command != nullptr) return;
  for (const int32_t pid : present_processes()) {
    const auto announced = process::announce_process(pid, now_ns(), sink);
    if (!announced && (announced.error().code == EACCES || announced.error().code == EPERM)) {
      warn_(
          "the mappings of some processes may not be read, so their code is unknown\n"
          "Run locus as root or with CAP_SYS_PTRACE");
    }
  }
}

void Coverage::close() {
  events_.close_all();
  child_cgroup_.reset();
}

bool Coverage::target_is_gone() {
  if (target_.pids.empty()) return false;
  absl::erase_if(processes_, process::has_exited);
  return processes_.empty();
}

void Coverage::on_process_started(int32_t pid, int32_t parent_pid, uint64_t time) {
  // Those that were forked before their parent was watched have inherited nothing.
  switches_watched_.erase(pid);
  if (const auto parent = switches_watched_.find(parent_pid);
      parent != switches_watched_.end() && parent->second < time)
    switches_watched_.emplace(pid, 0);
  // The child of a process that left the cgroup has inherited its events.
  if (!target_.pids.empty() || (child_cgroup_ && !escaped_.contains(parent_pid))) {
    processes_.insert(pid);
    escaped_.erase(pid);
  } else if (child_cgroup_) {
    escaped_.insert(pid);
  }
}

void Coverage::follow_escapes(uint64_t now) {
  if (!child_cgroup_ || now < next_escape_check_) return;
  last_escape_check_ = now;
  next_escape_check_ = now + kEscapeCheckInterval;
  const std::vector<int32_t> members = process::processes_in_cgroup(child_cgroup_->directory());
  const absl::flat_hash_set<int32_t> inside(members.begin(), members.end());
  const std::string_view name = base_name(child_cgroup_->directory());
  absl::erase_if(processes_, [&](int32_t pid) {
    if (inside.contains(pid)) return false;
    // One that is exiting is not listed either, but its cgroup is still ours.
    const auto memberships = read_file(fmt::format("/proc/{}/cgroup", pid));
    if (memberships && memberships->find(name) == std::string::npos && !process::has_exited(pid)) {
      escaped_.insert(pid);
      if (const auto attached = attach_threads(pid, cpu_kinds_); !attached) warn_(attached.error().message);
    }
    return true;
  });
}

}  // namespace locus::capture
