// Follows processes through the kernel's fork, exec, comm, mmap and exit events.
//
// A TrackedProcess is one program in one PID, so an exec replaces it. Three things make this harder than
// replaying the events. The kernel samples a task for a moment after its exit event, so an ended process
// lingers. Events can be lost, so a process that is sampled after a loss is read again from /proc. And /proc
// shows the present, while events are some milliseconds old: by then the PID may run another program.
#include "record/tracking/process_table.h"

#include "base/clock.h"
#include "process/cgroups.h"
#include "process/mapping_path.h"

namespace locus::record {
namespace {

// The kernel reports an exit and then frees the task's memory, which per-CPU events go on sampling.
constexpr uint64_t kLingerTime = 300 * kMillisecond;
// For which the rings wait while perf maps and jitdumps are read.
constexpr uint64_t kTimeForNames = 4 * kMillisecond;
constexpr size_t kUsualMapCount = 8;
constexpr size_t kMaxDeferredMaps = 512;

void add_thread(TrackedProcess& process, int32_t tid, std::string comm) {
  const auto [entry, is_new] = process.threads.try_emplace(tid);
  if (is_new || entry->second.ended) ++process.live_threads;
  entry->second = {.comm = std::move(comm)};
  process.ended_at.reset();
}

std::string comm_of(const TrackedProcess& process, int32_t tid) {
  const auto thread = process.threads.find(tid);
  return thread == process.threads.end() ? process.description.name : thread->second.comm;
}

// What a child or a new program has in common with the old one, until /proc says otherwise.
void copy_surroundings(TrackedProcess& to, const TrackedProcess& from) {
  to.description.cgroup = from.description.cgroup;
  to.description.container = from.description.container;
  to.root = from.root;
  to.uid = from.uid;
}

}  // namespace

ProcessTable::ProcessTable(const TrackingOptions& options, TrackingObserver& observer, Mapper& mapper,
                           process::Roots& roots, Warn warn)
    : options_(options), observer_(observer), mapper_(mapper), roots_(roots), warn_(std::move(warn)) {}

TrackedProcess* ProcessTable::find(int32_t pid) {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? nullptr : found->second.get();
}

std::vector<int32_t> ProcessTable::pids() const {
  std::vector<int32_t> pids;
  for (const auto& entry : processes_) {
    if (entry.first > 0) pids.push_back(entry.first);
  }
  return pids;
}

TrackedProcess& ProcessTable::start_process(int32_t pid, uint64_t time) {
  std::unique_ptr<TrackedProcess>& slot = processes_[pid];
  if (slot) retire(*slot, time);
  slot = std::make_unique<TrackedProcess>();
  slot->description.pid = pid;
  slot->seen_at = time;
  slot->description.start_ns = observer_.relative(time);
  slot->losses_seen = mapper_.losses();
  slot->defers_maps = options_.is_sparse && pid > 0;
  if (!options_.live) slot->root = options_.recorded_root;
  return *slot;
}

void ProcessTable::retire(TrackedProcess& process, uint64_t time) {
  process.script = nullptr;
  if (process.generated) {
    if (options_.chains != nullptr) options_.chains->forget(process.description.pid);
    process.generated->finish();
    if (process.generated->refresh(options_.live ? 0 : UINT64_MAX))
      finishing_.push_back(std::move(process.generated));
  }
  process.description.end_ns = observer_.relative(process.ended_at.value_or(time));
  observer_.update(process);
}

TrackedProcess& ProcessTable::process_of(const events::Origin& origin) {
  if (TrackedProcess* known = find(origin.pid)) {
    known->seen_at = std::max(known->seen_at, origin.time);
    return *known;
  }
  TrackedProcess& process = start_process(origin.pid, origin.time);
  if (origin.pid <= 0) {
    // The kernel gives -1 for a task that has been reaped and is on its last instructions.
    process.description.name = origin.pid == 0 ? "swapper" : options_.live ? "[exited]" : "";
    process.inspected = true;
  } else if (options_.live) {
    process.description.name = process::read_comm(origin.pid).value_or("");
    process.root = roots_.of(origin.tid);
    process.start_was_missed = true;
  }
  return process;
}

TrackedThread& ProcessTable::thread_of(TrackedProcess& process, int32_t tid) {
  if (const auto known = process.threads.find(tid); known != process.threads.end()) return known->second;
  const std::string inherited = comm_of(process, process.description.pid);
  const auto comm = options_.live && tid > 0 ? process::read_comm(tid) : Result<std::string>(inherited);
  add_thread(process, tid, comm.value_or(inherited));
  if (!comm) on_exit({{now_ns(), process.description.pid, tid}});
  return process.threads[tid];
}

void ProcessTable::on_fork(const events::Fork& fork) {
  if (fork.pid != fork.tid) {
    TrackedProcess& process = process_of(fork);
    if (!fork.existing || !process.threads.contains(fork.tid))
      add_thread(process, fork.tid, comm_of(process, fork.parent_tid));
    return;
  }
  // perf may say that a process exists after it has told of its name and mappings.
  TrackedProcess* known = fork.existing ? find(fork.pid) : nullptr;
  TrackedProcess& child = known != nullptr ? *known : start_process(fork.pid, fork.time);
  child.description.parent_pid = fork.parent_pid;
  TrackedProcess* parent = fork.existing || fork.parent_pid == fork.pid ? nullptr : find(fork.parent_pid);
  if (parent != nullptr) {
    copy_surroundings(child, *parent);
    child.description.name = comm_of(*parent, fork.parent_tid);
    child.description.command = parent->description.command;
    if (parent->description.inner_pid == fork.parent_pid) child.description.inner_pid = fork.pid;
    child.program = parent->program;
    child.program_address = parent->program_address;
    child.arch = parent->arch;
    child.losses_seen = parent->losses_seen;
    child.start_was_missed = parent->start_was_missed;
    child.deferred_maps = parent->deferred_maps;
    mapper_.inherit(child, *parent, fork.time);
    if (parent->generated || parent->has_mapped_generated_code)
      child.inheritance = generated_code(*parent, fork.parent_tid).on_fork(fork.time);
  } else if (options_.live) {
    child.root = roots_.of(fork.pid);
    child.start_was_missed = !fork.existing;
  }
  if (!child.threads.contains(fork.tid)) add_thread(child, fork.tid, child.description.name);
}

void ProcessTable::on_exec(const events::Exec& exec) {
  std::unique_ptr<TrackedProcess> old = std::move(processes_[exec.pid]);
  TrackedProcess& process = start_process(exec.pid, exec.time);
  if (old) {
    old->ended_at.reset();
    retire(*old, exec.time);
    copy_surroundings(process, *old);
    process.description.parent_pid = old->description.parent_pid;
    process.description.inner_pid = old->description.inner_pid;
  }
  process.description.name = exec.comm;
  process.in_exec = true;
  process.has_run_user_code = false;
  add_thread(process, exec.pid, process.description.name);
  if (!options_.live) return;
  if (exec.pid == options_.launched_pid && !launch_seen_) {
    launch_seen_ = true;
    process.description.command = options_.launched_command;
    process.root = roots_.own();
  } else if (auto root = process.defers_maps ? nullptr : roots_.of(exec.pid)) {
    process.root = std::move(root);
  }
}

void ProcessTable::on_rename(const events::Rename& rename) {
  TrackedProcess& process = process_of(rename);
  if (!process.threads.contains(rename.tid)) add_thread(process, rename.tid, "");
  TrackedThread& thread = process.threads[rename.tid];
  if (thread.comm != rename.comm) thread = {.comm = std::string(rename.comm), .ended = thread.ended};
  if (rename.tid == rename.pid && process.description.name.empty()) {
    process.description.name = rename.comm;
    observer_.update(process);
  }
}

void ProcessTable::on_exit(const events::Exit& exit) {
  TrackedProcess* process = find(exit.pid);
  if (process == nullptr) return;
  const auto thread = process->threads.find(exit.tid);
  if (thread == process->threads.end() || thread->second.ended) return;
  thread->second.ended = true;
  if (--process->live_threads == 0) process->ended_at = exit.time;
  ended_.push_back(exit);
}

void ProcessTable::on_map(const events::Map& map) {
  TrackedProcess& process = process_of(map);
  if (announces_runtime(map.path) || process.deferred_maps.size() == kMaxDeferredMaps)
    apply_deferred_maps(process, map.tid);
  if (process.defers_maps) {
    if (process.deferred_maps.empty()) process.deferred_maps.reserve(kUsualMapCount);
    process.deferred_maps.push_back({map, std::string(map.path), std::string(map.build_id)});
  } else {
    mapper_.map(process, map);
  }
  // The vDSO is the last thing that exec maps, and the command line is in place just after.
  if (process::is_kernel_provided(map.path)) process.in_exec = false;
  if (!process.defers_maps && !process.has_run_user_code) inspect(process, map.tid);
  if (announces_runtime(map.path)) generated_code(process, map.tid);
}

void ProcessTable::apply_deferred_maps(TrackedProcess& process, int32_t tid) {
  if (!process.defers_maps) return;
  process.defers_maps = false;
  if (auto root = roots_.of(tid)) process.root = std::move(root);
  for (DeferredMap& map : std::exchange(process.deferred_maps, {})) {
    // It may have been the parent's.
    map.event.pid = process.description.pid;
    map.event.tid = tid;
    map.event.path = map.path;
    map.event.build_id = map.build_id;
    mapper_.map(process, map.event);
  }
}

TrackedProcess& ProcessTable::on_sample(const events::Sample& sample) {
  TrackedProcess* process = &process_of(sample);
  if (sample.pid <= 0) return *process;
  apply_deferred_maps(*process, sample.tid);
  if (options_.live && (process->start_was_missed || process->losses_seen != mapper_.losses()))
    process = &recover_from_loss(*process, sample);
  if (!sample.in_kernel) process->in_exec = false;
  inspect(*process, sample.tid);
  if (!sample.in_kernel) process->has_run_user_code = true;
  mapper_.catch_up(*process, sample);
  return *process;
}

// What is known of the process may be out of date in any way, so its present state is the best guess.
TrackedProcess& ProcessTable::recover_from_loss(TrackedProcess& process, const events::Origin& origin) {
  if (!mapper_.may_reread()) return process;
  process.losses_seen = mapper_.losses();
  process.start_was_missed = false;
  const auto snapshot = mapper_.take_snapshot(process, origin.tid);
  const auto comm = process::read_comm(origin.tid);
  if (!snapshot || !comm) return process;
  if (!Mapper::shows_same_program(process, *snapshot)) on_exec({origin, *comm});
  on_rename({origin, *comm});
  TrackedProcess& current = process_of(origin);
  apply_deferred_maps(current, origin.tid);
  mapper_.apply(current, *snapshot, origin);
  current.in_exec = false;
  current.has_run_user_code = true;
  return current;
}

void ProcessTable::inspect(TrackedProcess& process, int32_t tid) {
  if (process.inspected || !options_.live || process.in_exec) return;
  const auto status = process::read_status(tid);
  const auto cgroups = process::read_cgroups(tid);
  auto command = process::read_command_line(tid);
  if (command && command->empty() && !process.has_run_user_code && status && status->state != 'Z') return;
  process.inspected = true;
  profile::Process& description = process.description;
  if (!status || status->tgid != description.pid) return;
  description.inner_pid = status->inner_tgid;
  if (description.parent_pid == 0) description.parent_pid = status->parent_pid;
  process.uid = status->uid;
  // A task that is exiting may show the root of each hierarchy.
  if (cgroups && command && (!command->empty() || description.cgroup.empty())) {
    description.cgroup = process::without_child_cgroups(cgroups->path);
    description.container = cgroups->container;
  }
  // The process may have run another program since, whose command line this then is.
  const bool is_new_program = !process.has_run_user_code || !description.command.empty();
  const std::string program = read_link(fmt::format("/proc/{}/exe", tid)).value_or(process.program);
  const bool same_program =
      !is_new_program || process::without_deleted_suffix(program).ends_with(process.program);
  if (command && !command->empty() && same_program) description.command = std::move(*command);
  observer_.update(process);
}

GeneratedCode& ProcessTable::generated_code(TrackedProcess& process, int32_t tid) {
  if (process.generated) return *process.generated;
  if (options_.live) {
    // It may have changed its user or its root since it was last looked at.
    process.inspected = false;
    inspect(process, tid);
    if (auto root = roots_.of(tid)) process.root = std::move(root);
  }
  const profile::Process& description = process.description;
  const int32_t inner_pid = description.inner_pid != 0 ? description.inner_pid : description.pid;
  // A live process of unknown owner gets no names from files, which anybody might have written.
  const bool trusted = !options_.live || process.uid;
  runtime::ProcessContext context{description.pid, inner_pid, process.uid, trusted ? process.root : nullptr,
                                  options_.live,   warn_};
  if (options_.live) {
    if (auto user = process::read_confirmed_credentials(process.sighted(tid)))
      context.user = std::move(*user);
  }
  if (options_.chains != nullptr) {
    // A process has one walker, and an interpreter's comes first.
    context.follow = [&process, chains = options_.chains](const events::ChainWalker& walker) {
      if (!process.script) chains->follow(process.description.pid, walker);
    };
  }
  if (capture::Engine* engine = options_.watcher_of_calls)
    context.watch_allocations = [engine, pid = description.pid](auto functions) {
      return engine->watch_calls(pid, functions);
    };
  process.generated = std::make_unique<GeneratedCode>(context, process.inheritance, observer_.writer());
  Mapper::replay_files(process);
  return *process.generated;
}

void ProcessTable::forget_ended(uint64_t time) {
  for (; !ended_.empty() && ended_.front().time + kLingerTime < time; ended_.pop_front()) {
    const events::Origin& exit = ended_.front();
    TrackedProcess* process = find(exit.pid);
    if (process == nullptr) continue;
    const auto thread = process->threads.find(exit.tid);
    if (thread != process->threads.end() && thread->second.ended) process->threads.erase(thread);
    if (!process->ended_at || *process->ended_at > exit.time) continue;
    retire(*process, exit.time);
    processes_.erase(exit.pid);
  }
}

void ProcessTable::refresh(uint64_t time) {
  const bool exits_may_be_lost = options_.live && losses_swept_ != mapper_.losses();
  losses_swept_ = mapper_.losses();
  const bool has_caught_up = behind_.empty();
  for (const auto& [pid, process] : processes_) {
    if (process->generated && (has_caught_up || std::ranges::count(behind_, pid) == 0))
      behind_.push_back(pid);
    // What lives this long may have children that are gone by their first sample, and take after it.
    if (process->defers_maps && !process->inspected && !process->ended_at &&
        process->description.start_ns + kLingerTime < observer_.relative(time)) {
      if (auto root = roots_.of(pid)) process->root = std::move(root);
      inspect(*process, pid);
    }
    if (!exits_may_be_lost || pid <= 0) continue;
    const std::vector<int32_t> running = process::list_threads(pid);
    for (const auto& thread : process->threads) {
      if (!std::binary_search(running.begin(), running.end(), thread.first))
        on_exit({{time, pid, thread.first}});
    }
  }
  read_names();
}

bool ProcessTable::finish_oldest(uint64_t deadline) {
  if (finishing_.front()->refresh(deadline)) return false;
  finishing_.pop_front();
  return true;
}

void ProcessTable::read_names() {
  if (!has_names_to_read()) return;
  const uint64_t deadline = now_ns() + kTimeForNames;
  while (!finishing_.empty() && finish_oldest(deadline) && now_ns() < deadline) continue;
  while (!behind_.empty() && now_ns() < deadline) {
    const int32_t pid = behind_.front();
    behind_.pop_front();
    // Once one that has ended is retired, its files are read with less memory.
    TrackedProcess* process = find(pid);
    if (process != nullptr && process->generated && !process->ended_at &&
        process->generated->refresh(deadline))
      behind_.push_back(pid);
  }
}

bool ProcessTable::needs_earlier_part() {
  const auto needs = [](const std::unique_ptr<GeneratedCode>& code) {
    return code && code->needs_earlier_part();
  };
  may_need_earlier_part_ =
      may_need_earlier_part_ &&
      (std::ranges::any_of(finishing_, needs) ||
       std::ranges::any_of(processes_, [&](const auto& entry) { return needs(entry.second->generated); }));
  return may_need_earlier_part_;
}

void ProcessTable::begin_part(profile::Writer& writer) {
  may_need_earlier_part_ = true;
  for (const auto& code : finishing_) code->begin_part(writer);
  for (const auto& entry : processes_) {
    TrackedProcess& process = *entry.second;
    if (process.generated) process.generated->begin_part(writer);
    if (process.generated && process.generated->needs_earlier_part()) behind_.push_back(entry.first);
    if (process.id == profile::kNone) continue;
    if (process.ended_at) {
      process.description.end_ns = observer_.relative(*process.ended_at);
      observer_.update(process);
    }
    process.id = profile::kNone;
    for (auto& thread : process.threads) thread.second.id = profile::kNone;
    if (!process.shares_space_since)
      process.space.for_each([](CodeMapping& mapping) { mapping.payload.id = profile::kNone; });
  }
}

void ProcessTable::finish() {
  for (const auto& entry : processes_) {
    TrackedProcess& process = *entry.second;
    if (process.ended_at) {
      retire(process, *process.ended_at);
    } else if (process.generated) {
      process.generated->finish();
      finishing_.push_back(std::move(process.generated));
    }
  }
  while (!finishing_.empty()) finish_oldest(UINT64_MAX);
}

}  // namespace locus::record
